//! What only Slotwise promises of replication. The interop tests compare the rest with Redis.

use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::{fs, thread};

use slotwise_testing::{Client, Reply, Server, encode, wait_until};

use crate::start;

const ID: &str = "0123456789012345678901234567890123456789";

fn run(client: &mut Client, line: &str) -> Reply {
    client.call(&line.split(' ').collect::<Vec<_>>())
}

fn encoded(lines: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    lines.iter().for_each(|line| encode(&line.split(' ').collect::<Vec<_>>(), &mut bytes));
    bytes
}

fn number(client: &mut Client, field: &str) -> u64 {
    client.info(field).expect(field).parse().unwrap()
}

/// Makes `replica` follow a socket, and reads its requests up to `command`.
fn greet(replica: &Server, command: &str) -> TcpStream {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    run(&mut replica.client(), &format!("REPLICAOF 127.0.0.1 {port}"));
    let (mut link, _) = listener.accept().unwrap();
    let mut requests = BufReader::new(link.try_clone().unwrap());
    while Reply::read(&mut requests).unwrap().items()[0].text() != command {
        link.write_all(b"+OK\r\n").unwrap();
    }
    link
}

/// Makes `replica` follow a socket, from offset 0 and with no data.
pub(crate) fn lead(replica: &Server) -> TcpStream {
    let mut link = greet(replica, "PSYNC");
    write!(link, "+FULLRESYNC {ID} 0\r\n$18\r\n").unwrap();
    link.write_all(b"REDIS0012\xff\0\0\0\0\0\0\0\0").unwrap();
    link
}

