//! KNN queries through the server, beside hnswlib called directly, each tuned to the same recall.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::NO_TIMEOUT;
use super::client::{Client, Value, request};
use crate::options::Options;
use crate::report;
use crate::server::Lineup;
use crate::stats::Quartiles;
use crate::vectors::Embeddings;

const DIMENSION: usize = 128;
const M: usize = 16;
const EF_CONSTRUCTION: usize = 200;
const K: usize = 10;
const RECALL: f64 = 0.95;
const MAX_EF: usize = 1 << 14;
const QUERIES: usize = 2000;
const BATCH: usize = 5000;
const GOAL: f64 = 1.5;

/// Answers all queries with some `ef`, and gives the µs of CPU for each and the IDs that it found.
type Search<'a> = &'a mut dyn FnMut(usize) -> Result<(f64, Vec<u32>)>;

pub(super) fn compare(lineup: &Lineup, options: &Options, len: usize, shards: usize) -> Result<()> {
    ensure!(len >= K, "knn needs at least {K} documents");
    let server = lineup.start_slotwise(shards, &NO_TIMEOUT)?;
    let (mut client, folder) = (Client::connect(&server)?, TempDir::new()?);
    let embeddings = &mut Embeddings::new(DIMENSION);
    let queries = Vec::from_iter((0..QUERIES).map(|_| embeddings.draw()));
    fs::write(folder.path().join("queries"), queries.concat())?;
    let our_insertion = fill(&mut client, embeddings, len, &folder.path().join("vectors"))?;
    let mut peer = Hnswlib::start(folder.path())?;
    let (their_insertion, truth) = peer.read()?;

    let sides: [Search; 2] =
        [&mut |ef| search(&mut client, &queries, ef), &mut |ef| peer.search(ef)];
    let tuned = [tune(sides[0], &truth)?, tune(sides[1], &truth)?];
    let mut rounds = [Vec::new(), Vec::new()];
    for round in 0..options.rounds {
        for side in [round % 2, 1 - round % 2] {
            rounds[side].push(sides[side](tuned[side].0)?.0);
        }
    }

    let caption = format!(
        "The {K} nearest of {len} vectors of {DIMENSION} dimensions, {}. The share is Slotwise's over hnswlib's.",
        report::shards(shards)
    );
    report::table(&caption, &["Measure", "Slotwise", "hnswlib", "Share", "Goal"]);
    let row = |name: &str, figures: [String; 2], share: Option<f64>, goal: String| {
        let share = share.map(|share| format!("{share:.2}")).unwrap_or_default();
        report::row(&[&[name.to_owned()][..], &figures, &[share, goal]].concat());
    };
    let insertions = [our_insertion, their_insertion].map(|micros| format!("{micros:.0}"));
    row("Insertion, µs of CPU", insertions, Some(our_insertion / their_insertion), String::new());
    row("ef", tuned.map(|(ef, _)| ef.to_string()), None, String::new());
    row("Recall", tuned.map(|(_, recall)| format!("{recall:.3}")), None, String::new());
    let share = Quartiles::of_ratios(&rounds[0], &rounds[1]).median;
    let medians = rounds.map(|micros| report::median(&micros));
    row(
        "Query, µs of CPU",
        medians,
        Some(share),
        format!("≤ {}", report::verdict(GOAL, share <= GOAL)),
    );
    Ok(())
}

/// Also writes the vectors to a file. Gives the µs of CPU for each.
fn fill(client: &mut Client, embeddings: &mut Embeddings, len: usize, path: &Path) -> Result<f64> {
    client.command(&format!(
        "FT.CREATE index SCHEMA v VECTOR HNSW 10 TYPE FLOAT32 DIM {DIMENSION} DISTANCE_METRIC COSINE \
         M {M} EF_CONSTRUCTION {EF_CONSTRUCTION}"
    ))?;
    let (mut file, mut cpu) = (BufWriter::new(File::create(path)?), Duration::ZERO);
    for start in (0..len).step_by(BATCH) {
        let mut requests = Vec::new();
        for id in start..len.min(start + BATCH) {
            let vector = embeddings.draw();
            file.write_all(&vector)?;
            requests.push(request(&[b"HSET", id.to_string().as_bytes(), b"v", &vector]));
        }
        cpu += client.run(&requests)?.0.cpu;
    }
    file.flush()?;
    Ok(cpu.as_secs_f64() * 1e6 / len as f64)
}

fn search(client: &mut Client, queries: &[Vec<u8>], ef: usize) -> Result<(f64, Vec<u32>)> {
    let text = format!("*=>[KNN {K} @v $q EF_RUNTIME {ef}]");
    let head = ["FT.SEARCH", "index", &text, "NOCONTENT", "DIALECT", "2", "PARAMS", "2", "q"]
        .map(str::as_bytes);
    let requests =
        Vec::from_iter(queries.iter().map(|query| request(&[&head[..], &[query]].concat())));
    let (cost, replies) = client.run(&requests)?;
    let keys = replies.iter().flat_map(|reply| reply.items().iter().skip(1));
    let ids = keys.filter_map(|key| if let Value::Text(id) = key { id.parse().ok() } else { None });
    Ok((cost.cpu.as_secs_f64() * 1e6 / queries.len() as f64, ids.collect()))
}

/// The least `ef` that reaches the recall, and the recall that it has.
fn tune(search: Search, truth: &[u32]) -> Result<(usize, f64)> {
    let mut recall = |ef| {
        let (_, found) = search(ef)?;
        ensure!(found.len() == truth.len(), "a search found fewer than {K}");
        let queries = found.chunks(K).zip(truth.chunks(K));
        let hits =
            queries.map(|(found, truth)| found.iter().filter(|id| truth.contains(id)).count());
        Ok(hits.sum::<usize>() as f64 / truth.len() as f64)
    };
    let (mut too_low, mut enough) = (K - 1, K);
    while recall(enough)? < RECALL {
        ensure!(enough < MAX_EF, "no ef reaches a recall of {RECALL}");
        (too_low, enough) = (enough, 2 * enough);
    }
    while enough - too_low > 1 {
        let middle = too_low.midpoint(enough);
        if recall(middle)? < RECALL { too_low = middle } else { enough = middle }
    }
    Ok((enough, recall(enough)?))
}

/// The program in `hnswlib_peer.py`, which is stopped when dropped.
struct Hnswlib {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Hnswlib {
    fn start(folder: &Path) -> Result<Self> {
        let python = env::var_os("HNSWLIB_PYTHON")
            .context("HNSWLIB_PYTHON is not set to a Python that has hnswlib")?;
        let mut process = Command::new(python)
            .args(["-c", include_str!("hnswlib_peer.py")])
            .args([DIMENSION, M, EF_CONSTRUCTION, K].map(|number| number.to_string()))
            .arg(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let lines = BufReader::new(process.stdout.take().context("hnswlib has no output")?).lines();
        Ok(Self { process, lines })
    }

    fn search(&mut self, ef: usize) -> Result<(f64, Vec<u32>)> {
        writeln!(self.process.stdin.as_mut().context("hnswlib has no input")?, "{ef}")?;
        self.read()
    }

    fn read(&mut self) -> Result<(f64, Vec<u32>)> {
        let line = self.lines.next().context("hnswlib has ended")??;
        let (micros, ids) = line.split_once(' ').context("hnswlib gave no IDs")?;
        Ok((micros.parse()?, ids.split(' ').map(str::parse).collect::<Result<_, _>>()?))
    }
}

impl Drop for Hnswlib {
    fn drop(&mut self) {
        // These fail only if the process is gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
