//! After random writes of every kind, random queries give what a scan of the keys gives.

mod queries;
mod writes;

use std::collections::BTreeMap;

use fastrand::Rng;
use slotwise_testing::{Client, Reply, Server, wait_until};

use self::queries::Query;
use crate::binary;

type Command = Vec<Vec<u8>>;

const WORDS: &[&str] = &["red", "reed", "green", "grey", "blue", "black"];
const TAGS: &[&str] = &["north", "south", "east"];
const FIELDS: &[&str] = &["text", "tags", "number", "point"];
const KINDS: &[&str] = &[
    "TEXT NOSTEM",
    "TAG SEPARATOR , INDEXMISSING",
    "NUMERIC SORTABLE",
    "VECTOR FLAT 6 TYPE UINT8 DIM 2 DISTANCE_METRIC L2",
];

struct Document {
    text: Option<String>,
    tags: Option<String>,
    number: Option<i64>,
    point: Option<[u8; 2]>,
}

fn pick(rng: &mut Rng, words: &[&'static str]) -> &'static str {
    words[rng.usize(..words.len())]
}

fn command(line: &str) -> Command {
    line.split(' ').map(Vec::from).collect()
}

fn run(client: &mut Client, line: &str) -> Reply {
    client.call(&command(line))
}

fn pipeline(client: &mut Client, commands: &[Command]) -> Vec<Reply> {
    client.pipeline(&Vec::from_iter(commands.iter().map(Vec::as_slice)))
}

/// The last few are outside the indexes' prefix.
fn keys() -> Vec<String> {
    (0..36).map(|number| format!("{}:{number}", if number < 32 { "in" } else { "out" })).collect()
}

fn create_indexes(client: &mut Client) {
    for (name, key_type, root) in [("hashes", "HASH", ""), ("documents", "JSON", "$.")] {
        let fields = FIELDS
            .iter()
            .zip(KINDS)
            .map(|(field, kind)| format!("{root}{field} AS {field} {kind}"));
        let schema = Vec::from_iter(fields).join(" ");
        assert_eq!(
            run(client, &format!("FT.CREATE {name} ON {key_type} PREFIX 1 in: SCHEMA {schema}")),
            Reply::ok()
        );
    }
}

fn wait_for_indexes(client: &mut Client) {
    for name in ["hashes", "documents"] {
        wait_until("the index is built", || {
            let info = run(client, &format!("FT.INFO {name}"));
            let pair = info.items().chunks(2).find(|pair| pair[0].text() == "indexing");
            pair.unwrap()[1].integer() == 0
        });
    }
}

/// For each covered key: its fields' names and values as a hash's, then its type and values as JSON.
fn scan() -> Vec<Command> {
    let of_key = |key: &String| {
        let lines = [
            format!("HKEYS {key}"),
            format!("HMGET {key} {}", FIELDS.join(" ")),
            format!("JSON.TYPE {key}"),
        ];
        Vec::from_iter(
            lines.into_iter().chain(FIELDS.iter().map(|field| format!("JSON.GET {key} .{field}"))),
        )
    };
    keys()
        .iter()
        .filter(|key| key.starts_with("in:"))
        .flat_map(of_key)
        .map(|line| command(&line))
        .collect()
}

/// The documents of an index, from the replies to the [`scan`].
fn documents(index: &str, replies: &[Reply]) -> BTreeMap<String, Document> {
    let read = |(key, replies): (String, &[Reply])| {
        let values = match (index, replies) {
            // TYPE would still see a hash whose fields have all expired.
            ("hashes", [Reply::Array(names), values, ..]) if !names.is_empty() => values.items(),
            ("documents", [_, _, Reply::Bulk(_), values @ ..]) => values,
            _ => return None,
        };
        let [text, tags, number, point] = [0, 1, 2, 3].map(|field| {
            matches!(values[field], Reply::Bulk(_))
                .then(|| values[field].text().trim_matches('"').to_owned())
        });
        let point = point.map(|point| match point.strip_prefix('[') {
            Some(list) => {
                list.trim_end_matches(']').split(',').map(|it| it.parse().unwrap()).collect()
            }
            None => point.into_bytes(),
        });
        let number = number.map(|number| number.parse()).transpose().ok()?;
        Some((key, Document { text, tags, number, point: point.map(|it| it.try_into().unwrap()) }))
    };
    keys().into_iter().zip(replies.chunks(3 + FIELDS.len())).filter_map(read).collect()
}

/// Sends the `writes`, some queries and a scan. The scan is last, since it removes what has expired.
/// Returns how many results there were.
fn check(
    rng: &mut Rng,
    client: &mut Client,
    writes: &[Command],
    is_transaction: bool,
    seed: u64,
) -> usize {
    let queries = [(); 8].map(|()| Query::draw(rng));
    let commands = [writes, &queries.each_ref().map(Query::command), &scan()].concat();
    let replies = match is_transaction {
        true => {
            let commands = [vec![command("MULTI")], commands, vec![command("EXEC")]].concat();
            pipeline(client, &commands).last().unwrap().items().to_vec()
        }
        false => pipeline(client, &commands),
    };
    let (answers, scanned) = replies[writes.len()..].split_at(queries.len());
    for (query, answer) in queries.iter().zip(answers) {
        let line = query.command().join(&b' ');
        assert_eq!(
            *answer,
            query.answer(&documents(query.index, scanned)),
            "seed {seed}: {}",
            line.escape_ascii()
        );
    }
    answers.iter().map(|answer| answer.items().len() - 1).sum()
}

/// After this, nothing expires between a query and its scan.
fn outlast_brief_expiries(client: &mut Client) {
    let mut now = || {
        let time = run(client, "TIME");
        let [seconds, micros] =
            [0, 1].map(|part| time.items()[part].text().parse::<u64>().unwrap());
        seconds * 1000 + micros / 1000
    };
    let end = now() + writes::BRIEF;
    wait_until("brief expiries have passed", || now() > end);
}

/// Does one of the things that change many keys at once.
fn upset(client: &mut Client, turn: usize) {
    let lines: &[&str] = match turn % 8 {
        0 => &["DEBUG SET-ACTIVE-EXPIRE 0"],
        1 => &["DEBUG RELOAD"],
        2 => &["CONFIG SET maxmemory 1", "SET unindexed 1", "CONFIG SET maxmemory 0"],
        3 => &["SWAPDB 0 1"],
        4 => &["DEBUG SET-ACTIVE-EXPIRE 1", "FLUSHDB"],
        5 => &["FT.DROPINDEX hashes", "FT.DROPINDEX documents"],
        6 => &["SWAPDB 1 0", "SELECT 1", "FLUSHDB ASYNC", "SELECT 0"],
        _ => &["FLUSHALL ASYNC"],
    };
    for line in lines {
        let reply = run(client, line);
        assert!(reply == Reply::ok() || line.starts_with("SET"), "{line}: {reply}");
    }
    if matches!(turn % 8, 4 | 5 | 7) {
        create_indexes(client);
    }
    wait_for_indexes(client);
}

fn start(shards: usize) -> Server {
    let args = format!(
        "--shards {shards} --enable-debug-command yes --repl-diskless-sync-delay 0 \
         --maxmemory-policy volatile-random --search-timeout 0"
    );
    Server::start(binary(), &Vec::from_iter(args.split(' '))).unwrap()
}

fn play(shards: usize, replica_shards: usize, seed: u64) {
    let (primary, replica) = (start(shards), start(replica_shards));
    let (client, follower) = (&mut primary.client(), &mut replica.client());
    let (rng, mut results) = (&mut Rng::with_seed(seed), 0);
    create_indexes(client);
    for round in 0..54 {
        let count = if round % 6 == 0 { 120 } else { 25 };
        let writes = Vec::from_iter((0..count).map(|_| writes::draw(rng, client)));
        let (alone, together) = writes.split_at(count - 10);
        pipeline(client, alone);
        results += check(rng, client, together, true, seed);
        outlast_brief_expiries(client);
        if round % 6 == 5 {
            upset(client, round / 6);
        }
        results += check(rng, client, &[], false, seed);
        if round == 3 {
            run(follower, &format!("REPLICAOF 127.0.0.1 {}", primary.port()));
        }
        if round >= 3 && round % 2 == 1 {
            let mark = Reply::bulk(round.to_string());
            run(client, &format!("SET round {round}"));
            wait_until("the replica has caught up", || run(follower, "GET round") == mark);
            wait_for_indexes(follower);
            results += check(rng, follower, &[], false, seed);
        }
    }
    assert!(results > 2000, "seed {seed} gave only {results} results");
    for counter in ["evicted_keys", "expired_keys", "expired_subkeys"] {
        assert_ne!(client.info(counter).unwrap(), "0", "seed {seed}: {counter}");
    }
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(1, |count| count.parse().unwrap())
}

#[test]
fn queries_agree_with_a_scan_on_one_shard() {
    seeds().for_each(|seed| play(1, 4, 2 * seed));
}

#[test]
fn queries_agree_with_a_scan_on_four_shards() {
    seeds().for_each(|seed| play(4, 1, 2 * seed + 1));
}
