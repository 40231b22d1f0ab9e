//! What the server says of its memory, what it really takes, and what it knows of each key's use.

use slotwise_testing::{Client, Reply, Server, cmd, encode, wait_until};

use crate::start;

const MB: usize = 1 << 20;

pub(crate) fn number(client: &mut Client, field: &str) -> usize {
    client.info(field).expect("INFO has the field").parse().unwrap()
}

/// What `maxmemory` is compared with.
pub(crate) fn data_size(client: &mut Client) -> usize {
    let info = client.call(&["INFO", "memory"]);
    let [used, buffers] = ["used_memory:", "mem_not_counted_for_evict:"].map(|field| {
        let value = info.text().lines().find_map(|line| line.strip_prefix(field));
        value.expect("INFO has the field").parse::<usize>().unwrap()
    });
    used - buffers
}

/// A server for each of the extreme numbers of shards.
pub(crate) fn servers(args: &[&str]) -> impl Iterator<Item = (Server, usize)> {
    [1, 16].into_iter().map(move |shards: usize| {
        (start(&[&["--shards", &shards.to_string()], args].concat()), shards)
    })
}

pub(crate) fn set_limit(client: &mut Client, bytes: usize) {
    assert_eq!(client.call(cmd!["CONFIG", "SET", "maxmemory", bytes]), Reply::ok());
}

pub(crate) fn fill(client: &mut Client, prefix: &str, count: usize, size: usize) {
    let value = "x".repeat(size);
    for first in (0..count).step_by(50) {
        let keys: Vec<_> =
            (first..count.min(first + 50)).map(|number| format!("{prefix}:{number}")).collect();
        let pairs = keys.iter().flat_map(|key| [key.as_str(), &value]);
        assert_eq!(
            client.call(&["MSET"].into_iter().chain(pairs).collect::<Vec<_>>()),
            Reply::ok()
        );
    }
}

#[test]
fn resident_memory_keeps_to_the_limit_through_ten_times_as_many_writes() {
    const LIMIT: usize = 32 * MB;
    let server = start(&["--maxmemory", "32mb", "--maxmemory-policy", "allkeys-lru"]);
    let client = &mut server.client();
    let empty = number(client, "used_memory_rss");
    for round in 0..40 {
        fill(client, &round.to_string(), LIMIT / 4 / 8000, 8000);
        let resident = number(client, "used_memory_rss");
        assert!(resident <= LIMIT * 13 / 10 + empty, "{resident} in round {round}, from {empty}");
    }
    assert!(client.call(&["DBSIZE"]).integer() as usize > LIMIT * 3 / 4 / 8192);
}

#[test]
fn resident_memory_falls_after_mass_deletion() {
    const KEYS: usize = 30_000;
    let server = start(&[]);
    let client = &mut server.client();
    let empty = number(client, "used_memory_rss");
    let delete_each: fn(&mut Client) = |client| {
        for first in (0..KEYS).step_by(500) {
            let keys = (first..first + 500).map(|number| format!("key:{number}"));
            client.call(&["DEL".to_owned()].into_iter().chain(keys).collect::<Vec<_>>());
        }
    };
    for delete in [delete_each, |client| _ = client.call(&["FLUSHALL"])] {
        fill(client, "key", KEYS, 4000);
        let full = number(client, "used_memory_rss");
        assert!(full > KEYS * 4000);
        delete(client);
        wait_until("memory is given back", || {
            number(client, "used_memory_rss") < empty + (full - empty) / 3
        });
        assert!(number(client, "used_memory_peak") > KEYS * 4000);
    }
}

#[test]
fn memory_usage_agrees_with_the_allocator_for_every_type() {
    let server = start(&[]);
    let client = &mut server.client();
    let value = "x".repeat(300);
    for pattern in [
        "APPEND k @",
        "RPUSH k @",
        "SADD k @",
        "HSET k # @",
        "ZADD k # @",
        "XADD k * f @",
        "ARSET k # @",
    ] {
        let before = number(client, "used_memory");
        let key = &pattern[..4];
        for index in 0..2000 {
            let word = |word: &str| match word {
                "k" => key.to_owned(),
                "#" => index.to_string(),
                "@" => format!("{value}{index}"),
                _ => word.to_owned(),
            };
            client.call(&pattern.split(' ').map(word).collect::<Vec<_>>());
        }
        let grown = (number(client, "used_memory") - before) as f64;
        for samples in ["0", "5"] {
            let usage = client.call(&["MEMORY", "USAGE", key, "SAMPLES", samples]).integer() as f64;
            assert!((0.75..1.25).contains(&(usage / grown)), "{pattern}: {usage} of {grown}");
        }
    }
    let stats = client.call(&["MEMORY", "STATS"]);
    let count = stats.items().chunks(2).find(|pair| pair[0].text() == "keys.count");
    assert_eq!(count.unwrap()[1].integer(), 7);
    let warns = |client: &mut Client| {
        client.call(&["MEMORY", "DOCTOR"]).text().contains("Over 90% of maxmemory")
    };
    assert!(!warns(client));
    let limit = number(client, "used_memory").to_string();
    client.call(&["CONFIG", "SET", "maxmemory", &limit]);
    assert!(warns(client));
    assert!(client.call(&["MEMORY", "MALLOC-STATS"]).text().contains("committed"));
}

