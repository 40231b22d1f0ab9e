//! The backlog table: a stream that is far larger than `stream-max-memory`, through its whole life.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::options::Options;
use crate::server::{Lineup, Server};
use crate::wire::{self, Awaited};
use crate::{os, report};

const ENTRIES: u64 = 40_000_000;
/// Redis gets one in so many of the entries.
const REDIS_SHARE: u64 = 5;
const VALUE_SIZE: usize = 250;
const SETTINGS: &[&str] = &["--stream-max-memory", "256mb", "--repl-diskless-sync-delay", "0"];
const MAX_RESIDENT_MB: u64 = 400;
const KEY: &str = "{backlog}";
/// The entries in a pipeline of XADDs, and in one read.
const BATCH: u64 = 500;
/// So many batches differ, which is far more than compression can see at once.
const BATCHES: usize = 64;
const GET_INTERVAL: Duration = Duration::from_micros(500);

struct Connection {
    socket: TcpStream,
    input: Vec<u8>,
}

impl Connection {
    fn open(address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(wire::PATIENCE))?;
        Ok(Self { socket, input: vec![0; 1 << 20] })
    }

    fn exchange(&mut self, request: &str, replies: u64) -> Result<()> {
        self.socket.write_all(request.as_bytes())?;
        let (mut awaited, mut len) =
            (Awaited { values: replies as usize, allows_misses: false }, 0);
        while awaited.values > 0 {
            let read = self.socket.read(&mut self.input[len..])?;
            ensure!(read > 0, "the server closed the connection");
            let used = awaited.consume(&self.input[..len + read])?;
            self.input.copy_within(used..len + read, 0);
            len = len + read - used;
        }
        Ok(())
    }
}

/// What one entry cost, in nanoseconds.
#[derive(Clone, Copy)]
struct Cost {
    cpu: f64,
    wall: f64,
}

fn cost(server: &Server, entries: u64, work: impl FnOnce() -> Result<()>) -> Result<Cost> {
    let (cpu, started) = (server.cpu_time()?, Instant::now());
    work()?;
    let each = |time: Duration| time.as_nanos() as f64 / entries as f64;
    Ok(Cost { wall: each(started.elapsed()), cpu: each(server.cpu_time()? - cpu) })
}

