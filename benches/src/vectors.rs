//! The vector table: what one vector set costs to fill and to search, and how much a search finds.

use std::collections::HashSet;
use std::f32::consts::TAU;
use std::io::{BufRead, BufReader, Write};
use std::iter;
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fastrand::Rng;

use crate::options::Options;
use crate::server::{Lineup, Server};
use crate::{report, wire};

pub(crate) const DIMENSIONS: [&str; 2] = ["128", "768"];

const VECTORS: u64 = 100_000;
const PIPELINE: usize = 20;
/// How many commands a server gets before it is the other's turn.
const TURN: usize = 1000;
const TIMED_QUERIES: usize = 10_000;
const RECALL_QUERIES: usize = 1000;
const CPU_GOAL: f64 = 2.0 / 3.0;

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let len = options.keys.unwrap_or(VECTORS) as usize;
    let shards = options.shards_or(&[1])[0];
    let caption = format!(
        "One set of {len} vectors, {}. The share is Slotwise's over Redis's.",
        report::shards(shards)
    );
    report::table(&caption, &["Measure", "Dimensions", "Slotwise", "Redis", "Share", "Goal"]);
    for dimension in DIMENSIONS.into_iter().filter(|dimension| options.includes(dimension)) {
        let servers = [lineup.start_slotwise(shards, &[])?, lineup.start_redis(shards, &[])?];
        let clients = &mut [Client::connect(&servers[0])?, Client::connect(&servers[1])?];
        let vectors = &mut Embeddings::new(dimension.parse()?);
        let row = |measure: &str, [ours, redis]: [f64; 2], goal: &str, met: fn(f64) -> bool| {
            let verdict = if met(ours / redis) { "met" } else { "missed" };
            let mut row = vec![measure.to_owned(), dimension.to_owned()];
            row.extend([format!("{ours:.2}"), format!("{redis:.2}")]);
            row.extend([format!("{:.3}", ours / redis), format!("{goal}, {verdict}")]);
            report::row(&row);
        };
        let cpu_row = |measure: &str, micros| {
            row(&format!("{measure}, µs of CPU"), micros, "≤ 2/3", |share| share <= CPU_GOAL);
        };

        let resident = || -> Result<[f64; 2]> {
            Ok([servers[0].resident_bytes()? as f64, servers[1].resident_bytes()? as f64])
        };
        let before = resident()?;
        let additions = (0..len).map(|id| request("VADD", &vectors.draw(), &[&format!("e{id}")]));
        cpu_row("VADD", micros_per_request(clients, additions)?);
        let after = resident()?;

        for (name, words) in [("VSIM", &[][..]), ("VSIM NOTHREAD", &["NOTHREAD"])] {
            let queries = (0..TIMED_QUERIES).map(|_| request("VSIM", &vectors.draw(), words));
            cpu_row(name, micros_per_request(clients, queries)?);
        }
        row("Recall, %", recall(clients, vectors)?, "≥ 1", |share| share >= 1.0);
        let bytes = [0, 1].map(|side| (after[side] - before[side]) / len as f64);
        row("Bytes per vector", bytes, "≤ 1", |share| share <= 1.0);
    }
    Ok(())
}

fn micros_per_request(
    clients: &mut [Client; 2],
    mut requests: impl ExactSizeIterator<Item = Vec<u8>>,
) -> Result<[f64; 2]> {
    let (count, mut spent) = (requests.len(), [Duration::ZERO; 2]);
    for round in 0..count.div_ceil(TURN) {
        let turn = Vec::from_iter(requests.by_ref().take(TURN));
        for side in [round % 2, 1 - round % 2] {
            let client = &mut clients[side];
            let before = client.server.cpu_time()?;
            for pipeline in turn.chunks(PIPELINE) {
                client.call(pipeline).context(client.server.name)?;
            }
            spent[side] += client.server.cpu_time()? - before;
        }
    }
    Ok(spent.map(|spent| spent.as_secs_f64() * 1e6 / count as f64))
}