fn follow(replica: &Server, primary: &Server) {
    let client = &mut replica.client();
    run(client, &format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    wait_until("the link", || client.info("master_link_status").unwrap() == "up");
}

fn pair(args: &[&str]) -> (Server, Server) {
    let args = [args, &["--repl-diskless-sync-delay", "0"]].concat();
    let (primary, replica) = (start(&args), start(&args));
    follow(&replica, &primary);
    (primary, replica)
}

#[test]
fn a_promotion_in_the_middle_of_a_batch_leaves_the_offset_of_exactly_the_data() {
    // These take a batch, a loan, and a change of database inside a transaction.
    let units = [
        encoded(&["MULTI", "INCR a", "INCR b", "EXEC"]),
        encoded(&["MULTI", "INCR a", "COPY a c REPLACE", "INCR b", "EXEC"]),
        encoded(&["MULTI", "SELECT 1", "INCR d", "SELECT 0", "INCR a", "INCR b", "EXEC"]),
    ];
    let replica = start(&[]);
    let client = &mut replica.client();
    for round in 0..12 {
        let mut rng = fastrand::Rng::with_seed(round);
        let cycle: Vec<_> =
            (0..500).map(|_| &units[rng.u8(..20).saturating_sub(17) as usize]).collect();
        let (mut link, bytes) =
            (lead(&replica), cycle.iter().copied().flatten().copied().collect::<Vec<_>>());
        let primary = thread::spawn(move || while link.write_all(&bytes).is_ok() {});
        wait_until("some writes", || {
            client.info("master_link_status").unwrap() == "up"
                && number(client, "master_repl_offset") > 0
        });
        assert_eq!(run(client, "REPLICAOF NO ONE"), Reply::ok());
        primary.join().unwrap();

        assert_eq!(client.info("master_replid2").unwrap(), ID);
        assert_eq!(run(client, "GET a"), run(client, "GET b"));
        let count: usize = run(client, "GET a").text().parse().unwrap();
        let applied: usize = cycle.iter().cycle().take(count).map(|unit| unit.len()).sum();
        assert_eq!(number(client, "second_repl_offset"), applied as u64 + 1, "round {round}");
    }
}

#[test]
fn a_script_chooses_between_the_log_and_the_replicas() {
    let (mut primary, replica) = pair(&["--appendonly", "yes"]);
    let script = "for _, to in ipairs{'NONE', 'AOF', 'REPLICA', 'ALL'} do
        redis.set_repl(redis['REPL_' .. to]) redis.call('SET', to, 1) end";
    let client = &mut primary.client();
    client.call(&["EVAL", script, "0"]);
    assert_eq!(run(client, "WAIT 1 0").integer(), 1);
    let present = |server: &Server| {
        ["NONE", "AOF", "REPLICA", "ALL"]
            .map(|key| server.client().call(&["EXISTS", key]).integer())
    };
    assert_eq!(present(&replica), [0, 0, 1, 1]);
    primary.kill();
    primary.restart(&["--appendonly", "yes"]).unwrap();
    assert_eq!(present(&primary), [0, 1, 0, 1]);
}

#[test]
fn a_replica_resumes_after_a_restart_only_if_the_log_has_all_that_it_was_sent() {
    // With no ping and no WAIT, the stream ends with a write, whose offset is logged before its reply.
    let args = ["--appendonly", "yes", "--repl-ping-replica-period", "3600"];
    let args = [&args[..], &["--repl-diskless-sync-delay", "0"]].concat();
    let (mut primary, replica) = pair(&args);
    let reader = &mut replica.client();
    let mut assert_copied = |primary: &Server, values: &str, syncs: [u64; 2]| {
        let client = &mut primary.client();
        assert_eq!(run(client, "MGET n m").to_string(), values);
        wait_until("the copy", || run(reader, "MGET n m").to_string() == values);
        assert_eq!(["sync_full", "sync_partial_ok"].map(|field| number(client, field)), syncs);
    };
    run(&mut primary.client(), "INCR n");
    assert_copied(&primary, r#"["1", nil]"#, [1, 0]);

    primary.client().send(&["SHUTDOWN"]);
    assert!(primary.wait_for_exit().success());
    primary.restart(&args).unwrap();
    run(&mut primary.client(), "INCR n");
    assert_copied(&primary, r#"["2", nil]"#, [0, 1]);

    primary.kill();
    primary.restart(&args).unwrap();
    run(&mut primary.client(), "INCR n");
    assert_copied(&primary, r#"["3", nil]"#, [0, 1]);

    // A power cut takes the last write from the log, but not from the replica.
    let log = primary.dir().join("appendonlydir/appendonly.aof.1.incr.aof");
    let synced = fs::read(&log).unwrap();
    run(&mut primary.client(), "INCR n");
    assert_copied(&primary, r#"["4", nil]"#, [0, 1]);
    replica.signal("STOP");
    primary.kill();
    fs::write(&log, synced).unwrap();
    primary.restart(&args).unwrap();
    // The primary's offset passes the replica's, by other writes.
    primary.client().pipeline(&[&["INCR", "m"][..]; 5]);
    replica.signal("CONT");
    assert_copied(&primary, r#"["3", "5"]"#, [1, 0]);
}

#[test]
fn a_shutdown_waits_for_a_replica_and_can_be_called_off() {
    let (mut primary, replica) = pair(&["--shutdown-timeout", "1000"]);
    let [mut stopper, mut writer, mut client] = [(); 3].map(|()| primary.client());
    assert_eq!(run(&mut client, "WAIT 1 0").integer(), 1);
    replica.signal("STOP");
    run(&mut client, "SET k 1");
    stopper.send(&["SHUTDOWN"]);
    client.wait_for_blocked(1);
    writer.send(&["SET", "k", "2"]);
    client.wait_for_blocked(2);
    assert_eq!(run(&mut client, "GET k").text(), "1");

    assert_eq!(run(&mut client, "SHUTDOWN ABORT"), Reply::ok());
    assert!(matches!(stopper.read(), Reply::Error(_)));
    assert_eq!(writer.read(), Reply::ok());

    stopper.send(&["SHUTDOWN"]);
    client.wait_for_blocked(1);
    replica.signal("CONT");
    assert!(primary.wait_for_exit().success());
    assert_eq!(run(&mut replica.client(), "GET k").text(), "2");
}

#[test]
fn a_backlog_that_nobody_needs_is_dropped_with_its_id() {
    let (primary, mut replica) = pair(&["--repl-backlog-ttl", "1"]);
    let client = &mut primary.client();
    let id = client.info("master_replid");
    replica.kill();
    wait_until("the backlog's end", || number(client, "repl_backlog_active") == 0);
    assert_ne!(client.info("master_replid"), id);
}

#[test]
fn random_picks_end_where_what_has_expired_is_not_removed() {
    let replica = start(&[]);
    let (mut link, client) = (lead(&replica), &mut replica.client());
    link.write_all(&encoded(&["SET k v PXAT 1", "SELECT 1", "HSET h a 1 b 2 c 3"])).unwrap();
    link.write_all(&encoded(&["HPEXPIREAT h 1 FIELDS 1 b", "SET done 1"])).unwrap();
    run(client, "SELECT 1");
    wait_until("the writes", || {
        client.info("master_link_status").unwrap() == "up"
            && run(client, "EXISTS done").integer() == 1
    });
    for _ in 0..20 {
        assert_ne!(run(client, "HRANDFIELD h").text(), "b");
        for count in [2, 3] {
            let picks = run(client, &format!("HRANDFIELD h {count}"));
            let mut names: Vec<_> = picks.items().iter().map(Reply::text).collect();
            names.sort_unstable();
            assert_eq!(names, ["a", "c"]);
        }
    }
    run(client, "SELECT 0");
    assert_eq!(run(client, "EXISTS k").integer(), 0);
    assert_eq!(run(client, "RANDOMKEY").text(), "k");
}

#[test]
fn a_write_in_the_transaction_of_a_promotion_reaches_the_next_replica() {
    let (old, new) = pair(&[]);
    let client = &mut new.client();
    for (script, writes) in [("return 1", false), ("return redis.call('INCR', 'n')", true)] {
        follow(&new, &old);
        run(client, "MULTI");
        run(client, "REPLICAOF NO ONE");
        client.call(&["EVAL", script, "0"]);
        assert_eq!(run(client, "EXEC").items()[1].integer(), 1);
        assert_eq!(client.info("second_repl_offset").unwrap() == "-1", writes);
    }
    follow(&old, &new);
    assert_eq!(run(&mut old.client(), "GET n").text(), "1");
}

#[test]
fn a_failover_waits_for_a_write_that_is_made_after_it_has_begun() {
    let (old, new) = pair(&[]);
    let client = &mut old.client();
    assert_eq!(run(client, "WAIT 1 0").integer(), 1);
    for line in ["MULTI", "FAILOVER", "INCR n", "EXEC"] {
        run(client, line);
    }
    wait_until("the switch", || client.info("master_link_status").is_some_and(|link| link == "up"));
    assert_eq!(run(&mut new.client(), "INCR n").integer(), 2);
    assert_eq!(number(&mut new.client(), "sync_full"), 0);
}

#[test]
fn a_replica_that_stalls_in_its_copy_does_not_hold_up_eviction() {
    let args = "--maxmemory 32mb --maxmemory-policy allkeys-random --rdbcompression no \
        --repl-diskless-sync-delay 1000 --repl-timeout 1000";
    let (primary, replica) = (start(&args.split(' ').collect::<Vec<_>>()), start(&[]));
    let (client, value) = (&mut primary.client(), "x".repeat(64 * 1024));
    let fill = |client: &mut Client, round: &str| {
        for key in 0..500 {
            assert_eq!(client.call(&["SET", &format!("{round}{key}"), &value]), Reply::ok());
        }
    };
    fill(client, "old");
    run(&mut replica.client(), &format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    wait_until("the request", || number(client, "connected_slaves") == 1);
    replica.signal("STOP");
    run(client, "CONFIG SET repl-diskless-sync-delay 0");
    wait_until("the copy", || client.info("slave0").unwrap().contains("send_bulk"));
    fill(client, "new");

    run(client, "CONFIG SET maxmemory 0");
    replica.signal("CONT");
    assert_eq!(run(client, "WAIT 1 0").integer(), 1);
    assert_eq!(run(&mut replica.client(), "DBSIZE"), run(client, "DBSIZE"));
    assert_eq!(number(client, "sync_full"), 1);
}

#[test]
fn a_primary_cannot_start_a_stream_at_the_end_of_the_offsets() {
    let replica = start(&[]);
    write!(greet(&replica, "PSYNC"), "+FULLRESYNC {ID} {}\r\n", i64::MAX).unwrap();
    wait_until("the refusal", || replica.output().contains("PSYNC is answered with"));
}

#[test]
fn a_password_that_a_primary_quotes_is_not_logged() {
    let replica = start(&["--masterauth", "sesame"]);
    let refusal = b"-ERR unknown command 'AUTH', with args beginning with: 'sesame' \r\n";
    greet(&replica, "AUTH").write_all(refusal).unwrap();
    wait_until("the warning", || replica.output().contains("unknown command"));
    assert!(!replica.output().contains("sesame"));
}

#[test]
fn a_write_that_follows_a_pause_in_its_transaction_reports_what_has_expired() {
    let (primary, replica) = pair(&["--enable-debug-command", "yes"]);
    let client = &mut primary.client();
    for line in ["DEBUG SET-ACTIVE-EXPIRE 0", "SADD old x", "SADD new y", "PEXPIRE old 1"] {
        run(client, line);
    }
    // Any look at the key would remove it.
    run(client, "DEBUG SLEEP 0.01");
    for line in ["MULTI", "CLIENT PAUSE 1 WRITE", "SUNIONSTORE both old new"] {
        run(client, line);
    }
    assert_eq!(run(client, "EXEC").items()[1].integer(), 1);
    assert_eq!(run(client, "WAIT 1 0").integer(), 1);
    assert_eq!(run(&mut replica.client(), "SCARD both").integer(), 1);
}
