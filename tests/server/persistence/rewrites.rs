//! Whatever value commands can reach, a rewritten log of either kind rebuilds it.

use fastrand::Rng;
use slotwise_testing::{Client, Reply};

use super::append_only::{LOGGING, wait_for_rewrite};
use crate::start;

/// In these commands `K` is the key, `?` a digit, `~` a string, `&` a number, `^` a time to come and
/// `@` a stream ID. The IDs are in the future too, so that no idempotent ID expires.
struct Type {
    /// How many keys get random writes.
    keys: usize,
    writes: &'static [&'static str],
    /// A read that starts with `sorted` may come in any order.
    reads: &'static [&'static str],
}

const TYPES: &[Type] = &[
    Type {
        keys: 20,
        writes: &["SET K ~", "APPEND K ~", "SETRANGE K ??? ~", "INCRBYFLOAT K &", "PFADD K ~"],
        reads: &["GET K"],
    },
    Type {
        keys: 20,
        writes: &["RPUSH K ~ ~ ~", "LPUSH K ~", "LSET K ? ~", "LREM K 0 ?", "LPOP K"],
        reads: &["LRANGE K 0 -1"],
    },
    Type {
        keys: 20,
        writes: &["SADD K ?? -??? ?", "SADD K ~ ~", "SREM K ? ??", "SPOP K"],
        reads: &["sorted SMEMBERS K"],
    },
    Type {
        keys: 20,
        writes: &["ZADD K & ~ & ~", "ZINCRBY K & ?", "GEOADD K ??.? -?.?? ~", "ZPOPMIN K"],
        reads: &["ZRANGE K 0 -1 WITHSCORES"],
    },
    Type {
        keys: 30,
        writes: &[
            "HSET K ? ~ ~ ~",
            "HSETEX K PXAT ^ FIELDS 2 ? ~ ? ~",
            "HPEXPIREAT K 70368744177663 FIELDS 1 ?",
            "HPERSIST K FIELDS 1 ?",
            "HDEL K ?",
        ],
        reads: &[
            "sorted HGETALL K",
            "HMGET K 0 1 2 3 4 5 6 7 8 9",
            "HPEXPIRETIME K FIELDS 10 0 1 2 3 4 5 6 7 8 9",
        ],
    },
    Type {
        keys: 30,
        writes: &[
            "ARSET K 1?? ~ ~",
            "ARSET K 18446744073709551614 ~",
            "ARINSERT K ~ ~",
            "ARRING K 1? ~ ~ ~",
            "ARSEEK K ?",
            "ARSEEK K 18446744073709551615",
            "ARDELRANGE K ? 1??",
        ],
        reads: &["ARSCAN K 0 18446744073709551614", "ARNEXT K"],
    },
    Type {
        keys: 400,
        writes: &[
            "XADD K @ ~ ~",
            "XADD K @ a ~ b ~",
            "XADD K IDMP p? ? * a ~",
            "XIDMPRECORD K p ? @",
            "XCFGSET K IDMP-DURATION 1??? IDMP-MAXSIZE ?",
            "XSETID K @",
            "XSETID K @ ENTRIESADDED ? MAXDELETEDID @",
            "XSETID K @ ENTRIESADDED 9223372036854775807",
            "XTRIM K MAXLEN 0",
            "XTRIM K MAXLEN 1 ACKED",
            "XDEL K @ @",
            "XGROUP CREATE K g 0 MKSTREAM",
            "XGROUP CREATE K h @ ENTRIESREAD 99",
            "XGROUP SETID K g @ ENTRIESREAD ?",
            "XGROUP CREATECONSUMER K g ~",
            "XREADGROUP GROUP g c? STREAMS K >",
            "XREADGROUP GROUP h c COUNT 2 STREAMS K >",
            "XCLAIM K g c? 0 @ @ @ TIME 1?? RETRYCOUNT ? FORCE",
            "XNACK K g FATAL IDS 2 @ @ FORCE",
            "XACK K g @ @",
        ],
        reads: &["XINFO STREAM K FULL COUNT 0"],
    },
    #[cfg(feature = "json")]
    Type {
        keys: 20,
        writes: &[
            r#"JSON.SET K $ {"a":[],"n":&,"s":"é\n"}"#,
            "JSON.SET K $.m? &",
            "JSON.ARRAPPEND K $.a & null [&,-0.0]",
            "JSON.NUMINCRBY K $..* &",
            "JSON.DEL K $.m?",
        ],
        reads: &["JSON.GET K", "JSON.TYPE K $..*"],
    },
    #[cfg(feature = "probabilistic")]
    Type {
        keys: 60,
        writes: &[
            "BF.INSERT K CAPACITY 1? ITEMS ~ ~ ~",
            "CF.INSERT K CAPACITY 1? ITEMS ? ~ ~",
            "CF.DEL K ?",
            "CMS.INITBYDIM K 1? 3",
            "CMS.INCRBY K ~ 1??",
            "TOPK.RESERVE K 3 4 2 0.9",
            "TOPK.ADD K ? ~ ~",
            "TDIGEST.CREATE K COMPRESSION 1?",
            "TDIGEST.ADD K & & ? ??",
        ],
        reads: &["DUMP K"],
    },
    #[cfg(feature = "timeseries")]
    Type {
        keys: 30,
        writes: &[
            "TS.ADD K 1??? & CHUNK_SIZE 48 ON_DUPLICATE SUM",
            "TS.MADD K 1??? & K 2??? nan",
            "TS.ALTER K RETENTION 1??? LABELS l? v?",
            "TS.DEL K 10?? 11??",
            "TS.CREATE K:rule",
            "TS.CREATERULE K K:rule AGGREGATION avg 1??",
        ],
        reads: &["TS.RANGE K - +", "TS.RANGE K:rule - + LATEST", "TS.INFO K", "TS.INFO K:rule"],
    },
    #[cfg(feature = "vectorset")]
    Type {
        keys: 20,
        writes: &["VADD K VALUES 3 ? ?? -? e? M 4", "VSETATTR K e? ~", "VREM K e?"],
        reads: &["DUMP K"],
    },
];

