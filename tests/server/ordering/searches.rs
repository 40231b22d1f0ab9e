//! A long search of a vector set pauses, so that its thread serves other shards.

use std::time::Duration;

use slotwise_testing::Reply;

use super::{LOG, NO_LOG, on_every_thread, run, send_all, start, tag, wait_for_threads, words};

const SHARDS: usize = 4;

#[test]
fn a_long_search_holds_up_only_its_own_shard() {
    const LEN: usize = 5000;
    for (log, method) in [(NO_LOG, "TRUTH"), (LOG, "NOTHREAD")] {
        let server = start(SHARDS, &[log]);
        let (mut clients, mut searcher) = (on_every_thread(&server, SHARDS), server.client());
        let key = format!("{}vectors", tag(0));
        let lines = Vec::from_iter((0..LEN).map(|n| {
            format!(r#"VADD {key} VALUES 2 {} {} {n} M 4 EF 4 SETATTR {{"a":0}}"#, n % 71, n / 71)
        }));
        send_all(&mut searcher, &Vec::from_iter(lines.iter().map(|line| words(line))));
        (0..LEN).for_each(|_| assert_eq!(searcher.read(), Reply::Integer(1)));

        // No element passes, so this reads a field 250 million times. It ends with the server.
        let filter = vec![".a"; 50_000].join("+");
        let options = format!("{method} FILTER-EF {LEN} FILTER {filter}");
        searcher.send(&words(&format!("VSIM {key} ELE 0 {options}")));
        for _ in 0..3 {
            wait_for_threads(&mut clients);
        }
        for shard in 1..SHARDS {
            let write = format!("SET {}k v", tag(shard));
            clients.iter_mut().for_each(|client| client.send(&words(&write)));
            clients.iter_mut().for_each(|client| assert_eq!(client.read(), Reply::ok()));
        }
        assert_eq!(run(&mut clients[0], &format!("GET {}k", tag(1))).text(), "v");
        assert!(searcher.is_silent_for(Duration::from_millis(1)), "the search has ended");
    }
}
