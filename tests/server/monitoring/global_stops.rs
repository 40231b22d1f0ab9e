//! The documented list of global stops, and tracking and WAIT, which make none.

use std::collections::BTreeSet;

use slotwise_engine::{CommandTable, Reach};
use slotwise_testing::{Client, Reply, Server, wait_until};

use crate::{KEYS, start};

fn run(client: &mut Client, line: &str) -> Reply {
    client.call(&line.split(' ').collect::<Vec<_>>())
}

fn number(client: &mut Client, field: &str) -> usize {
    client.info(field).unwrap().parse().unwrap()
}

#[test]
fn the_documented_commands_are_those_that_always_hold_all_shards() {
    let families = slotwise_engine::FAMILIES.iter().chain(slotwise_commands::FAMILIES).copied();
    let families = families.chain([&slotwise_script::FAMILY]).chain(slotwise_persist::FAMILIES);
    let families = families.chain(slotwise_cluster::FAMILIES.iter().copied());
    let table = CommandTable::new(families.chain(slotwise_replication::FAMILIES));
    let holds_all = |name: &&str| {
        let mut words = name.split('|').map(str::as_bytes);
        let command = table.get(words.next().unwrap());
        let command = words.fold(command, |container, name| container?.subcommand(name));
        command.is_some_and(|command| matches!(command.reach, Reach::Everything))
    };
    let server = start(&["--enable-debug-command", "yes"]);
    let client = &mut server.client();
    let listed = run(client, "COMMAND LIST");
    let names = listed.items().iter().map(Reply::text).filter(holds_all);
    let mut actual: BTreeSet<_> = names.map(|name| name.replace('|', " ").to_uppercase()).collect();
    // DEBUG is declared in the binary, so only its effect can be seen from here.
    let before = number(client, "dispatch_global_stops");
    run(client, "DEBUG HELP");
    if number(client, "dispatch_global_stops") > before {
        actual.insert("DEBUG".into());
    }

    let page = include_str!("../../../docs/monitoring.md");
    let (_, rest) = page.split_once("| Changes | Commands that always hold all shards |").unwrap();
    let (rows, _) = rest.split_once("\n\n").unwrap();
    assert_eq!(actual, rows.split('`').skip(1).step_by(2).map(String::from).collect());
}

fn tracker(server: &Server, options: &str) -> Client {
    let mut client = server.client();
    run(&mut client, "HELLO 3");
    assert_eq!(run(&mut client, &format!("CLIENT TRACKING {options}")), Reply::ok());
    KEYS.iter().for_each(|key| _ = client.call(&["GET", key]));
    client
}

#[test]
fn only_the_first_and_the_last_tracker_stop_the_server() {
    let server = start(&[]);
    let admin = &mut server.client();
    let mut first = tracker(&server, "ON BCAST");
    let stops = number(admin, "dispatch_global_stops");
    for ending in ["CLIENT TRACKING OFF", "RESET", "QUIT"] {
        let mut client = tracker(&server, "ON");
        for key in KEYS {
            admin.call(&["SET", key, "1"]);
            assert_eq!(client.read().items()[1].items(), [Reply::bulk(key)]);
            assert_eq!(first.read().items()[1].items(), [Reply::bulk(key)]);
            client.call(&["GET", key]);
        }
        assert!(matches!(run(&mut client, ending), Reply::Status(_)));
        wait_until("the tracker is gone", || number(admin, "tracking_clients") == 1);
        if ending != "QUIT" {
            run(admin, "SET a 2");
            first.read();
            assert_eq!(run(&mut client, "CLIENT GETREDIR").integer(), -1);
        }
    }
    assert_eq!(run(&mut first, "CLIENT TRACKING OFF"), Reply::ok());
    wait_until("the table is dropped", || number(admin, "tracking_total_keys") == 0);
    assert_eq!(number(admin, "dispatch_global_stops"), stops + 1);
}

#[test]
fn no_invalidation_follows_the_end_of_tracking() {
    let server = start(&[]);
    let (mut writer, _other) = (server.client(), tracker(&server, "ON"));
    for round in 0..100 {
        let mut client = tracker(&server, ["ON", "ON BCAST"][round % 2]);
        KEYS.iter().for_each(|key| writer.send(&["SET", key, "1"]));
        client.send(&["CLIENT", "TRACKING", "OFF"]);
        while client.read() != Reply::ok() {}
        KEYS.iter().for_each(|_| _ = writer.read());
        assert_eq!(run(&mut client, "PING"), Reply::status("PONG"));
    }
}

#[test]
fn waits_on_every_thread_end_while_a_script_stalls_one_shard() {
    let args = ["--appendonly", "yes", "--repl-diskless-sync-delay", "0"];
    let primary = start(&[&args[..], &["--busy-reply-threshold", "0"]].concat());
    let replica = start(&args);
    let (admin, follower) = (&mut primary.client(), &mut replica.client());
    run(follower, &format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    wait_until("the link", || follower.info("master_link_status").unwrap() == "up");
    run(admin, "SET b 0");
    assert_eq!(run(admin, "WAITAOF 1 1 0").items(), [Reply::Integer(1), Reply::Integer(1)]);
    let stops = number(admin, "dispatch_global_stops");

    // `b` is on the first shard, and the others are on one shard each.
    let mut script = primary.client();
    let source = "redis.log(redis.LOG_WARNING, 'spinning') while true do end";
    script.send(&["EVAL", source, "1", "b"]);
    wait_until("the script runs", || primary.output().contains("spinning"));
    let mut clients: Vec<_> = (0..8).map(|_| primary.client()).collect();
    for (wait, reply) in
        [(&["WAITAOF", "1", "0", "0"][..], None), (&["WAIT", "1", "0"], Some(Reply::Integer(1)))]
    {
        for _ in 0..5 {
            for (client, key) in clients.iter_mut().zip(["a", "c", "d"].iter().cycle()) {
                client.send(&["INCR", key]);
                client.send(wait);
            }
            for client in &mut clients {
                assert!(client.read().integer() > 0);
                match (client.read(), &reply) {
                    (actual, Some(expected)) => assert_eq!(&actual, expected),
                    (actual, None) => assert_eq!(actual.items()[0].integer(), 1),
                }
            }
        }
    }
    wait_until("the kill is accepted", || run(admin, "SCRIPT KILL") == Reply::ok());
    script.read();
    assert_eq!(number(admin, "dispatch_global_stops"), stops);
}

#[test]
fn waitaof_in_a_transaction_knows_of_its_writes_on_any_shard() {
    let server = start(&["--appendonly", "yes", "--appendfsync", "always"]);
    let client = &mut server.client();
    for key in KEYS {
        let wait = ["WAITAOF", "1", "0", "0"];
        assert_eq!(client.call(&wait).items()[0].integer(), 1);
        let replies = client.pipeline(&[&["MULTI"], &["INCR", key], &wait, &["EXEC"]]);
        assert_eq!(replies[3].items()[1].items()[0].integer(), 0);
    }
}