#[test]
fn a_short_key_with_an_expiry_takes_under_60_bytes() {
    const KEYS: usize = 30_000;
    let server = start(&[]);
    let client = &mut server.client();
    let script = "for n = 1, tonumber(ARGV[1]) do
        redis.call('SET', 'key:' .. (10000000 + n), 'sixteen bytes ..', 'EX', 3600)
    end
    collectgarbage()";
    client.call(cmd!["EVAL", script, 0, 1]);
    let before = number(client, "used_memory");
    client.call(cmd!["EVAL", script, 0, KEYS]);
    assert_eq!(client.call(&["DBSIZE"]).integer() as usize, KEYS);
    let grown = number(client, "used_memory") - before;
    assert!((40..60).contains(&(grown / KEYS)), "{grown}");
}

#[test]
fn lua_counts_as_used_memory() {
    let server = start(&[]);
    let client = &mut server.client();
    let script = "local held = string.rep('x', 2^22) return tonumber(redis.call('INFO', 'memory'):match('used_memory:(%d+)'))";
    let before = number(client, "used_memory");
    assert!(client.call(&["EVAL", script, "0"]).integer() as usize > before + 4 * MB);
    assert!(number(client, "used_memory_lua") > 0);
}

#[test]
fn idle_time_ends_with_a_use_unless_the_client_asks_otherwise() {
    let server = start(&[]);
    let client = &mut server.client();
    client.call(&["SET", "model", "1"]);
    let Reply::Bulk(payload) = client.call(&["DUMP", "model"]) else {
        panic!("DUMP gives a string")
    };
    for (no_touch, command, is_use) in [
        ("OFF", "GET", true),
        ("OFF", "INCR", true),
        ("OFF", "EXISTS", false),
        ("OFF", "WATCH", false),
        ("ON", "GET", false),
        ("ON", "TOUCH", true),
    ] {
        client.call(&["CLIENT", "NO-TOUCH", no_touch]);
        client.call(&[&b"RESTORE"[..], b"a", b"0", &payload, b"REPLACE", b"IDLETIME", b"1000"]);
        client.call(&[command, "a"]);
        let idle = client.call(&["OBJECT", "IDLETIME", "a"]).integer();
        let least = if is_use { 0 } else { 1000 };
        assert!((least..least + 100).contains(&idle), "{command} with NO-TOUCH {no_touch}: {idle}");
    }
}

#[test]
fn the_buffers_of_pipelines_are_bounded_and_given_back() {
    const LIMIT: usize = 100 * MB;
    let value = "x".repeat(4096);
    for shards in ["1", "16"] {
        let server = start(&["--shards", shards, "--maxmemory", &LIMIT.to_string()]);
        let operator = &mut server.client();
        let mut clients: Vec<_> = (0..200).map(|_| server.client()).collect();
        let before = number(operator, "used_memory");
        for round in 0..4 {
            for (index, client) in clients.iter_mut().enumerate() {
                let mut pipeline = Vec::new();
                for key in (0..16).map(|number| ((round + index * 16 + number) % 1000).to_string())
                {
                    encode(&["SET", &key, &value], &mut pipeline);
                    encode(&["GET", &key], &mut pipeline);
                }
                client.write(&pipeline).unwrap();
            }
            clients.iter_mut().for_each(|client| (0..32).for_each(|_| _ = client.read()));
        }
        // The keys take 5 MB, the spare buffers up to a sixteenth of the limit, and statistics the rest.
        assert!(number(operator, "used_memory") < before + 8 * MB + LIMIT / 16, "{shards} shards");
        assert_eq!(operator.call(&["DBSIZE"]), Reply::Integer(1000));
        operator.call(&["FLUSHALL"]);
        // The operator's own thread is never idle.
        let bound = before + 2 * MB + (LIMIT / 16 / shards.parse::<usize>().unwrap()).min(4 * MB);
        wait_until("the buffers are freed", || number(operator, "used_memory") < bound);
    }
}