/// JSON with fixed names and random values, which compresses about as real events do.
fn event(rng: &mut fastrand::Rng) -> String {
    let mut text = format!(r#"{{"type":"order.created","order":"{:032x}","items":["#, rng.u128(..));
    while text.len() < VALUE_SIZE {
        let (sku, count, cents) = (rng.u32(..1_000_000), rng.u8(1..9), rng.u32(..50_000));
        text += &format!(r#"{{"sku":"{sku:06}","quantity":{count},"cents":{cents}}},"#);
    }
    text.truncate(VALUE_SIZE);
    text
}

fn write(server: &Server, key: &str, entries: u64) -> Result<Cost> {
    let rng = &mut fastrand::Rng::with_seed(1);
    let mut add = |_| wire::encode(&["XADD", key, "*", "event", &event(rng)]);
    let batches = Vec::from_iter((0..BATCHES).map(|_| String::from_iter((0..BATCH).map(&mut add))));
    let mut connection = Connection::open(server.address)?;
    let mut batches = batches.iter().cycle().take((entries / BATCH) as usize);
    cost(server, entries, || batches.try_for_each(|batch| connection.exchange(batch, BATCH)))
}

/// Has a new group read so many entries from the start.
fn consume(server: &Server, key: &str, entries: u64) -> Result<Cost> {
    wire::call(server.address, &["XGROUP", "CREATE", key, "g", "0"])?;
    let count = BATCH.to_string();
    let read = wire::encode(&[
        "XREADGROUP",
        "GROUP",
        "g",
        "c",
        "COUNT",
        &count,
        "NOACK",
        "STREAMS",
        key,
        ">",
    ]);
    let mut connection = Connection::open(server.address)?;
    let cost = cost(server, entries, || {
        (0..entries / BATCH).try_for_each(|_| connection.exchange(&read, 1))
    });
    wire::call(server.address, &["XGROUP", "DESTROY", key, "g"])?;
    cost
}

/// The 99th percentile, in microseconds, of GETs on the stream's shard during `work`.
fn get_p99(server: &Server, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let (key, is_over) = (format!("{KEY}:string"), AtomicBool::new(false));
    wire::call(server.address, &["SET", &key, "value"])?;
    let (get, mut connection) = (wire::encode(&["GET", &key]), Connection::open(server.address)?);
    thread::scope(|scope| {
        let probe = scope.spawn(|| {
            let mut times = Vec::new();
            while times.is_empty() || !is_over.load(Relaxed) {
                sleep(GET_INTERVAL);
                let started = Instant::now();
                connection.exchange(&get, 1)?;
                times.push(started.elapsed());
            }
            times.sort_unstable();
            Ok(times[times.len() * 99 / 100].as_secs_f64() * 1e6)
        });
        let outcome = work();
        is_over.store(true, Relaxed);
        outcome.and(probe.join().expect("the probe does not panic"))
    })
}

/// Waits for a value in INFO, and returns how long that took.
fn wait_for(server: &Server, field: &str, value: &str) -> Result<Duration> {
    let started = Instant::now();
    while os::field(&wire::call(server.address, &["INFO"])?, field) != Some(value) {
        ensure!(started.elapsed() < 100 * wire::PATIENCE, "{field} never becomes {value}");
        sleep(Duration::from_millis(100));
    }
    Ok(started.elapsed())
}

fn report_stage(stage: &str, server: &Server, took: Duration) -> Result<()> {
    let peak = server.peak_resident_bytes()? >> 20;
    let verdict = report::verdict(MAX_RESIDENT_MB as f64, peak <= MAX_RESIDENT_MB);
    report::row(&[stage.into(), format!("{:.0}", took.as_secs_f64()), peak.to_string(), verdict]);
    Ok(())
}

fn report_ratio(name: &str, ours: f64, theirs: f64, goal: f64) {
    let (ratio, round) = (theirs / ours, |figure: f64| format!("{figure:.0}"));
    let verdict = report::verdict(goal, ratio >= goal);
    report::row(&[name.into(), round(ours), round(theirs), format!("{ratio:.2}"), verdict]);
}

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let entries = options.keys.unwrap_or(ENTRIES).next_multiple_of(BATCH * REDIS_SHARE);
    let (shards, few) = (options.shards_or(&[2])[0], entries / REDIS_SHARE);
    let (redis_writing, redis_reading) = {
        let redis = lineup.start_redis(shards, &[])?;
        (write(&redis, KEY, few)?, consume(&redis, KEY, few).context(redis.name)?)
    };
    let usual_p99 = {
        let in_memory = lineup.start_slotwise(shards, &[])?;
        write(&in_memory, KEY, few)?;
        get_p99(&in_memory, || consume(&in_memory, KEY, few).map(drop))?
    };

    let caption = format!(
        "A stream of {entries} entries of {VALUE_SIZE} bytes, at {}, with `{}`. The peak is that of resident \
         memory since the process started.",
        report::shards(shards),
        SETTINGS[..2].join(" "),
    );
    report::table(&caption, &["Stage", "Seconds", "Peak, MB", "Goal"]);
    let all = |each: Cost| Duration::from_secs_f64(each.wall * entries as f64 / 1e9);
    let mut server = lineup.start_slotwise(shards, SETTINGS)?;
    let writing = write(&server, KEY, entries)?;
    report_stage("Writing", &server, all(writing))?;
    let was_dropped = os::drop_from_page_cache(server.dir())?;
    let reading = consume(&server, KEY, entries)?;
    report_stage("Catching up", &server, all(reading))?;
    os::drop_from_page_cache(server.dir())?;
    let p99 = get_p99(&server, || consume(&server, KEY, few).map(drop))?;
    wire::call(server.address, &["BGSAVE"])?;
    report_stage("BGSAVE", &server, wait_for(&server, "rdb_bgsave_in_progress", "0")?)?;

    server.stop();
    let took = lineup.start_again(&mut server, shards, 100 * wire::PATIENCE)?;
    report_stage("Restart", &server, took)?;
    let replica = lineup.start_slotwise(shards, SETTINGS)?;
    wire::call(replica.address, &["REPLICAOF", "127.0.0.1", &server.address.port().to_string()])?;
    let took = wait_for(&replica, "master_link_status", "up")?;
    report_stage("Full sync, primary", &server, took)?;
    report_stage("Full sync, replica", &replica, took)?;
    ensure!(
        wire::call(replica.address, &["XLEN", KEY])? == entries.to_string(),
        "entries are missing"
    );

    let caption = format!(
        "Against Redis with {few} entries in memory, and for GET against Slotwise with those. Before reading, \
         the {} MB of files were dropped from the page cache.",
        was_dropped >> 20
    );
    report::table(&caption, &["Figure", "On disk", "In memory", "Ratio", "Goal"]);
    report_ratio("XADD, CPU ns", writing.cpu, redis_writing.cpu, 2.0);
    report_ratio("XADD, elapsed ns", writing.wall, redis_writing.wall, 2.0);
    report_ratio("Catching up, CPU ns", reading.cpu, redis_reading.cpu, 1.0);
    report_ratio("Catching up, elapsed ns", reading.wall, redis_reading.wall, 1.0);
    report_ratio("p99 of GET meanwhile, µs", p99, usual_p99, 0.5);
    Ok(())
}
