//! Whatever closes another connection has taken full effect by the time that it replies.

use slotwise_testing::{Client, Reply, Server, encode};

use crate::{binary, start};

const USER: &str = "ACL SETUSER victim on nopass +@all ~* &*";

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn send(client: &mut Client, lines: &[&str]) {
    let mut bytes = Vec::new();
    lines.iter().for_each(|line| encode(&words(line), &mut bytes));
    client.write(&bytes).unwrap();
}

fn run(client: &mut Client, lines: &[&str]) -> Vec<Reply> {
    send(client, lines);
    lines.iter().map(|_| client.read()).collect()
}

/// A client that tracks, watches, subscribes and is blocked, with a write pipelined behind.
fn entangled(server: &Server, admin: &mut Client) -> Client {
    admin.call(&words(USER));
    let mut victim = server.client();
    let state = ["CLIENT TRACKING ON", "WATCH w", "SUBSCRIBE c", "PSUBSCRIBE c*", "SSUBSCRIBE c"];
    run(&mut victim, &["HELLO 3", "AUTH victim x"]);
    run(&mut victim, &state);
    send(&mut victim, &["BLPOP queue other 0", "SET leak 1"]);
    admin.wait_for_blocked(1);
    victim
}

/// The checks share a transaction with `kill`, which leaves the victim's thread no time to help.
#[track_caller]
fn assert_gone_after(admin: &mut Client, kill: &[&str]) {
    let counts = ["PUBLISH c m", "SPUBLISH c m", "PUBSUB NUMPAT", "PUBSUB NUMSUB c"];
    let rest = ["CLIENT LIST", "INFO clients", "RPUSH queue job", "EXEC", "LPOP queue"];
    let replies = run(admin, &[&["MULTI"], kill, &counts, &rest].concat());
    let [.., exec, popped] = &replies[..] else { unreachable!() };
    let [.., channel, shard, patterns, numsub, list, info, _] = exec.items() else {
        panic!("{kill:?}: {exec}")
    };
    let counts = [channel, shard, patterns, &numsub.items()[1]].map(Reply::integer);
    assert_eq!(counts, [0; 4], "{kill:?}");
    assert_eq!(list.text().lines().count(), 1, "{kill:?}: {list}");
    for line in
        ["connected_clients:1", "blocked_clients:0", "tracking_clients:0", "total_watched_keys:0"]
    {
        assert!(info.text().lines().any(|other| other == line), "{kill:?}: {info}");
    }
    assert_eq!(*popped, Reply::bulk("job"), "{kill:?}");
}

#[test]
fn a_victim_is_gone_from_every_count_at_once() {
    let users = tempfile::NamedTempFile::new().unwrap();
    for shards in ["1", "16"] {
        let args = ["--shards", shards, "--aclfile", users.path().to_str().unwrap()];
        let server = Server::start(binary(), &args).unwrap();
        let admin = &mut server.client();
        for kill in [
            "ACL DELUSER victim",
            "ACL LOAD",
            "ACL SETUSER victim resetchannels",
            "ACL SETUSER victim resetchannels &c",
            "CLIENT KILL USER victim",
            "CLIENT KILL TYPE pubsub",
            "CLIENT KILL ID {id}",
            "CLIENT KILL ADDR {addr}",
            "CLIENT KILL LADDR {laddr}",
            "CLIENT KILL {addr}",
        ] {
            let mut victim = entangled(&server, admin);
            let description = admin.call(&words("CLIENT LIST TYPE pubsub"));
            let fields = description.text().split(' ').filter_map(|field| field.split_once('='));
            let kill = fields.fold(kill.to_owned(), |kill, (name, value)| {
                kill.replace(&format!("{{{name}}}"), value)
            });
            assert_gone_after(admin, &[&kill]);
            assert!(victim.is_closed(), "{kill}");
            assert_eq!(admin.call(&["GET", "leak"]), Reply::Nil, "{kill}");
        }
    }
}

#[test]
fn a_client_that_a_demotion_unblocks_is_gone_at_once() {
    let (server, primary) = (start(&[]), start(&[]));
    let admin = &mut server.client();
    let mut victim = entangled(&server, admin);
    let demote = format!("REPLICAOF 127.0.0.1 {}", primary.port());
    assert_gone_after(admin, &[&demote, "REPLICAOF NO ONE"]);
    assert!(victim.read().to_string().contains("UNBLOCKED"));
    assert!(victim.is_closed());
    assert_eq!(admin.call(&["GET", "leak"]), Reply::Nil);
}

#[test]
fn a_victim_s_pipeline_stops_with_the_reply() {
    let server = start(&[]);
    let admin = &mut server.client();
    for kill in ["ACL DELUSER victim", "CLIENT KILL USER victim"].repeat(5) {
        admin.call(&words(USER));
        let mut victim = server.client();
        run(&mut victim, &["AUTH victim x"]);
        send(&mut victim, &["INCR n", "RENAME n n"].repeat(1000));
        victim.read();
        let at_reply = run(admin, &[kill, "GET n"]).remove(1);
        while let Ok(reply) = victim.try_read() {
            assert!(!reply.to_string().contains("NOPERM"), "{kill}");
        }
        assert_eq!(admin.call(&["GET", "n"]), at_reply, "{kill}");
    }
}

#[test]
fn a_deleted_user_s_connection_gets_the_replies_that_it_has_earned() {
    let server = start(&[]);
    let (admin, mut victim) = (&mut server.client(), server.client());
    let value = "x".repeat(16 << 20);
    admin.pipeline(&[&words(USER)[..], &["SET", "big", &value]]);
    run(&mut victim, &["AUTH victim x"]);
    send(&mut victim, &["GET big", "BLPOP queue 0"]);
    admin.wait_for_blocked(1);
    assert_gone_after(admin, &["ACL DELUSER victim"]);
    assert!(victim.read() == Reply::bulk(&value));
    assert!(victim.is_closed());
}

#[test]
fn a_victim_s_place_under_maxclients_is_free_at_once() {
    let server = start(&[]);
    let mut admin = server.client();
    slotwise_testing::wait_until("only one client is left", || {
        admin.info("connected_clients").as_deref() == Some("1")
    });
    admin.call(&words("CONFIG SET maxclients 2"));
    for _ in 0..200 {
        let mut victim = server.client();
        assert_eq!(victim.call(&["PING"]), Reply::status("PONG"));
        assert_eq!(admin.call(&words("CLIENT KILL TYPE normal")).integer(), 1);
    }
    let _second = server.client();
    assert!(server.client().read().to_string().contains("max number of clients"));
    assert_eq!(admin.info("rejected_connections").as_deref(), Some("1"));
    admin.call(&words("CONFIG RESETSTAT"));
    assert_eq!(admin.info("rejected_connections").as_deref(), Some("0"));
}
