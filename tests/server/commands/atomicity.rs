//! No client ever sees part of a command or transaction, whichever shards its keys are on.

use slotwise_testing::{Client, Reply, Server, cmd};

use crate::helpers::concurrency::{Turn, race};
use crate::{KEYS, start};

const OPENING_BALANCE: i64 = 100;

fn two_keys(random: &mut fastrand::Rng) -> (&'static str, &'static str) {
    let mut keys = KEYS;
    random.shuffle(&mut keys);
    (keys[0], keys[1])
}

fn set_all(client: &mut Client, value: &str) {
    let pairs = KEYS.map(|key| [key, value]).concat();
    assert_eq!(client.call(&[&["MSET"], &pairs[..]].concat()), Reply::ok());
}

fn get_all(client: &mut Client) -> Reply {
    client.call(&[&["MGET"], &KEYS[..]].concat())
}

/// EXEC's reply, after MULTI and `commands` in one write.
fn transaction<const N: usize>(client: &mut Client, commands: &[[&str; N]]) -> Reply {
    let mut pipeline: Vec<&[&str]> = vec![&["MULTI"]];
    pipeline.extend(commands.iter().map(|command| &command[..]));
    pipeline.push(&["EXEC"]);
    client.pipeline(&pipeline).pop().unwrap()
}

#[test]
fn mget_never_sees_half_an_mset() {
    race(
        &start(&[]),
        |turn| set_all(turn.client, &format!("{}:{}", turn.writer, turn.number)),
        |client| {
            let values = get_all(client);
            let first = &values.items()[0];
            assert!(values.items().iter().all(|value| value == first), "{values}");
            values
        },
    );
}

fn balances(reply: &Reply) -> Vec<i64> {
    let texts = reply.items().iter().map(Reply::text);
    texts.map(|text| text.parse().unwrap()).collect()
}

fn assert_total_is_kept(transfer: impl Fn(&mut Client, &str, &str, i64) + Sync) {
    let server = start(&[]);
    set_all(&mut server.client(), &OPENING_BALANCE.to_string());
    race(
        &server,
        |turn| {
            let (from, to) = two_keys(turn.random);
            transfer(turn.client, from, to, turn.random.i64(1..20));
        },
        |client| {
            let balances = balances(&get_all(client));
            let total = OPENING_BALANCE * KEYS.len() as i64;
            assert_eq!(balances.iter().sum::<i64>(), total, "{balances:?}");
            balances
        },
    );
}

#[test]
fn transfers_by_multi_keep_the_total() {
    assert_total_is_kept(|client, from, to, amount| {
        let amount = &amount.to_string();
        let replies = transaction(client, &[["DECRBY", from, amount], ["INCRBY", to, amount]]);
        assert_eq!(replies.items().len(), 2);
    });
}

#[test]
fn transfers_by_watch_keep_the_total() {
    assert_total_is_kept(|client, from, to, amount| {
        assert_eq!(client.call(&["WATCH", from, to]), Reply::ok());
        let before = balances(&client.call(&["MGET", from, to]));
        let after = [before[0] - amount, before[1] + amount].map(|sum| sum.to_string());
        let replies = transaction(client, &[["SET", from, &after[0]], ["SET", to, &after[1]]]);
        let committed = Reply::Array(vec![Reply::ok(); 2]);
        assert!(replies == committed || replies == Reply::NilArray, "{replies}");
    });
}

/// Moves `ARGV[1]` between the keys that two Lua expressions name.
fn transfer_in_lua(from: &str, to: &str) -> String {
    format!("redis.call('DECRBY', {from}, ARGV[1]) redis.call('INCRBY', {to}, ARGV[1]) return 1")
}

#[test]
fn transfers_by_declared_keys_keep_the_total() {
    let script = transfer_in_lua("KEYS[1]", "KEYS[2]");
    assert_total_is_kept(|client, from, to, amount| {
        assert_eq!(client.call(cmd!["EVAL", script, 2, from, to, amount]).integer(), 1);
    });
}

#[test]
fn transfers_by_computed_keys_keep_the_total() {
    let script = transfer_in_lua("KEYS[1]", "ARGV[2]:lower()");
    assert_total_is_kept(|client, from, to, amount| {
        let reply = client.call(cmd!["EVAL", script, 1, from, amount, to.to_uppercase()]);
        assert_eq!(reply.integer(), 1);
    });
}

#[test]
fn transfers_by_a_function_that_keeps_being_replaced_keep_the_total() {
    let libraries = ["KEYS[2]", "ARGV[2]"].map(|to| {
        let body = transfer_in_lua("KEYS[1]", to);
        format!(
            "#!lua name=bank\nredis.register_function('transfer', function(KEYS, ARGV) {body} end)"
        )
    });
    assert_total_is_kept(|client, from, to, amount| {
        let call = cmd!["FCALL", "transfer", 2, from, to, amount, to];
        let missing = Reply::Error("ERR Function not found".into());
        let reply = client.call(call);
        assert!(reply == missing || reply.integer() == 1);
        if reply == missing || amount <= 2 {
            let library = &libraries[amount as usize % 2];
            assert_eq!(client.call(&["FUNCTION", "LOAD", "REPLACE", library]).text(), "bank");
        }
    });
}

/// Writers pass one element among the keys; `count` asks how many elements a key holds.
fn assert_always_in_one_place(
    server: &Server,
    count: &str,
    pass: impl Fn(&mut Client, &str, &str) + Sync,
) {
    race(
        server,
        |Turn { client, random, .. }| {
            let (_, to) = two_keys(random);
            KEYS.iter().for_each(|from| pass(client, from, to));
        },
        |client| {
            let counts = transaction(client, &KEYS.map(|key| [count, key]));
            let places: i64 = counts.items().iter().map(Reply::integer).sum();
            assert_eq!(places, 1, "{counts}");
            // A single command takes another route through dispatch than a transaction does.
            assert_eq!(client.call(&[&["EXISTS"], &KEYS[..]].concat()).integer(), 1);
            counts
        },
    );
}

#[test]
fn a_renamed_key_is_always_in_one_place() {
    let server = start(&[]);
    server.client().call(&["SET", KEYS[0], "token"]);
    assert_always_in_one_place(&server, "EXISTS", |client, from, to| {
        let reply = client.call(&["RENAME", from, to]);
        let missing = Reply::Error("ERR no such key".into());
        assert!(reply == Reply::ok() || reply == missing, "{reply}");
    });
}

#[test]
fn an_element_moved_by_lmove_is_always_in_one_place() {
    let server = start(&[]);
    server.client().call(&["RPUSH", KEYS[0], "token"]);
    assert_always_in_one_place(&server, "LLEN", |client, from, to| {
        let reply = client.call(&["LMOVE", from, to, "LEFT", "RIGHT"]);
        assert!(reply == Reply::bulk("token") || reply == Reply::Nil, "{reply}");
    });
}

#[test]
fn a_member_moved_by_smove_is_always_in_one_place() {
    let server = start(&[]);
    server.client().call(&["SADD", KEYS[0], "token"]);
    assert_always_in_one_place(&server, "SCARD", |client, from, to| {
        let moved = client.call(&["SMOVE", from, to, "token"]).integer();
        assert!(moved == 0 || moved == 1, "{moved}");
    });
}
