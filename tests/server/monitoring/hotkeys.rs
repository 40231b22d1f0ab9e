//! HOTKEYS over many shards. tests/interop/test_hotkeys.py compares its figures with Redis's.

use slotwise_testing::{Client, Reply};

use crate::helpers::concurrency::concurrently;
use crate::{KEYS, start};

/// The bytes of a GET of a missing key with a name of one letter, with the reply.
const GET_BYTES: i64 = 25;

fn run(client: &mut Client, line: &str) -> Reply {
    client.call(&line.split(' ').collect::<Vec<_>>())
}

fn field<'a>(report: &'a Reply, name: &str) -> &'a Reply {
    let (pairs, _) = report.items().as_chunks();
    &pairs.iter().find(|[field, _]| field.text() == name).expect(name)[1]
}

fn ranking<'a>(report: &'a Reply, name: &str) -> Vec<(&'a str, i64)> {
    let (pairs, _) = field(report, name).items().as_chunks();
    pairs.iter().map(|[key, figure]| (key.text(), figure.integer())).collect()
}

fn whole_report(client: &mut Client) -> Reply {
    run(client, "HOTKEYS GET").items()[0].clone()
}

fn report_on_shard_of(client: &mut Client, key: &str) -> Reply {
    let shard = client.call(&["HOTKEYS", "KEYSHARD", key]).integer();
    run(client, &format!("HOTKEYS SHARD {shard}"))
}

#[test]
fn a_key_s_shard_is_the_one_that_stores_it() {
    let server = start(&["--shards", "16"]);
    let client = &mut server.client();
    for key in ["a", "board", "{a}:tagged", ""] {
        let shard = client.call(&["HOTKEYS", "KEYSHARD", key]).integer();
        client.call(&["SET", key, "1"]);
        assert!(client.info(&format!("shard_{shard}")).unwrap().starts_with("keys=1,"), "{key}");
        client.call(&["DEL", key]);
    }
    assert_eq!(run(client, "HOTKEYS SHARD 15"), run(client, "GET missing"));
    for shard in ["16", "-1", "one"] {
        let reply = client.call(&["HOTKEYS", "SHARD", shard]).to_string();
        assert!(reply.contains("ERR Invalid or out of range shard"), "{reply}");
    }
}

#[test]
fn every_use_counts_once_on_its_key_s_shard_and_nothing_stops_the_server() {
    const CLIENTS: usize = 4;
    let server = start(&["--shards", "16"]);
    let admin = &mut server.client();
    let stops = admin.info("dispatch_global_stops");
    run(admin, "HOTKEYS START METRICS 2 CPU NET COUNT 3");
    concurrently(&server, CLIENTS, |_, client| {
        for (rank, key) in KEYS.iter().enumerate() {
            client.pipeline(&vec![&["GET", key][..]; 10 * (rank + 1)]);
            whole_report(client);
        }
    });
    run(admin, "HOTKEYS STOP");
    let bytes = |rank: usize| (CLIENTS * 10 * (rank + 1)) as i64 * GET_BYTES;
    let report = whole_report(admin);
    assert_eq!(ranking(&report, "by-net-bytes"), [7, 6, 5].map(|rank| (KEYS[rank], bytes(rank))));
    assert_eq!(field(&report, "total-net-bytes").integer(), (0..KEYS.len()).map(bytes).sum());
    assert_eq!(ranking(&report, "by-cpu-time-us").len(), 3);

    // A shard's own list has keys that are too cool for the server's.
    for (rank, key) in KEYS.into_iter().enumerate() {
        let report = report_on_shard_of(admin, key);
        let listed = ranking(&report, "by-net-bytes");
        assert!(listed.contains(&(key, bytes(rank))), "{report}");
        let total = field(&report, "net-bytes-all-commands").integer();
        assert_eq!(total, listed.iter().map(|(_, bytes)| bytes).sum());
    }
    run(admin, "HOTKEYS RESET");
    assert_eq!(admin.info("dispatch_global_stops"), stops);
}

#[test]
fn a_pipeline_and_a_transaction_are_tracked_from_start_to_stop() {
    let server = start(&[]);
    let client = &mut server.client();
    let lines = ["GET a", "HOTKEYS START METRICS 1 NET", "GET b", "GET c", "HOTKEYS STOP", "GET d"];
    for lines in [&lines[..], &[&["MULTI"], &lines[..], &["EXEC"]].concat()] {
        let commands: Vec<Vec<_>> = lines.iter().map(|line| line.split(' ').collect()).collect();
        client.pipeline(&commands.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let expected = [("b", GET_BYTES), ("c", GET_BYTES)];
        assert_eq!(ranking(&whole_report(client), "by-net-bytes"), expected);
        run(client, "HOTKEYS RESET");
    }
}

#[test]
fn a_blocked_command_counts_when_it_is_served() {
    let server = start(&[]);
    let (admin, waiter) = (&mut server.client(), &mut server.client());
    run(admin, "HOTKEYS START METRICS 1 NET");
    waiter.send(&["BLPOP", "q", "0"]);
    admin.wait_for_blocked(1);
    assert_eq!(ranking(&whole_report(admin), "by-net-bytes"), []);
    run(admin, "LPUSH q x");
    waiter.read();
    let (requests, replies) = (2 * 29, ":1\r\n*2\r\n$1\r\nq\r\n$1\r\nx\r\n".len() as i64);
    assert_eq!(ranking(&whole_report(admin), "by-net-bytes"), [("q", requests + replies)]);
}

#[test]
fn a_shard_s_report_has_the_keys_that_scripts_do_not_declare() {
    let server = start(&[]);
    let client = &mut server.client();
    run(client, "HOTKEYS START METRICS 1 CPU");
    client.call(&["EVAL", "for _ = 1, 100 do redis.call('INCR', ARGV[1]) end", "1", "a", "b"]);
    let names = |report: &Reply, name| -> String {
        ranking(report, name).iter().map(|&(key, _)| key).collect()
    };
    assert_eq!(names(&whole_report(client), "by-cpu-time-us"), "a");
    assert_eq!(names(&report_on_shard_of(client, "b"), "by-cpu-time-in-scripts-us"), "b");
    assert_eq!(names(&report_on_shard_of(client, "a"), "by-cpu-time-in-scripts-us"), "");
}

#[test]
fn a_sample_ranks_some_uses_and_totals_all() {
    const USES: i64 = 2000;
    let server = start(&[]);
    let client = &mut server.client();
    run(client, "HOTKEYS START METRICS 1 NET SAMPLE 4");
    client.pipeline(&vec![&["GET", "a"][..]; USES as usize]);
    let report = whole_report(client);
    assert_eq!(field(&report, "net-bytes-all-commands-all-slots").integer(), USES * GET_BYTES);
    let sampled = field(&report, "total-net-bytes").integer();
    assert_eq!(ranking(&report, "by-net-bytes"), [("a", sampled)]);
    // Ten standard deviations.
    assert!((sampled / GET_BYTES - USES / 4).abs() < 200, "{report}");
}
