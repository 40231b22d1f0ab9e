//! Limits on connections, and CLIENT LIST, KILL and PAUSE across threads.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use slotwise_testing::{Client, Reply, Server, cmd, wait_until};

use crate::{KEYS, start};

const MOMENT: Duration = Duration::from_millis(50);

type Fields = BTreeMap<String, String>;

fn list(client: &mut Client, command: &[&str]) -> Vec<Fields> {
    let field =
        |field: &str| field.split_once('=').map(|(name, value)| (name.into(), value.into()));
    let reply = client.call(command);
    let lines = reply.text().trim_start_matches("txt:").lines();
    lines.map(|line| line.split(' ').filter_map(field).collect()).collect()
}

/// A new client, and how it describes itself.
fn known_client(server: &Server) -> (Client, Fields) {
    let mut client = server.client();
    let fields = list(&mut client, &["CLIENT", "INFO"]).remove(0);
    (client, fields)
}

fn wait_for_clients(client: &mut Client, count: usize) {
    wait_until("the others have left", || {
        client.info("connected_clients") == Some(count.to_string())
    });
}

#[test]
fn maxclients_turns_away_those_beyond_it() {
    let server = start(&[]);
    let (mut admin, _) = known_client(&server);
    wait_for_clients(&mut admin, 1);
    assert_eq!(admin.call(&["CONFIG", "SET", "maxclients", "2"]), Reply::ok());
    let second = known_client(&server);
    let mut third = server.client();
    assert_eq!(third.read(), Reply::Error(b"ERR max number of clients reached".into()));
    assert!(third.is_closed());
    assert_eq!(admin.info("rejected_connections").unwrap(), "1");

    drop(second);
    wait_for_clients(&mut admin, 1);
    assert_eq!(server.client().call(&["PING"]), Reply::status("PONG"));
}

#[test]
fn maxclients_keeps_within_the_limit_on_open_files() {
    let server = start(&["--maxclients", "4294967295"]);
    let mut client = server.client();
    let room: u64 = client.info("maxclients").unwrap().parse().unwrap();
    assert!(room < rlimit::Resource::NOFILE.get_hard().unwrap());
    let refusal = client.call(cmd!["CONFIG", "SET", "maxclients", room + 1]).to_string();
    assert!(refusal.contains(&format!("try with {room}")), "{refusal}");
}

#[test]
fn timeout_spares_blocked_and_subscribed_clients() {
    let server = start(&["--timeout", "1"]);
    let (mut subscriber, mut waiter) = (server.client(), server.client());
    subscriber.call(&["SUBSCRIBE", "news"]);
    waiter.send(&["BLPOP", "queue", "0"]);
    let began = Instant::now();
    // One for each thread, so that each has looked its connections over.
    for mut idler in [(); 4].map(|()| server.client()) {
        assert!(idler.is_closed());
    }
    assert!(began.elapsed() > Duration::from_secs(1));

    let mut client = server.client();
    assert_eq!(client.call(&["PUBLISH", "news", "x"]).integer(), 1);
    client.call(&["RPUSH", "queue", "job"]);
    assert_eq!(waiter.read().items()[1].text(), "job");
}

#[test]
fn the_soft_output_limit_applies_when_nothing_more_is_added() {
    let server = start(&["--client-output-buffer-limit", "normal 0 1mb 1"]);
    let (mut admin, mut stalled) = (server.client(), server.client());
    admin.call(&["SETRANGE", "big", "30000000", "x"]);
    stalled.send(&["GET", "big"]);
    wait_until("the client is cut off", || {
        admin.info("client_output_buffer_limit_disconnections").unwrap() == "1"
    });
    assert!(stalled.try_read().is_err());
}

