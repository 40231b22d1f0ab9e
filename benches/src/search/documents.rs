//! Indexing documents and querying them, beside RediSearch 1.2.2 in Redis.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::NO_TIMEOUT;
use super::client::{Client, Cost, request};
use crate::options::Options;
use crate::report;
use crate::server::Lineup;
use crate::stats::Quartiles;

const SCHEMA: &str = "SCHEMA title TEXT body TEXT category TAG SORTABLE price NUMERIC SORTABLE year NUMERIC SORTABLE";
const WORDS: f64 = 100_000.0;
const CATEGORIES: u32 = 100;
/// How many documents a server gets before it is the other's turn.
const TURN: usize = 5000;
const GOAL: f64 = 2.0;

/// A kind of query: its command, its query, and what follows that.
struct Query {
    name: &'static str,
    command: &'static str,
    text: fn(&mut Rng) -> String,
    options: &'static str,
}

#[rustfmt::skip]
const QUERIES: &[Query] = &[
    Query { name: "A rare term", command: "FT.SEARCH", text: |rng| word(rng.u32(10_000..100_000)), options: "" },
    Query { name: "A common term", command: "FT.SEARCH", text: common_word, options: "" },
    Query { name: "Two terms", command: "FT.SEARCH", text: |rng| format!("{} {}", common_word(rng), word(rng.u32(100..1000))), options: "" },
    Query { name: "A tag", command: "FT.SEARCH", text: category, options: "" },
    Query { name: "A tag and a range", command: "FT.SEARCH", text: |rng| format!("{} {}", category(rng), prices(rng)), options: "" },
    Query { name: "A term, sorted", command: "FT.SEARCH", text: common_word, options: "SORTBY price" },
    Query { name: "A range, sorted", command: "FT.SEARCH", text: prices, options: "SORTBY year DESC" },
    Query { name: "Groups of a term", command: "FT.AGGREGATE", text: common_word, options: "GROUPBY 1 @year REDUCE COUNT 0 AS documents" },
    Query { name: "Groups of all", command: "FT.AGGREGATE", text: |_| "*".into(), options: "GROUPBY 1 @category REDUCE AVG 1 @price AS mean SORTBY 2 @mean DESC MAX 10" },
];

/// A word that is its own stem, and no stop word.
fn word(rank: u32) -> String {
    let digits = rank.to_string().into_bytes();
    digits
        .iter()
        .map(|digit| char::from(b"bcdfgkmnpt"[usize::from(digit - b'0')]))
        .chain("ox".chars())
        .collect()
}

fn common_word(rng: &mut Rng) -> String {
    word(rng.u32(10..100))
}

fn category(rng: &mut Rng) -> String {
    format!("@category:{{c{}}}", rng.u32(..CATEGORIES))
}

/// A tenth of the documents.
fn prices(rng: &mut Rng) -> String {
    let low = rng.u32(..900);
    format!("@price:[{low} {}]", low + 100)
}

/// The names and values of a document's fields. Its words follow Zipf's law.
fn fields(rng: &mut Rng) -> Vec<String> {
    let mut text =
        |len| Vec::from_iter((0..len).map(|_| word(WORDS.powf(rng.f64()) as u32))).join(" ");
    let fields = [
        ("title", text(4)),
        ("body", text(26)),
        ("category", format!("c{}", rng.u32(..CATEGORIES))),
        ("price", format!("{:.2}", 1000.0 * rng.f64())),
        ("year", rng.u32(1990..2030).to_string()),
    ];
    fields.into_iter().flat_map(|(name, value)| [name.to_owned(), value]).collect()
}

