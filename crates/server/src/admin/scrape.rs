//! Gathering a scrape's figures.
//!
//! Shards give their figures in jobs, which queue like commands and hold one shard each. A script
//! may keep a job waiting for any time, so a scrape waits only briefly, and then makes do with the
//! shard's previous answer. However many scrapes arrive, a [`Feed`] has one job under way.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use slotwise_dispatch::Shards;
use slotwise_engine::metrics::{GroupSurvey, Metric, Metrics, ShardSample};
use slotwise_engine::{Context, ShardSet};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout_at};

/// How long a scrape waits for the shards.
const SHARD_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Scraper {
    shards: Arc<Shards>,
    started: SystemTime,
    /// The number of the latest scrape.
    requests: watch::Sender<u64>,
    samples: Vec<Feed<ShardSample>>,
    surveys: Vec<Feed<GroupSurvey>>,
}

impl Scraper {
    pub(super) fn start(shards: Arc<Shards>) -> Self {
        let (requests, indexes) = (watch::Sender::new(0), 0..shards.server().shard_count());
        let sample = |sample: &mut ShardSample, ctx: &Context| {
            *sample = ShardSample::take(ctx);
            true
        };
        let samples = indexes.clone().map(|shard| Feed::start(&shards, shard, &requests, sample));
        let surveys =
            indexes.map(|shard| Feed::start(&shards, shard, &requests, GroupSurvey::step));
        Self {
            samples: samples.collect(),
            surveys: surveys.collect(),
            started: SystemTime::now(),
            requests,
            shards,
        }
    }

    pub(super) async fn scrape(&self) -> Metrics {
        // The depths are read before this scrape's own jobs join the queues.
        let depths = self.shards.queue_depths();
        self.requests.send_modify(|latest| *latest += 1);
        let request = *self.requests.borrow();
        _ = timeout_at(Instant::now() + SHARD_TIMEOUT, async {
            all_answer(&self.samples, request).await;
            all_answer(&self.surveys, request).await;
        })
        .await;

        let samples: Vec<_> = self.samples.iter().map(|feed| feed.0.borrow()).collect();
        let surveys: Vec<_> = self.surveys.iter().map(|feed| feed.0.borrow()).collect();
        let mut metrics = Metrics::of(self.shards.server(), &values(&samples), &values(&surveys));
        for (shard, (sample, depth)) in samples.iter().zip(depths).enumerate() {
            let shard = &[&*shard.to_string()];
            metrics.set_for(Metric::ShardQueueDepth, shard, depth);
            metrics.set_for(Metric::ShardSampleAge, shard, sample.at.elapsed());
        }
        super::replication::report(
            &slotwise_replication::status(self.shards.server()),
            &mut metrics,
        );
        self.report_process(&mut metrics);
        metrics
    }

    fn report_process(&self, metrics: &mut Metrics) {
        let started = self.started.duration_since(SystemTime::UNIX_EPOCH);
        metrics.set(Metric::StartTime, started.unwrap_or_default());
        if let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) {
            for (mode, time) in [("user", usage.user_time()), ("system", usage.system_time())] {
                let time = Duration::from_micros(time.num_microseconds() as u64);
                metrics.set_for(Metric::CpuTime, &[mode], time);
            }
        }
    }
}

/// The latest answer of a task that has one shard make a new `T` whenever a scrape has come.
struct Feed<T>(watch::Receiver<Answer<T>>);

struct Answer<T> {
    /// The latest scrape that had come when the work on this answer began.
    request: u64,
    at: Instant,
    value: T,
}

impl<T: Default + Send + 'static> Feed<T> {
    /// Each job calls `step`, until `step` says that the value is complete.
    fn start(
        shards: &Arc<Shards>,
        shard: usize,
        requests: &watch::Sender<u64>,
        step: fn(&mut T, &Context) -> bool,
    ) -> Self {
        let (shards, mut requests) = (Arc::clone(shards), requests.subscribe());
        let (answers, latest) =
            watch::channel(Answer { request: 0, at: Instant::now(), value: T::default() });
        tokio::task::spawn_local(async move {
            while requests.changed().await.is_ok() {
                let request = *requests.borrow_and_update();
                let (mut value, mut is_complete) = (T::default(), false);
                while !is_complete {
                    let (send_back, stepped) = oneshot::channel();
                    shards.post(ShardSet::only(shard), move |ctx| {
                        let is_complete = step(&mut value, ctx);
                        _ = send_back.send((value, is_complete));
                    });
                    (value, is_complete) = stepped.await.expect("workers run every job");
                }
                answers.send_replace(Answer { request, at: Instant::now(), value });
            }
        });
        Self(latest)
    }
}

async fn all_answer<T>(feeds: &[Feed<T>], request: u64) {
    for feed in feeds {
        _ = feed.0.clone().wait_for(|answer| answer.request >= request).await;
    }
}

fn values<'a, T>(answers: &'a [watch::Ref<Answer<T>>]) -> Vec<&'a T> {
    answers.iter().map(|answer| &answer.value).collect()
}
