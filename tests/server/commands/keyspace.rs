//! SCAN, active expiry and CLIENT UNBLOCK, over all shards.

use std::collections::BTreeSet;
use std::ops::Range;

use slotwise_testing::{Client, Reply, Server, cmd, wait_until};

use crate::{binary, start};

fn names(prefix: &str, numbers: Range<usize>) -> impl Iterator<Item = String> {
    numbers.map(move |number| format!("{prefix}:{number}"))
}

fn create(client: &mut Client, keys: impl Iterator<Item = String>) {
    let mut command = vec!["MSET".to_owned()];
    command.extend(keys.flat_map(|key| [key, String::new()]));
    assert_eq!(client.call(&command), Reply::ok());
}

fn delete(client: &mut Client, keys: impl Iterator<Item = String>) {
    let command: Vec<_> = ["DEL".to_owned()].into_iter().chain(keys).collect();
    assert_eq!(client.call(&command).integer(), command.len() as i64 - 1);
}

#[test]
fn scan_returns_every_lasting_key_while_the_keyspace_grows_and_shrinks() {
    const LASTING: usize = 1000;
    const BATCH: usize = 2000;
    const BATCHES: usize = 6;
    let server = start(&[]);
    let mut client = server.client();
    create(&mut client, names("lasting", 0..LASTING));
    create(&mut client, names("deleted", 0..100));
    delete(&mut client, names("deleted", 0..100));

    let (mut cursor, mut seen, mut pages) = ("0".to_owned(), BTreeSet::new(), 0);
    while pages == 0 || cursor != "0" {
        let page = client.call(&["SCAN", &cursor, "COUNT", "100"]);
        cursor = page.items()[0].text().to_owned();
        seen.extend(page.items()[1].items().iter().map(|key| key.text().to_owned()));

        let batch = pages % BATCHES * BATCH;
        let passing = names("passing", batch..batch + BATCH);
        match pages / BATCHES % 2 {
            0 => create(&mut client, passing),
            _ => delete(&mut client, passing),
        }
        pages += 1;
    }
    assert!(pages > 2 * BATCHES, "the scan ended before the keyspace had shrunk");
    seen.retain(|key| !key.starts_with("passing:"));
    assert_eq!(seen, names("lasting", 0..LASTING).collect());
}

#[test]
fn cursors_stay_about_as_small_as_what_is_scanned() {
    for (shards, len) in [(1, 20), (3, 20), (16, 20), (1, 6000), (16, 6000)] {
        let server = Server::start(binary(), &["--shards", &shards.to_string()]).unwrap();
        let mut client = server.client();
        // Names this long are never packed.
        let members = || names(&"m".repeat(64), 0..len).collect::<Vec<_>>();
        let pairs =
            |pair: fn(String) -> [String; 2]| members().into_iter().flat_map(pair).collect();
        let kinds: [(&[&str], Vec<String>, &[&str]); _] = [
            (&["MSET"], pairs(|key| [key, "0".into()]), &["SCAN"]),
            (&["HSET", "h"], pairs(|field| [field, "0".into()]), &["HSCAN", "h"]),
            (&["SADD", "s"], members(), &["SSCAN", "s"]),
            (&["ZADD", "z"], pairs(|member| ["0".into(), member]), &["ZSCAN", "z"]),
        ];
        for (write, args, scan) in kinds {
            client.call(&[write, &args.iter().map(String::as_str).collect::<Vec<_>>()].concat());
            let (mut cursor, mut seen, mut pages) = ("0".to_owned(), BTreeSet::new(), 0);
            while pages == 0 || cursor != "0" {
                let page = client.call(&[scan, &[&cursor, "COUNT", "1"]].concat());
                cursor = page.items()[0].text().to_owned();
                assert!(cursor.parse::<usize>().unwrap() <= len + 2 * shards, "{scan:?} {cursor}");
                seen.extend(page.items()[1].items().iter().map(|name| name.text().to_owned()));
                pages += 1;
            }
            seen.remove("0");
            assert!(pages > 1 && seen == members().into_iter().collect(), "{scan:?}");
        }
    }
}

#[test]
fn keys_that_nobody_touches_expire_in_every_database() {
    const EACH: usize = 1000;
    let server = start(&["--notify-keyspace-events", "Ex"]);
    let (mut client, mut listener) = (server.client(), server.client());
    listener.call(&["PSUBSCRIBE", "__keyevent@*__:expired"]);
    for db in [0, 9] {
        client.call(cmd!["SELECT", db]);
        create(&mut client, names("lasting", 0..EACH));
        client.call(&["SET", "later", "", "EX", "1000"]);
        for (number, key) in names(&db.to_string(), 0..EACH).enumerate() {
            client.send(cmd!["SET", key, "", "PX", 1 + number % 50]);
        }
        (0..EACH).for_each(|_| assert_eq!(client.read(), Reply::ok()));
    }

    wait_until("the keys have expired", || {
        client.info("expired_keys") == Some((2 * EACH).to_string())
    });
    for db in [0, 9] {
        client.call(cmd!["SELECT", db]);
        assert_eq!(client.call(&["DBSIZE"]).integer(), EACH as i64 + 1);
    }
    let announced: BTreeSet<_> =
        (0..2 * EACH).map(|_| listener.read().items()[3].text().to_owned()).collect();
    assert_eq!(announced, names("0", 0..EACH).chain(names("9", 0..EACH)).collect());
}

#[test]
fn client_unblock_ends_a_wait_on_one_shard_or_several() {
    let server = start(&[]);
    let (mut admin, mut waiter) = (server.client(), server.client());
    let id = waiter.call(&["CLIENT", "ID"]).integer().to_string();
    let error = Reply::Error("UNBLOCKED client unblocked via CLIENT UNBLOCK".into());
    let waits: [&[&str]; _] = [
        &["BLPOP", "a", "0"],
        &["BLPOP", "a", "b", "c", "d", "100"],
        &["BLMOVE", "a", "b", "LEFT", "LEFT", "0"],
        &["XREAD", "BLOCK", "0", "STREAMS", "c", "d", "$", "$"],
    ];
    for wait in waits {
        for (reason, reply) in
            [(&[][..], &Reply::NilArray), (&["timeout"], &Reply::NilArray), (&["ERROR"], &error)]
        {
            let unblock = [&["CLIENT", "UNBLOCK", &id], reason].concat();
            waiter.send(wait);
            waiter.send(&["PING"]);
            admin.wait_for_blocked(1);
            assert_eq!(admin.call(&unblock).integer(), 1);
            assert_eq!(&waiter.read(), reply);
            assert_eq!(waiter.read(), Reply::status("PONG"));
            assert_eq!(admin.call(&unblock).integer(), 0);
        }
    }
    admin.call(&["RPUSH", "a", "unclaimed"]);
    assert_eq!(admin.call(&["LLEN", "a"]).integer(), 1);
}
