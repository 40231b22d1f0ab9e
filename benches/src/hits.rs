//! The hit rate table: Slotwise and Redis as caches of the same number of keys, under the same
//! requests.
//!
//! Both servers note a key's last use only to the second, so a cache that turns over faster evicts
//! almost at random. The requests are therefore paced, and both servers get each batch together.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use crate::options::Options;
use crate::server::{Lineup, Server};
use crate::{report, wire};

pub(crate) const POLICIES: [&str; 3] = ["allkeys-lru", "allkeys-lfu", "allkeys-random"];
/// The most points by which Slotwise's hit rate may be below Redis's.
const GOAL: f64 = 2.0;
const SHARDS: usize = 8;

/// The keys that a cache holds.
const CAPACITY: u64 = 50_000;
/// The requests are for this many times as many keys.
const KEYS_PER_CAPACITY: u64 = 10;
const ZIPF_EXPONENT: f64 = 0.99;
const VALUE_SIZE: usize = 200;
/// Roughly what a key takes in either server.
const KEY_COST: u64 = 256;

const BATCHES_PER_SECOND: u32 = 100;
/// A batch has a request for every so many keys of capacity. A cache then turns over in about ten
/// seconds, whatever its size.
const CAPACITY_PER_REQUEST: u64 = 250;
const WARM_UP_SECONDS: u32 = 40;
const MEASURED_SECONDS: u32 = 30;

#[derive(Clone, Copy)]
enum Spread {
    Even,
    /// All keys have one hash tag, but for the hottest and for every twentieth of the others.
    Skewed,
}

/// Keys and how often each is asked for.
struct Popularity {
    capacity: u64,
    /// By rank, the sum of the keys' weights up to that rank.
    cumulative: Vec<f64>,
}

impl Popularity {
    fn new(capacity: u64) -> Self {
        let ranks = 1..=capacity * KEYS_PER_CAPACITY;
        let cumulative = ranks.scan(0.0, |sum, rank| {
            *sum += (rank as f64).powf(-ZIPF_EXPONENT);
            Some(*sum)
        });
        Self { capacity, cumulative: cumulative.collect() }
    }

    fn draw_rank(&self, rng: &mut Rng) -> u64 {
        let point = rng.f64() * self.cumulative.last().expect("there is a key");
        self.cumulative.partition_point(|&sum| sum < point) as u64
    }

    /// Keys with and without the tag have the same length.
    fn key(&self, rank: u64, spread: Spread) -> String {
        let is_hot = rank < self.capacity / 50;
        match spread {
            Spread::Skewed if !is_hot && !rank.is_multiple_of(20) => format!("{{tag}}:{rank:09}"),
            _ => format!("plain:{rank:09}"),
        }
    }
}

/// What a cache did after its warm-up.
struct Outcome {
    hit_percent: f64,
    mean_keys: u64,
}

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let popularity = &Popularity::new(options.keys.unwrap_or(CAPACITY));
    for shards in options.shards_or(&[SHARDS]) {
        let caption = format!(
            "Hits in percent, for GETs of {} keys by Zipf's law with a SET after each miss, {}. In \
             brackets are the keys that each server held. The goal is to be at most {GOAL} points \
             below Redis.",
            popularity.cumulative.len(),
            report::shards(shards),
        );
        report::table(&caption, &["Policy", "Keys", "Slotwise", "Redis", "Difference", "Goal"]);
        // The rows spend most of their time waiting for the clock, so all run at once.
        thread::scope(|scope| {
            let mut runs = Vec::new();
            for policy in POLICIES.into_iter().filter(|policy| options.includes(policy)) {
                for spread in [Spread::Even, Spread::Skewed] {
                    let settings = ["--maxmemory-policy", policy];
                    let slotwise = lineup.start_slotwise(shards, &settings)?;
                    let servers = [slotwise, lineup.start_redis(shards, &settings)?];
                    runs.push((
                        policy,
                        spread,
                        scope.spawn(move || run(&servers, popularity, spread)),
                    ));
                }
            }
            for (policy, spread, run) in runs {
                print_row(
                    policy,
                    spread,
                    run.join().expect("a run does not panic").context(policy)?,
                );
            }
            anyhow::Ok(())
        })?;
    }
    Ok(())
}

fn print_row(policy: &str, spread: Spread, [ours, redis]: [Outcome; 2]) {
    let spread = match spread {
        Spread::Even => "even",
        Spread::Skewed => "skewed",
    };
    let difference = ours.hit_percent - redis.hit_percent;
    let cell = |outcome: Outcome| format!("{:.1} ({})", outcome.hit_percent, outcome.mean_keys);
    report::row(&[
        policy.to_owned(),
        spread.to_owned(),
        cell(ours),
        cell(redis),
        format!("{difference:+.1}"),
        report::verdict(GOAL, difference >= -GOAL),
    ]);
}