/// The fields of XINFO STREAM and TS.INFO that describe the layout in memory.
const LAYOUT: &[&str] = &["radix-tree-keys", "radix-tree-nodes", "memoryUsage", "chunkCount"];
/// The fields of XINFO STREAM that no command sets. Only a snapshot keeps them.
const STATISTICS: &[&str] = &["seen-time", "active-time", "iids-added", "iids-duplicates"];

fn fill_in(template: &str, key: &str, rng: &mut Rng) -> Vec<String> {
    let argument = |word: &str| match word {
        "~" => {
            let len = rng.usize(..400) >> rng.u8(..9);
            (0..len).map(|_| rng.char('\0'..'ÿ')).collect()
        }
        "^" => rng.u64(1 << 43..1 << 45).to_string(),
        "@" => format!("9000000000000-{}", rng.u8(..8)),
        _ if word == "K" || word.starts_with("K:") => word.replacen('K', key, 1),
        _ => {
            let letter = |letter| match letter {
                '?' => rng.digit(10).into(),
                '&' => rng.choice(["0", "7", "-0.1", "1e300", "5e-324", "inf"]).unwrap().into(),
                _ => String::from(letter),
            };
            word.chars().map(letter).collect()
        }
    };
    template.split(' ').map(argument).collect()
}

fn without(fields: &[&str], reply: &Reply) -> Reply {
    let Reply::Array(items) = reply else {
        return reply.clone();
    };
    let is_left_out = |at: usize| {
        at > 0
            && fields
                .iter()
                .any(|name| [Reply::bulk(name), Reply::status(name)].contains(&items[at - 1]))
    };
    Reply::Array(
        (0..items.len())
            .filter(|&at| !is_left_out(at))
            .map(|at| without(fields, &items[at]))
            .collect(),
    )
}

fn keys() -> impl Iterator<Item = (&'static Type, String)> {
    let of_type = |(index, kind): (usize, &'static Type)| {
        (0..kind.keys).map(move |number| (kind, format!("{index}:{number}")))
    };
    TYPES.iter().enumerate().flat_map(of_type)
}

fn contents(client: &mut Client) -> Vec<(Vec<String>, Reply)> {
    let mut found = Vec::new();
    for (kind, key) in keys() {
        for read in ["TYPE K", "PEXPIRETIME K"].iter().chain(kind.reads) {
            let command = fill_in(read.trim_start_matches("sorted "), &key, &mut Rng::with_seed(0));
            let mut reply = client.call(&command);
            if let Reply::Array(items) = &mut reply
                && read.starts_with("sorted")
            {
                items.sort_by_cached_key(Reply::to_string);
            }
            found.push((command, reply));
        }
    }
    found
}

/// Checks the values that `write` leaves against those of a restart from each kind of rewrite.
fn assert_rewrites_rebuild(write: impl Fn(&mut Client)) {
    for (preamble, lost) in [("yes", LAYOUT), ("no", &[LAYOUT, STATISTICS].concat())] {
        let mut server = start(&[LOGGING, &["--aof-use-rdb-preamble", preamble]].concat());
        let client = &mut server.client();
        write(client);
        let before = contents(client);
        client.call(&["BGREWRITEAOF"]);
        wait_for_rewrite(client);
        server.kill();
        server.restart(&[LOGGING, &["--shards", "3"]].concat()).unwrap();
        for ((read, before), (_, after)) in before.iter().zip(contents(&mut server.client())) {
            let (before, after) = (without(lost, before), without(lost, &after));
            assert!(after == before, "{read:?}, preamble {preamble}:\n{before}\n{after}");
        }
    }
}

#[test]
fn random_values_of_every_type() {
    assert_rewrites_rebuild(|client| {
        let rng = &mut Rng::with_seed(1);
        let mut untried: Vec<_> = TYPES.iter().flat_map(|kind| kind.writes).collect();
        for (kind, key) in keys() {
            let count = 1 << rng.u8(1..8);
            let mut writes: Vec<_> =
                (0..count).map(|_| *rng.choice(kind.writes).unwrap()).collect();
            writes.extend(rng.bool().then_some("PEXPIREAT K ^"));
            let commands: Vec<_> = writes.iter().map(|write| fill_in(write, &key, rng)).collect();
            let replies = client.pipeline(&commands.iter().map(Vec::as_slice).collect::<Vec<_>>());
            for (write, reply) in writes.iter().zip(replies) {
                untried.retain(|&other| other != write || matches!(reply, Reply::Error(_)));
            }
        }
        assert!(untried.is_empty(), "these never worked: {untried:?}");
    });
}

#[test]
fn a_stream_whose_pending_entries_lie_beyond_its_last_id() {
    let (_, key) = keys().find(|(kind, _)| kind.reads[0].starts_with("XINFO")).unwrap();
    assert_rewrites_rebuild(|client| {
        for write in [
            "XADD K 5-0 a b",
            "XADD K 6-0 a b",
            "XGROUP CREATE K g 0",
            "XREADGROUP GROUP g c STREAMS K >",
            "XTRIM K MAXLEN 0",
            "XSETID K 1-0",
            "XADD K 2-0 a b",
        ] {
            let reply = client.call(&fill_in(write, &key, &mut Rng::with_seed(0)));
            assert!(!matches!(reply, Reply::Error(_)), "{write}: {reply}");
        }
    });
}