pub(super) fn compare(lineup: &Lineup, options: &Options, len: usize, shards: usize) -> Result<()> {
    let module =
        env::var("REDISEARCH").context("REDISEARCH is not set to RediSearch 1.2.2's library")?;
    // SAFEMODE spares RediSearch the switches between its threads.
    let peer = ["--loadmodule", &module, "SAFEMODE", "TIMEOUT", "600000"];
    let servers = [lineup.start_slotwise(shards, &NO_TIMEOUT)?, lineup.start_redis(shards, &peer)?];
    let clients = &mut [Client::connect(&servers[0])?, Client::connect(&servers[1])?];
    let caption = format!(
        "{len} documents, {}. Times are in µs, and a ratio is RediSearch's figure over Slotwise's.",
        report::shards(shards)
    );
    let columns = [
        "Measure",
        "Slotwise CPU",
        "RediSearch CPU",
        "Ratio",
        "Slotwise elapsed",
        "RediSearch elapsed",
        "Ratio",
        "Goal",
    ];
    report::table(&caption, &columns);

    let (rng, mut bytes) = (&mut Rng::with_seed(1), [0.0; 2]);
    for (client, bytes) in clients.iter_mut().zip(&mut bytes) {
        client.command(&format!("FT.CREATE index {SCHEMA}"))?;
        *bytes = client.server.resident_bytes()? as f64;
    }
    let filling = fill(clients, rng, len)?;
    row("Indexing a document", &[filling], len);
    for (server, bytes) in servers.iter().zip(&mut bytes) {
        *bytes = (server.resident_bytes()? as f64 - *bytes) / len as f64;
    }
    for query in QUERIES {
        let mut count = 1;
        while round(clients, query, rng, count, 0)?
            .iter()
            .all(|cost| cost.elapsed < options.round_length / 2)
        {
            count *= 2;
        }
        let rounds = (0..options.rounds).map(|number| round(clients, query, rng, count, number));
        row(query.name, &rounds.collect::<Result<Vec<_>>>()?, count);
    }

    let [ours, theirs] = filling.map(|cost| len as f64 / cost.elapsed.as_secs_f64());
    println!("\n- Documents indexed per second: Slotwise {ours:.0}, RediSearch {theirs:.0}");
    println!(
        "- Bytes per document, with its hash: Slotwise {:.0}, RediSearch {:.0}",
        bytes[0], bytes[1]
    );
    Ok(())
}

/// RediSearch 1.2 does not watch hashes. Its FT.ADD stores one, and indexes it.
fn fill(clients: &mut [Client; 2], rng: &mut Rng, len: usize) -> Result<[Cost; 2]> {
    let mut costs = [Cost::default(); 2];
    for (turn, start) in (0..len).step_by(TURN).enumerate() {
        let mut requests = [Vec::new(), Vec::new()];
        for number in start..len.min(start + TURN) {
            let (key, fields) = (format!("doc:{number}"), fields(rng));
            let heads: [&[&str]; 2] = [&["HSET", &key], &["FT.ADD", "index", &key, "1", "FIELDS"]];
            for (requests, head) in requests.iter_mut().zip(heads) {
                requests.push(request(&Vec::from_iter(
                    head.iter().copied().chain(fields.iter().map(String::as_str)),
                )));
            }
        }
        for side in [turn % 2, 1 - turn % 2] {
            let (cost, _) = clients[side].run(&requests[side])?;
            costs[side].cpu += cost.cpu;
            costs[side].elapsed += cost.elapsed;
        }
    }
    Ok(costs)
}

/// Sends both servers the same new queries, and checks that they find as much.
fn round(
    clients: &mut [Client; 2],
    query: &Query,
    rng: &mut Rng,
    count: usize,
    number: usize,
) -> Result<[Cost; 2]> {
    let requests = Vec::from_iter((0..count).map(|_| {
        let text = (query.text)(rng);
        request(&Vec::from_iter(
            [query.command, "index", &text].into_iter().chain(query.options.split_whitespace()),
        ))
    }));
    let (mut costs, mut replies) = ([Cost::default(); 2], [Vec::new(), Vec::new()]);
    for side in [number % 2, 1 - number % 2] {
        (costs[side], replies[side]) = clients[side].run(&requests)?;
    }
    for (ours, theirs) in replies[0].iter().zip(&replies[1]) {
        let (ours, theirs) = (ours.items(), theirs.items());
        ensure!(
            ours.len() == theirs.len() && ours.first() == theirs.first(),
            "{}: Slotwise replied {ours:?}, and RediSearch {theirs:?}",
            query.name
        );
    }
    Ok(costs)
}

fn row(name: &str, rounds: &[[Cost; 2]], count: usize) {
    let (mut cells, mut is_met) = (vec![name.to_owned()], true);
    let measures: [fn(&Cost) -> Duration; 2] = [|cost| cost.cpu, |cost| cost.elapsed];
    for measure in measures {
        let micros = |side: usize| {
            Vec::from_iter(
                rounds.iter().map(|it| measure(&it[side]).as_secs_f64() * 1e6 / count as f64),
            )
        };
        let ratio = Quartiles::of_ratios(&micros(1), &micros(0)).median;
        cells.extend([0, 1].map(|side| format!("{:.1}", Quartiles::of(&micros(side)).median)));
        cells.push(format!("{ratio:.2}"));
        is_met &= ratio >= GOAL;
    }
    cells.push(report::verdict(GOAL, is_met));
    report::row(&cells);
}
