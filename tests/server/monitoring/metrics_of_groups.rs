//! The series of consumer groups.

use std::collections::BTreeSet;
use std::time::SystemTime;

use slotwise_testing::{Client, Reply, cmd};

use super::admin::Watched;

fn labels(db: u16, stream: &str, group: &str) -> String {
    format!(r#"db="{db}",stream="{stream}",group="{group}""#)
}

fn create(client: &mut Client, stream: impl AsRef<[u8]>, group: impl AsRef<[u8]>) {
    let command: [&[u8]; _] =
        [b"XGROUP", b"CREATE", stream.as_ref(), group.as_ref(), b"0", b"MKSTREAM"];
    assert_eq!(client.call(&command), Reply::ok());
}

/// Waits until exactly these groups have series, and `omitted` others exist.
#[track_caller]
fn expect_groups(watched: &Watched, groups: &[(u16, &str, &str)], omitted: usize) {
    let wanted: BTreeSet<_> = groups.iter().map(|&(db, key, name)| labels(db, key, name)).collect();
    watched.scrape_until(&format!("the groups are {wanted:?}"), |scrape| {
        scrape.family("stream_group_pending").into_keys().eq(wanted.iter().map(String::as_str))
            && scrape.0["stream_groups"] == (wanted.len() + omitted) as f64
            && scrape.0["stream_groups_omitted"] == omitted as f64
    });
}

#[test]
fn a_group_has_its_pending_entries_lag_and_age() {
    let watched = Watched::start(&[]);
    let client = &mut watched.server.client();
    let series = |name| format!("stream_group_{name}{{{}}}", labels(0, "jobs", "workers"));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let ids = [5, 4, 3, 2, 1].map(|hours| format!("{}-0", now - hours * 3_600_000));
    create(client, "jobs", "workers");
    ids.iter().for_each(|id| _ = client.call(&["XADD", "jobs", id, "f", "v"]));
    client.call(cmd!["XREADGROUP", "GROUP", "workers", "one", "COUNT", 3, "STREAMS", "jobs", ">"]);
    client.call(&["XACK", "jobs", "workers", &ids[0]]);
    // Handing an entry on does not make it younger.
    client.call(&["XAUTOCLAIM", "jobs", "workers", "two", "0", "0"]);
    let scrape =
        watched.expect(&[(&series("pending"), 2), (&series("lag"), 2), (&series("consumers"), 2)]);
    let hours = scrape.0[&series("oldest_pending_age_seconds")] / 3600.0;
    assert!((4.0..4.1).contains(&hours), "{hours}");

    // A gap ahead of the group makes its lag unknown.
    client.call(&["XDEL", "jobs", &ids[3]]);
    client.call(&["XACK", "jobs", "workers", &ids[1], &ids[2]]);
    let scrape =
        watched.expect(&[(&series("pending"), 0), (&series("oldest_pending_age_seconds"), 0)]);
    assert!(scrape.family("stream_group_lag").is_empty());
}

#[test]
fn series_follow_their_streams_wherever_those_go() {
    let mut watched = Watched::start(&[]);
    let client = &mut watched.server.client();
    create(client, "a", "g");
    let Reply::Bulk(payload) = client.call(&["DUMP", "a"]) else { panic!("no payload") };
    let restore: [&[u8]; _] = [b"RESTORE", b"a", b"0", &payload, b"REPLACE"];
    type Groups = &'static [(u16, &'static str, &'static str)];
    let cases: &[(&[&str], Groups)] = &[
        (&["XGROUP CREATE a h 0"], &[(0, "a", "g"), (0, "a", "h")]),
        (&["XGROUP CREATE a h 0", "XGROUP DESTROY a g"], &[(0, "a", "h")]),
        (&["XGROUP DESTROY a g", "SET a text"], &[]),
        (&["RENAME a b"], &[(0, "b", "g")]),
        (&["SET b text", "COPY a b REPLACE"], &[(0, "a", "g"), (0, "b", "g")]),
        (&["XADD b * f v", "RENAME b a"], &[]),
        (&["MOVE a 2"], &[(2, "a", "g")]),
        (&["SWAPDB 0 5"], &[(5, "a", "g")]),
        (&["DEL a"], &[]),
        (&["SET a text"], &[]),
        (&["PEXPIRE a 1"], &[]),
        (&["FLUSHDB"], &[]),
    ];
    for (commands, groups) in cases {
        client.pipeline(&[&[&b"FLUSHALL"[..]][..], &[b"SET", b"a", b"text"], &restore]);
        expect_groups(&watched, &[(0, "a", "g")], 0);
        for command in *commands {
            let reply = client.call(&command.split(' ').collect::<Vec<_>>());
            assert!(!matches!(reply, Reply::Error(_)), "{command}: {reply}");
        }
        expect_groups(&watched, groups, 0);
    }

    client.pipeline(&[&restore[..], &[b"SAVE"]]);
    watched.restart();
    expect_groups(&watched, &[(0, "a", "g")], 0);
}

#[test]
fn any_names_give_distinct_series() {
    let watched = Watched::start(&[]);
    let client = &mut watched.server.client();
    let (longest, too_long) = ("x".repeat(512), "x".repeat(513));
    let names: [(&[u8], &str); _] = [
        (b"", ""),
        (b"\xff", "%FF"),
        (b"\xfe", "%FE"),
        (b"%FF", "%25FF"),
        (b"a\nb\0", "a%0Ab%00"),
        (b"\"} 1", r#"\"} 1"#),
        (b"\\", "%5C"),
        (b"\\\\", "%5C%5C"),
        ("{büro}:注文".as_bytes(), "{büro}:注文"),
        (longest.as_bytes(), &longest),
    ];
    names.iter().for_each(|(name, _)| create(client, name, name));
    create(client, &too_long, "g");
    create(client, "s", &too_long);
    expect_groups(&watched, &names.map(|(_, label)| (0, label, label)), 2);
}

#[test]
fn past_the_cap_the_groups_that_are_furthest_behind_are_kept() {
    let watched = Watched::start(&["--metrics-max-stream-groups", "4"]);
    let client = &mut watched.server.client();
    // Enough for steps that end within a stream, between streams, and in either database.
    for db in [0, 9] {
        client.call(cmd!["SELECT", db]);
        let script = "for i = 1, 600 do
            redis.call('XGROUP', 'CREATE', 'wide', 'g' .. i, '$', 'MKSTREAM')
            redis.call('XGROUP', 'CREATE', 's' .. i, 'g', '$', 'MKSTREAM')
        end";
        client.call(&["EVAL", script, "0"]);
    }
    for stream in ["s599", "s77", "s300"] {
        client.call(&["XADD", stream, "*", "f", "v"]);
    }
    client.call(&["XREADGROUP", "GROUP", "g", "c", "STREAMS", "s599", "s77", ">", ">"]);
    let (pending, lagging) = ([(9, "s599", "g"), (9, "s77", "g")], (9, "s300", "g"));
    expect_groups(&watched, &[pending[0], pending[1], lagging, (0, "s1", "g")], 2396);

    client.call(&["CONFIG", "SET", "metrics-max-stream-groups", "2"]);
    expect_groups(&watched, &pending, 2398);
    client.call(&["CONFIG", "SET", "metrics-max-stream-groups", "0"]);
    assert!(!watched.get("/metrics").1.contains("slotwise_stream_group"));
}