#[test]
fn the_query_buffer_limit_counts_input_and_queued_commands() {
    let server = start(&["--client-query-buffer-limit", "1mb"]);
    let mut client = server.client();
    client.write(b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$2000000\r\n").unwrap();
    // The write fails if the server closes first.
    _ = client.write(&vec![b'x'; 1_500_000]);
    assert!(client.is_closed());

    let (mut client, value) = (server.client(), "x".repeat(600_000));
    client.call(&["MULTI"]);
    assert_eq!(client.call(&["SET", "a", &value]), Reply::status("QUEUED"));
    _ = client.write(format!("*3\r\n$3\r\nSET\r\n$1\r\nb\r\n$600000\r\n{value}\r\n").as_bytes());
    assert!(client.is_closed());

    let mut admin = server.client();
    assert_eq!(admin.info("client_query_buffer_limit_disconnections").unwrap(), "2");
    assert_eq!(admin.call(&["DBSIZE"]).integer(), 0);
}

#[test]
fn a_value_of_100_mb_round_trips() {
    let server = start(&[]);
    let mut client = server.client();
    let value = Vec::from_iter(0..251).repeat((100 << 20) / 251 + 1);
    assert_eq!(client.call(&[&b"SET"[..], b"big", &value]), Reply::ok());
    assert!(client.call(&["GET", "big"]) == Reply::Bulk(value));
}

#[test]
fn idle_connections_cost_under_8_kb_each() {
    const COUNT: usize = 10_000;
    let limit = rlimit::increase_nofile_limit(u64::MAX).unwrap();
    assert!(limit > 11_000, "this test needs more open files");
    let server = start(&["--maxclients", "10100"]);
    let mut admin = server.client();
    let mut memory = || {
        ["used_memory", "used_memory_rss"]
            .map(|field| admin.info(field).unwrap().parse::<usize>().unwrap())
    };
    let before = memory();
    let mut clients = Vec::new();
    while clients.len() < COUNT {
        let mut group = [(); 100].map(|()| server.client());
        group.iter_mut().for_each(|client| client.send(&["GET", "a"]));
        group.iter_mut().for_each(|client| assert_eq!(client.read(), Reply::Nil));
        clients.extend(group);
    }
    for (after, before) in memory().into_iter().zip(before) {
        let each = after.saturating_sub(before) / COUNT;
        assert!(each < 8000, "{each} bytes each");
    }
}

#[test]
fn new_connections_fill_the_emptiest_threads() {
    let server = start(&[]);
    let mut clients: Vec<_> = (0..12).map(|_| known_client(&server)).collect();
    clients.retain(|(_, fields)| fields["io-thread"] == "0");
    let kept = clients.len();
    wait_for_clients(&mut clients[0].0, kept);
    clients.extend((0..3 * kept).map(|_| known_client(&server)));
    for thread in ["0", "1", "2", "3"] {
        let served = clients.iter().filter(|(_, fields)| fields["io-thread"] == thread);
        assert_eq!(served.count(), kept);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn running_out_of_descriptors_is_survived() {
    let server = start(&[]);
    let (mut admin, _) = known_client(&server);
    rlimit::prlimit(server.pid() as i32, rlimit::Resource::NOFILE, Some((64, 64)), None).unwrap();
    let mut crowd: Vec<_> = (0..80).map(|_| server.client()).collect();
    wait_until("accepting fails", || server.output().contains("cannot accept"));
    assert_eq!(admin.call(&["SET", "a", "1"]), Reply::ok());
    let mut last = crowd.pop().unwrap();
    drop(crowd);
    assert_eq!(last.call(&["GET", "a"]).text(), "1");
}

#[cfg(target_os = "linux")]
#[test]
fn tcp_keepalive_is_on_unless_switched_off() {
    const KEEPALIVE_TIMER: &str = "02:";
    let server = start(&[]);
    let has_keepalive = |fields: &Fields| {
        let port = |name: &str| {
            format!(":{:04X}", fields[name].rsplit(':').next().unwrap().parse::<u16>().unwrap())
        };
        let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let mut rows = table.lines().map(|row| Vec::from_iter(row.split_whitespace()));
        let row =
            rows.find(|row| row[1].ends_with(&port("laddr")) && row[2].ends_with(&port("addr")))?;
        // Another timer hides it while a reply is unacknowledged.
        (!row[5].starts_with("01:")).then(|| row[5].starts_with(KEEPALIVE_TIMER))
    };
    let (mut first, fields) = known_client(&server);
    wait_until("the timer runs", || has_keepalive(&fields) == Some(true));
    first.call(&["CONFIG", "SET", "tcp-keepalive", "0"]);
    let (_second, fields) = known_client(&server);
    wait_until("no timer runs", || has_keepalive(&fields) == Some(false));
}

#[test]
fn list_shows_the_state_of_clients_on_other_threads() {
    let server = start(&[]);
    let [mut admin, mut subscriber, mut waiter, mut writer] = [(); 4].map(|()| server.client());
    subscriber.call(&["PSUBSCRIBE", "news.*"]);
    waiter.call(&["CLIENT", "SETNAME", "worker"]);
    waiter.send(&["BLPOP", "queue", "0"]);
    writer.write(b"SELECT 3\nWATCH a b\nMULTI\nINCR a\n*2\r\n$3\r\nGET").unwrap();
    let expected = [
        "flags=N cmd=client|list",
        "flags=P psub=1 sub=0 cmd=psubscribe tot-cmds=1",
        "flags=b name=worker cmd=blpop",
        "flags=x db=3 watch=2 multi=1 cmd=incr qbuf=11 tot-net-in=43 tot-net-out=24",
    ];
    wait_until("all are listed as they are", || {
        let clients = list(&mut admin, &["CLIENT", "LIST"]);
        let fits = |(fields, expected): (&Fields, &str)| {
            let mut pairs = expected.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.all(|(name, value)| fields[name] == value)
        };
        clients.len() == 4 && clients.iter().zip(expected).all(fits)
    });
    let subscribers = list(&mut admin, &["CLIENT", "LIST", "TYPE", "pubsub"]);
    assert_eq!(subscribers.len(), 1);
    let by_id = list(&mut admin, &["CLIENT", "LIST", "ID", &subscribers[0]["id"], "999"]);
    assert_eq!(Vec::from_iter(by_id.iter().map(|fields| &fields["psub"])), ["1"]);
}

#[test]
fn kill_finds_its_victim_by_each_filter() {
    let server = start(&[]);
    let (mut admin, _) = known_client(&server);
    wait_until("it is alone", || list(&mut admin, &["CLIENT", "LIST"]).len() == 1);
    for filter in ["id", "addr", "laddr", "user"] {
        let (mut victim, fields) = known_client(&server);
        assert_eq!(
            admin.call(&["CLIENT", "KILL", filter, &fields[filter], "MAXAGE", "1000"]).integer(),
            0
        );
        assert_eq!(admin.call(&["CLIENT", "KILL", filter, &fields[filter]]).integer(), 1);
        assert_eq!(list(&mut admin, &["CLIENT", "LIST"]).len(), 1);
        assert!(victim.is_closed());
    }
    let (mut victim, fields) = known_client(&server);
    assert_eq!(admin.call(&["CLIENT", "KILL", &fields["addr"]]), Reply::ok());
    assert!(victim.is_closed());

    let (mut victim, _) = known_client(&server);
    wait_until("it is old enough", || {
        admin.call(&["CLIENT", "KILL", "MAXAGE", "1"]).integer() == 1
    });
    assert!(victim.is_closed());
}

#[test]
fn a_killed_client_writes_nothing_afterwards() {
    let server = start(&[]);
    let mut admin = server.client();
    for key in KEYS {
        let (mut victim, fields) = known_client(&server);
        victim.write(format!("INCR {key}\n").repeat(5000).as_bytes()).unwrap();
        let replies =
            admin.pipeline(&[&["CLIENT", "KILL", "ID", &fields["id"]][..], &["GET", key]]);
        while victim.try_read().is_ok() {}
        assert_eq!(admin.call(&["GET", key]), replies[1]);
    }
}

#[test]
fn a_pause_of_all_commands_ends_by_itself() {
    let server = start(&[]);
    let mut clients = [(); 4].map(|()| known_client(&server).0);
    let began = Instant::now();
    assert_eq!(clients[1].call(&["CLIENT", "PAUSE", "300"]), Reply::ok());
    clients.iter_mut().for_each(|client| client.send(&["PING"]));
    for client in &mut clients {
        assert_eq!(client.read(), Reply::status("PONG"));
        assert!(began.elapsed() >= Duration::from_millis(299));
    }
}

#[test]
fn nothing_expires_during_a_pause() {
    let server = start(&[]);
    let (mut admin, mut listener) = (server.client(), server.client());
    admin.call(&["CONFIG", "SET", "notify-keyspace-events", "Ex"]);
    listener.call(&["SUBSCRIBE", "__keyevent@0__:expired"]);
    admin.pipeline(&[
        &["MULTI"][..],
        &["SET", "a", "1", "PX", "1"],
        &["CLIENT", "PAUSE", "60000", "WRITE"],
        &["EXEC"],
    ]);
    wait_until("the key looks absent", || admin.call(&["GET", "a"]) == Reply::Nil);
    assert!(listener.is_silent_for(5 * MOMENT));
    assert_eq!(admin.call(&["DBSIZE"]).integer(), 1);
    admin.call(&["CLIENT", "UNPAUSE"]);
    assert_eq!(listener.read().items()[2].text(), "a");
}

#[test]
fn the_tracking_table_keeps_to_its_limit() {
    let server = start(&["--tracking-table-max-keys", "40"]);
    let (mut admin, mut reader) = (server.client(), server.client());
    reader.call(&["HELLO", "3"]);
    reader.call(&["CLIENT", "TRACKING", "ON"]);
    (0..200).for_each(|key| reader.send(cmd!["GET", key]));
    let is_push = |reply: &Reply| matches!(reply, Reply::Push(_));
    assert_eq!((0..360).map(|_| reader.read()).filter(is_push).count(), 160);
    assert_eq!(admin.info("tracking_total_keys").unwrap(), "40");

    admin.call(&["CONFIG", "SET", "tracking-table-max-keys", "1"]);
    assert!((0..39).all(|_| is_push(&reader.read())));
    assert_eq!(admin.info("tracking_total_items").unwrap(), "1");

    drop(reader);
    wait_until("the table is gone", || admin.info("tracking_total_keys").unwrap() == "0");
    assert_eq!(admin.info("tracking_clients").unwrap(), "0");
}

#[test]
fn invalidations_follow_a_redirect_until_it_breaks() {
    let server = start(&[]);
    let (mut target, fields) = known_client(&server);
    let (mut reader, mut writer) = (server.client(), server.client());
    target.call(&["SUBSCRIBE", "__redis__:invalidate"]);
    reader.call(&["HELLO", "3"]);
    reader.call(&["CLIENT", "TRACKING", "ON", "REDIRECT", &fields["id"]]);
    assert_eq!(reader.call(&["CLIENT", "GETREDIR"]).to_string(), fields["id"]);
    reader.call(&["GET", "a"]);
    writer.call(&["SET", "a", "1"]);
    assert_eq!(target.read().to_string(), r#"["message", "__redis__:invalidate", ["a"]]"#);
    writer.call(&["FLUSHALL"]);
    assert_eq!(target.read().to_string(), r#"["message", "__redis__:invalidate", nil]"#);

    reader.call(&["GET", "a"]);
    writer.call(&["CLIENT", "KILL", "ID", &fields["id"]]);
    writer.call(&["SET", "a", "2"]);
    assert_eq!(
        reader.read().to_string(),
        format!(r#"push["tracking-redir-broken", {}]"#, fields["id"])
    );
    assert_eq!(list(&mut reader, &["CLIENT", "INFO"])[0]["flags"], "tR");
    assert!(reader.call(&["CLIENT", "TRACKINGINFO"]).to_string().contains("broken_redirect"));
}

#[test]
fn swapdb_invalidates_everything() {
    let server = start(&[]);
    let mut reader = server.client();
    reader.call(&["HELLO", "3"]);
    reader.call(&["CLIENT", "TRACKING", "ON"]);
    server.client().call(&["SWAPDB", "0", "1"]);
    assert_eq!(reader.read().to_string(), r#"push["invalidate", null]"#);
}