fn run(servers: &[Server; 2], popularity: &Popularity, spread: Spread) -> Result<[Outcome; 2]> {
    let capacity = popularity.capacity;
    let [ours, redis] = servers.each_ref().map(|server| Cache::open(server, capacity));
    let mut caches = [ours?, redis?];
    let (mut rng, started) = (Rng::new(), Instant::now());
    let batch_size = capacity.div_ceil(CAPACITY_PER_REQUEST);
    let (mut hits, mut held) = ([0; 2], [0; 2]);
    for second in 0..WARM_UP_SECONDS + MEASURED_SECONDS {
        let is_measured = second >= WARM_UP_SECONDS;
        for batch in second * BATCHES_PER_SECOND..(second + 1) * BATCHES_PER_SECOND {
            let due = started + Duration::from_secs(1) * batch / BATCHES_PER_SECOND;
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let draw = |_| popularity.key(popularity.draw_rank(&mut rng), spread);
            let keys: Vec<_> = (0..batch_size).map(draw).collect();
            for (cache, hits) in caches.iter_mut().zip(&mut hits) {
                let found = cache.look_up(&keys).context(cache.server.name)?;
                *hits += if is_measured { found } else { 0 };
            }
        }
        for (cache, held) in caches.iter_mut().zip(&mut held) {
            if is_measured {
                *held += cache.keys()?;
            } else {
                cache.fit_limit(capacity)?;
            }
        }
    }
    let requests = batch_size * u64::from(MEASURED_SECONDS * BATCHES_PER_SECOND);
    Ok([0, 1].map(|index| Outcome {
        hit_percent: 100.0 * hits[index] as f64 / requests as f64,
        mean_keys: held[index] / u64::from(MEASURED_SECONDS),
    }))
}

/// A server, used as a cache through one connection.
struct Cache<'a> {
    server: &'a Server,
    socket: BufReader<TcpStream>,
    maxmemory: u64,
}

impl<'a> Cache<'a> {
    fn open(server: &'a Server, capacity: u64) -> Result<Self> {
        let socket = TcpStream::connect(server.address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(wire::PATIENCE))?;
        let mut cache = Self { server, socket: BufReader::new(socket), maxmemory: 0 };
        cache.set_limit(server.used_memory()? + capacity * KEY_COST)?;
        Ok(cache)
    }

    /// GETs `keys`, SETs those that were missing, and returns the number of hits.
    fn look_up(&mut self, keys: &[String]) -> Result<u64> {
        self.send(keys.iter().map(|key| wire::encode(&["GET", key])))?;
        let (value, mut missing) = ("v".repeat(VALUE_SIZE), Vec::new());
        for key in keys {
            match self.read_line()?.as_str() {
                "$-1" => missing.push(key),
                line if line.starts_with('$') => self.expect(&value)?,
                line => anyhow::bail!("the server replied {line}"),
            }
        }
        self.send(missing.iter().map(|key| wire::encode(&["SET", key, &value])))?;
        missing.iter().try_for_each(|_| self.expect("+OK"))?;
        Ok((keys.len() - missing.len()) as u64)
    }

    /// Once the cache has filled up, moves `maxmemory` towards where it holds `capacity` keys.
    fn fit_limit(&mut self, capacity: u64) -> Result<()> {
        if self.server.info("evicted_keys")? == "0" {
            return Ok(());
        }
        // Half steps, since a cache takes a while to grow into a higher limit.
        let step = KEY_COST / 2;
        self.set_limit(self.maxmemory + capacity * step - self.keys()? * step)
    }

    fn set_limit(&mut self, bytes: u64) -> Result<()> {
        self.maxmemory = bytes;
        wire::call(self.server.address, &["CONFIG", "SET", "maxmemory", &bytes.to_string()])?;
        Ok(())
    }

    fn keys(&self) -> Result<u64> {
        Ok(wire::call(self.server.address, &["DBSIZE"])?.parse()?)
    }

    fn send(&mut self, commands: impl Iterator<Item = String>) -> Result<()> {
        Ok(self.socket.get_mut().write_all(commands.collect::<String>().as_bytes())?)
    }

    fn expect(&mut self, expected: &str) -> Result<()> {
        let line = self.read_line()?;
        ensure!(line == expected, "the server replied {line}");
        Ok(())
    }

    fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.socket.read_line(&mut line)? > 0, "the server closed the connection");
        line.truncate(line.trim_end().len());
        Ok(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_ten_times_further_down_is_asked_for_a_tenth_as_often() {
        let (popularity, mut rng) = (Popularity::new(10), Rng::with_seed(1));
        let mut counts = [0.0; 100];
        (0..100_000).for_each(|_| counts[popularity.draw_rank(&mut rng) as usize] += 1.0);
        assert!((9.0..11.0).contains(&(counts[0] / counts[9])), "{counts:?}");
        assert!(counts[99] > 0.0);
    }

    #[test]
    fn nearly_all_skewed_keys_share_a_tag_but_the_hottest_do_not() {
        let popularity = Popularity::new(1000);
        let is_tagged = |rank: &u64| popularity.key(*rank, Spread::Skewed).starts_with("{tag}");
        assert_eq!((0..20).filter(is_tagged).count(), 0);
        assert!((9400..9500).contains(&(0..10_000).filter(is_tagged).count()));
    }
}
