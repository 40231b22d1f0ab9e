//! The figures of one scrape, as plain data. They come from the statistics that INFO shows too, so
//! nothing is counted twice, but unlike INFO a scrape never holds more than one shard.
//!
//! - `descriptions`: each metric's name and meaning.
//! - `sample`: a copy of one shard's figures, and what the copies add up to.
//! - `groups`: consumer groups, which are visited a few at a time.

mod descriptions;
mod groups;
mod sample;

use std::fmt::Write;
use std::time::Duration;

pub use descriptions::{DESCRIPTIONS, Description, Kind, Metric};
pub use groups::GroupSurvey;
pub use sample::ShardSample;
use slotwise_config::Settings;

use crate::{Counter, REDIS_VERSION, Server};

#[derive(Default)]
pub struct Metrics(Vec<Series>);

pub struct Series {
    pub metric: Metric,
    /// The values of the metric's labels, in order.
    pub labels: Vec<String>,
    /// For a histogram, the sum of the observed values.
    pub value: f64,
    /// For a histogram, each upper bound with the count up to it. The last bound is infinite.
    pub buckets: Vec<(f64, u64)>,
}

/// What a series can be set to.
pub trait Measure {
    fn measure(self) -> f64;
}

macro_rules! measures {
    ($($type:ty: $measure:expr;)+) => {
        $(impl Measure for $type {
            fn measure(self) -> f64 {
                $measure(self)
            }
        })+
    };
}

measures! {
    bool: f64::from;
    i64: |number| number as f64;
    u64: |number| number as f64;
    usize: |number| number as f64;
    Duration: |time: Duration| time.as_secs_f64();
}

impl Metrics {
    /// Everything that the engine and the families know. The samples and surveys go by shard.
    pub fn of(server: &Server, samples: &[&ShardSample], surveys: &[&GroupSurvey]) -> Self {
        let (mut metrics, settings) = (Self::default(), server.settings());
        let versions = [env!("CARGO_PKG_VERSION"), REDIS_VERSION];
        metrics.set_for(Metric::BuildInfo, &versions, true);
        metrics.set(Metric::Loading, server.status().is_loading);
        metrics.set(Metric::GlobalStops, server.since_reset(Counter::GlobalStops));
        report_clients(server, &settings, &mut metrics);
        report_memory(server, &settings, &mut metrics);
        sample::report(server, &settings, samples, &mut metrics);
        groups::report(&settings, surveys, &mut metrics);
        for report in server.commands().families.iter().filter_map(|family| family.metrics) {
            report(server, &settings, &mut metrics);
        }
        metrics
    }

    pub fn set(&mut self, metric: Metric, value: impl Measure) {
        self.set_for(metric, &[], value);
    }

    pub fn set_for(&mut self, metric: Metric, labels: &[&str], value: impl Measure) {
        self.push(metric, labels, value.measure(), Vec::new());
    }

    fn push(&mut self, metric: Metric, labels: &[&str], value: f64, buckets: Vec<(f64, u64)>) {
        debug_assert_eq!(labels.len(), metric.description().labels.len(), "{metric:?}");
        let labels = labels.iter().map(|&label| label.into()).collect();
        self.0.push(Series { metric, labels, value, buckets });
    }

    pub fn into_series(self) -> Vec<Series> {
        self.0
    }
}

fn report_clients(server: &Server, settings: &Settings, metrics: &mut Metrics) {
    let clients = server.clients.all();
    let (mut blocked, mut input, mut output) = (0, 0, 0);
    for traffic in clients.iter().map(|client| *client.traffic.lock()) {
        blocked += usize::from(traffic.is_blocked || traffic.is_paused);
        input += traffic.input_capacity;
        output += traffic.output_capacity;
    }
    metrics.set(Metric::Clients, clients.len());
    metrics.set(Metric::ClientsBlocked, blocked);
    metrics.set(Metric::ClientsLimit, settings.maxclients);
    metrics.set(Metric::ConnectionsAccepted, server.since_reset(Counter::ConnectionsOpened));
    metrics.set(Metric::ConnectionsRejected, server.clients.rejected());
    metrics.set(Metric::ClientsEvicted, server.since_reset(Counter::EvictedClients));
    metrics.set(Metric::BytesReceived, server.since_reset(Counter::BytesRead));
    metrics.set(Metric::BytesSent, server.since_reset(Counter::BytesWritten));
    for (buffer, size, overflows) in [
        ("input", input, Counter::QueryLimitDisconnects),
        ("output", output, Counter::OutputLimitDisconnects),
    ] {
        metrics.set_for(Metric::ClientBuffers, &[buffer], size);
        metrics.set_for(Metric::ConnectionsOverflowed, &[buffer], server.since_reset(overflows));
    }
}

fn report_memory(server: &Server, settings: &Settings, metrics: &mut Metrics) {
    let heap = server.heap().usage();
    metrics.set(Metric::MemoryUsed, heap.used - heap.buffers);
    metrics.set(Metric::MemoryBuffers, heap.buffers);
    metrics.set(Metric::MemoryPeak, heap.peak);
    metrics.set(Metric::MemoryResident, heap.resident);
    metrics.set(Metric::MemoryLimit, settings.maxmemory);
    metrics.set_for(Metric::MemoryPolicy, &[&settings.maxmemory_policy.name()], true);
}

/// A client's bytes as a label's value, such that different names never meet. Text stays readable,
/// and the rest is percent-encoded. So is `\`, which the exporter may take for an escape.
pub fn label(name: &[u8]) -> String {
    let mut label = String::with_capacity(name.len());
    let encode = |bytes: &[u8], label: &mut String| {
        bytes.iter().for_each(|byte| _ = write!(label, "%{byte:02X}"));
    };
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() || matches!(character, '%' | '\\') {
                encode(character.encode_utf8(&mut [0; 4]).as_bytes(), &mut label);
            } else {
                label.push(character);
            }
        }
        encode(chunk.invalid(), &mut label);
    }
    label
}