/// The percentage of the nearest vectors, by Redis's exact search, that each server finds.
fn recall(clients: &mut [Client; 2], vectors: &mut Embeddings) -> Result<[f64; 2]> {
    let (mut wanted, mut found) = (0, [0; 2]);
    for query in iter::repeat_with(|| vectors.draw()).take(RECALL_QUERIES) {
        let nearest = clients[1].call(&[request("VSIM", &query, &["TRUTH"])])?;
        wanted += nearest.len();
        for (client, found) in clients.iter_mut().zip(&mut found) {
            *found += client.call(&[request("VSIM", &query, &[])])?.intersection(&nearest).count();
        }
    }
    Ok(found.map(|found| 100.0 * found as f64 / wanted as f64))
}

fn request(command: &str, vector: &[u8], rest: &[&str]) -> Vec<u8> {
    let head = [command.as_bytes(), b"vectors", b"FP32", vector];
    let mut request = format!("*{}\r\n", head.len() + rest.len()).into_bytes();
    for arg in head.into_iter().chain(rest.iter().map(|word| word.as_bytes())) {
        request.extend([format!("${}\r\n", arg.len()).as_bytes(), arg, b"\r\n"].concat());
    }
    request
}

struct Client<'a> {
    server: &'a Server,
    socket: BufReader<TcpStream>,
}

impl<'a> Client<'a> {
    fn connect(server: &'a Server) -> Result<Self> {
        let socket = TcpStream::connect(server.address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(wire::PATIENCE))?;
        Ok(Self { server, socket: BufReader::new(socket) })
    }

    /// Returns the names in the replies. Each must be 1, or a list of at least one name.
    fn call(&mut self, pipeline: &[Vec<u8>]) -> Result<HashSet<String>> {
        self.socket.get_mut().write_all(&pipeline.concat())?;
        let mut lines = (&mut self.socket).lines();
        let mut line = || anyhow::Ok(lines.next().context("the server closed the connection")??);
        let mut names = HashSet::new();
        for _ in pipeline {
            let first = line()?;
            match first.split_at_checked(1) {
                Some((":", "1")) => {}
                Some(("*", count)) if count != "0" => {
                    for _ in 0..count.parse::<usize>()? {
                        let _length = line()?;
                        names.insert(line()?);
                    }
                }
                _ => bail!("the server replied {first}"),
            }
        }
        Ok(names)
    }
}

/// Vectors that, like embeddings, form clusters near a space of few dimensions. Uniform noise has no
/// neighbours worth finding.
pub(crate) struct Embeddings {
    rng: Rng,
    centres: Vec<Vec<f32>>,
    /// For each dimension of the output, the weights of the latent ones.
    matrix: Vec<Vec<f32>>,
}

impl Embeddings {
    const LATENT_DIMENSION: usize = 48;
    const CLUSTERS: usize = 100;
    /// How far points lie from their centre, where centres lie 1 from the origin.
    const SPREAD: f32 = 1.5;

    pub(crate) fn new(dimension: usize) -> Self {
        let mut rng = Rng::with_seed(1);
        let mut point = |_| Vec::from_iter((0..Self::LATENT_DIMENSION).map(|_| gaussian(&mut rng)));
        let centres = (0..Self::CLUSTERS).map(&mut point).collect();
        let matrix = (0..dimension).map(&mut point).collect();
        Self { rng, centres, matrix }
    }

    /// A vector as FP32 takes it.
    pub(crate) fn draw(&mut self) -> Vec<u8> {
        let rng = &mut self.rng;
        let centre = &self.centres[rng.usize(..Self::CLUSTERS)];
        let point = Vec::from_iter(centre.iter().map(|value| value + Self::SPREAD * gaussian(rng)));
        let component = |weights: &Vec<f32>| {
            iter::zip(weights, &point).fold(gaussian(rng), |sum, (a, b)| sum + a * b)
        };
        self.matrix.iter().map(component).flat_map(f32::to_le_bytes).collect()
    }
}

/// By the Box-Muller transform.
fn gaussian(rng: &mut Rng) -> f32 {
    (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (TAU * rng.f32()).cos()
}
