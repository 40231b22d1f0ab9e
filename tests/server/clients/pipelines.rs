//! A pipeline takes effect in the order sent, and may be of any length.

use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;

use slotwise_testing::{Reply, cmd, encode, wait_until};

use super::transports::backends;
use crate::helpers::concurrency::race;
use crate::{KEYS, start};

fn counter(reply: &Reply) -> u64 {
    match reply {
        Reply::Nil => 0,
        _ => reply.text().parse().unwrap(),
    }
}

/// Every pipeline increments the keys from first to last, so no key is ever ahead of an earlier one.
#[test]
fn a_later_write_is_never_seen_without_an_earlier_one() {
    let increments = KEYS.map(|key| ["INCR", key]);
    let increments = increments.each_ref().map(|command| &command[..]);
    let reads = KEYS.map(|key| ["GET", key]);
    let mut reads_from_last = reads.each_ref().map(|command| &command[..]);
    reads_from_last.reverse();
    let read_at_once = [&["MGET"], &KEYS[..]].concat();

    race(
        &start(&[]),
        |turn| drop(turn.client.pipeline(&increments)),
        |client| {
            let mut at_once = client.call(&read_at_once).items().to_vec();
            at_once.reverse();
            let pipelined = client.pipeline(&reads_from_last);
            let one_by_one = reads_from_last.map(|read| client.call(read)).to_vec();
            for last_to_first in [&at_once, &pipelined, &one_by_one] {
                assert!(last_to_first.is_sorted_by_key(counter), "{last_to_first:?}");
            }
            at_once
        },
    );
}

#[test]
fn a_million_commands_written_before_any_read_complete() {
    const ROUNDS: i64 = 1_000_000 / KEYS.len() as i64;
    let server = start(&[]);
    let mut client = server.client();
    let mut round = Vec::new();
    for key in KEYS {
        encode(cmd!["INCR", key], &mut round);
    }
    client.write(&round.repeat(ROUNDS as usize)).unwrap();

    for count in 1..=ROUNDS {
        for _ in KEYS {
            assert_eq!(client.read(), Reply::Integer(count));
        }
    }
    assert_eq!(client.call(&["PING"]), Reply::status("PONG"));
}

/// The wait is measured in bytes of the pipeline, of which a tick takes well under a megabyte.
fn assert_others_get_their_turn(key_len: usize) {
    const LONG_WAIT: usize = 10_000_000;
    let (key, mut increment) = ("n".repeat(key_len), Vec::new());
    encode(&["INCR", &key], &mut increment);
    for backend in backends() {
        let server = start(&["--shards", "1", "--io-backend", backend]);
        let mut client = server.client();
        let mut progress = || counter(&client.call(&["GET", &key])) as usize * increment.len();
        let flood = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
        let (mut requests, mut replies) = (flood.try_clone().unwrap(), flood.try_clone().unwrap());
        let increments = increment.repeat(LONG_WAIT / increment.len());
        thread::spawn(move || while requests.write_all(&increments).is_ok() {});
        thread::spawn(move || io::copy(&mut replies, &mut io::sink()));

        wait_until("the pipeline is in full flow", || progress() > 2 * LONG_WAIT);
        let marks = [(); 6].map(|()| progress());
        flood.shutdown(Shutdown::Both).unwrap();
        // This thread may itself be held up now and then.
        let long_waits = marks.windows(2).filter(|pair| pair[1] - pair[0] > LONG_WAIT).count();
        assert!(long_waits < 3, "{backend}: {marks:?}");
    }
}

#[test]
fn an_endless_pipeline_leaves_other_clients_their_turn() {
    assert_others_get_their_turn(200);
}

/// Each tick then uses up all that was read.
#[test]
fn an_endless_pipeline_of_long_commands_leaves_other_clients_their_turn() {
    assert_others_get_their_turn(3000);
}
