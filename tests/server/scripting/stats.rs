//! SCRIPT STATS.

use std::collections::BTreeMap;

use slotwise_testing::{Client, Reply, wait_until};

use crate::helpers::concurrency::concurrently;
use crate::{KEYS, start};

const PROVEN: &str = "return redis.call('INCR', KEYS[1])";
const UNPROVEN: &str = "local name = ARGV[1]\nreturn redis.call('INCR', name)";
const LIBRARY: &str = "#!lua name=shop
redis.register_function('sell', function(keys) return redis.call('DECR', keys[1]) end)
redis.register_function('refuse', function() return redis.error_reply('ERR no') end)";

type Row = BTreeMap<String, Reply>;

fn listing(client: &mut Client, options: &[&str]) -> Vec<Row> {
    let row = |reply: &Reply| {
        let (pairs, _) = reply.items().as_chunks();
        pairs.iter().map(|[name, value]| (name.text().to_owned(), value.clone())).collect()
    };
    client.call(&[&["SCRIPT", "STATS"], options].concat()).items().iter().map(row).collect()
}

fn row(client: &mut Client, field: &str, text: &str) -> Row {
    listing(client, &[]).into_iter().find(|row| row[field].text() == text).expect(text)
}

fn figures<const N: usize>(row: &Row, names: [&str; N]) -> [i64; N] {
    names.map(|name| row[name].integer())
}

#[test]
fn the_calls_of_all_threads_count_until_a_reset() {
    let server = start(&[]);
    let admin = &mut server.client();
    admin.call(&["FUNCTION", "LOAD", LIBRARY]);
    concurrently(&server, 4, |_, client| {
        for key in KEYS.repeat(5) {
            client.call(&["EVAL", PROVEN, "1", key]);
            client.call(&["EVAL", UNPROVEN, "0", key]);
            client.call(&["FCALL", "SELL", "1", key]);
        }
        client.call(&["EVAL", PROVEN, "0"]);
        client.call(&["FCALL", "refuse", "0"]);
    });
    let counts = ["calls", "failed_calls", "proven"];
    assert_eq!(figures(&row(admin, "source", PROVEN), counts), [164, 4, 1]);
    assert_eq!(figures(&row(admin, "name", "refuse"), counts), [4, 4, 1]);
    let function = row(admin, "name", "sell");
    assert_eq!(figures(&function, counts), [160, 0, 1]);
    assert_eq!([function["type"].text(), function["source"].text()], ["function", "shop"]);
    let script = row(admin, "source", UNPROVEN);
    assert_eq!(figures(&script, counts), [160, 0, 0]);
    assert_eq!(script["name"], admin.call(&["SCRIPT", "LOAD", UNPROVEN]));
    assert_eq!(script["line"].integer(), 2);
    assert!(script["reason"].text().contains("'INCR'"));

    let times: Vec<_> = listing(admin, &[]).iter().map(|row| row["usec"].integer()).collect();
    assert!(times.len() == 4 && times.is_sorted_by(|a, b| a >= b), "{times:?}");
    assert_eq!(listing(admin, &["COUNT", "2"]), listing(admin, &[])[..2]);

    admin.call(&["CONFIG", "RESETSTAT"]);
    for row in listing(admin, &[]) {
        assert_eq!(figures(&row, ["calls", "failed_calls", "usec", "max_usec"]), [0; 4]);
    }
    admin.call(&["SCRIPT", "FLUSH"]);
    assert_eq!(listing(admin, &[]).len(), 2);
}

#[test]
fn the_listing_answers_while_a_script_is_busy_and_then_has_its_time() {
    let server = start(&["--busy-reply-threshold", "20"]);
    let (admin, client) = (&mut server.client(), &mut server.client());
    let endless = "while KEYS[1] do end";
    admin.call(&["EVAL", endless, "0"]);
    client.send(&["EVAL", endless, "1", "a"]);
    wait_until("the server is busy", || admin.call(&["PING"]).to_string().contains("BUSY"));
    assert_eq!(row(admin, "source", endless)["calls"].integer(), 1);
    admin.call(&["SCRIPT", "KILL"]);
    client.read();
    let row = row(admin, "source", endless);
    assert_eq!(figures(&row, ["calls", "failed_calls"]), [2, 1]);
    let [total, longest] = figures(&row, ["usec", "max_usec"]);
    assert!(total >= longest && longest >= 10_000, "{row:?}");
}

#[test]
fn the_listing_is_for_administrators_and_refuses_other_options() {
    let server = start(&[]);
    let client = &mut server.client();
    for options in [&["COUNT"][..], &["COUNT", "-1"], &["COUNT", "x"], &["LIMIT", "1"]] {
        let reply = client.call(&[&["SCRIPT", "STATS"], options].concat());
        assert!(reply.to_string().contains("ERR"), "{options:?} got {reply}");
    }
    client.call(&["ACL", "SETUSER", "default", "-@all", "+@scripting"]);
    assert!(client.call(&["SCRIPT", "STATS"]).to_string().contains("NOPERM"));
}
