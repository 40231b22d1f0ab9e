//! Consumer groups. Each key table's term index lists the streams that have groups, and a survey
//! walks those lists in short steps, between which the shard serves its clients. The survey keeps
//! the groups with the most pending entries, so that no number of healthy groups can hide one whose
//! work piles up.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use slotwise_collections::stream::Id;
use slotwise_config::Settings;

use super::{Metric, Metrics, label};
use crate::Context;
use crate::types::stream::{Group, Stream};

/// The groups that one step looks at.
const STEP: usize = 128;
/// With a longer name, or in a stream with one, a group is counted but has no series.
const MAX_NAME_LEN: usize = 512;

/// One walk over one shard's groups.
#[derive(Default)]
pub struct GroupSurvey {
    /// The last group of the previous step.
    cursor: Option<Name>,
    found: usize,
    /// The groups that will get series. On top is the first to be displaced.
    kept: BinaryHeap<Reverse<Finding>>,
}

/// A group's full name, ordered as the walk goes.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    db: u16,
    stream: Box<[u8]>,
    group: Box<[u8]>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Backlog {
    pending: usize,
    lag: Option<i64>,
}

/// A group's figures. The greatest findings get series. Ties go by name, so that the choice is
/// steady.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Finding {
    backlog: Backlog,
    name: Reverse<Name>,
    oldest_pending: Duration,
    consumers: usize,
}

struct Visit<'a> {
    db: u16,
    key: &'a [u8],
    name: &'a [u8],
    stream: &'a Stream,
    group: &'a Group,
    is_expired: bool,
}

impl Visit<'_> {
    fn full_name(&self) -> Name {
        Name { db: self.db, stream: self.key.into(), group: self.name.into() }
    }
}

impl GroupSurvey {
    /// Goes on with the walk, and says whether it is over. Exactly one shard must be held.
    pub fn step(&mut self, ctx: &Context) -> bool {
        let (limit, cursor) = (ctx.settings().metrics_max_stream_groups, self.cursor.take());
        if limit == 0 {
            return true;
        }
        for (index, visit) in groups_after(ctx, cursor.as_ref()).take(STEP).enumerate() {
            if !visit.is_expired {
                self.found += 1;
                self.consider(&visit, limit, ctx.now());
            }
            if index + 1 == STEP {
                self.cursor = Some(visit.full_name());
            }
        }
        self.cursor.is_none()
    }

    fn consider(&mut self, visit: &Visit, limit: usize, now: u64) {
        let Visit { stream, group, .. } = visit;
        let backlog = Backlog { pending: group.pending.len(), lag: stream.entries.lag(group) };
        let is_outdone = self.kept.len() >= limit
            && self.kept.peek().is_some_and(|Reverse(least)| least.backlog >= backlog);
        if is_outdone || visit.key.len().max(visit.name.len()) > MAX_NAME_LEN {
            return;
        }
        let oldest = group.pending.iter_from(Id::MIN, None).next();
        let age = oldest.map_or(0, |delivery| now.saturating_sub(delivery.id.ms));
        self.kept.push(Reverse(Finding {
            backlog,
            name: Reverse(visit.full_name()),
            oldest_pending: Duration::from_millis(age),
            consumers: group.consumers().len(),
        }));
        if self.kept.len() > limit {
            self.kept.pop();
        }
    }
}

/// The held shard's groups in the order of their [`Name`]s.
fn groups_after<'a>(ctx: &'a Context, cursor: Option<&'a Name>) -> impl Iterator<Item = Visit<'a>> {
    let shard = ctx.shards().next().expect("a shard is held");
    let expiry_clock = ctx.expiry_clock();
    (cursor.map_or(0, |cursor| cursor.db)..ctx.settings().databases).flat_map(move |db| {
        let cursor = cursor.filter(|cursor| cursor.db == db);
        let first = cursor.map_or(&[][..], |cursor| &cursor.stream);
        let items = shard.keys(db).with_term(Stream::HAS_GROUPS, first);
        let streams = items.filter_map(|item| Some((item, item.get::<Stream>().ok()?)));
        streams.flat_map(move |(item, stream)| {
            let (key, is_expired) = (item.key(), item.is_expired(expiry_clock));
            let cursor = cursor.filter(|cursor| *cursor.stream == *key);
            let start = cursor.map_or(Unbounded, |cursor| Excluded(&*cursor.group));
            let groups = stream.groups.range::<[u8], _>((start, Unbounded));
            groups.map(move |(name, group)| Visit { db, key, name, stream, group, is_expired })
        })
    })
}

pub(super) fn report(settings: &Settings, surveys: &[&GroupSurvey], metrics: &mut Metrics) {
    let limit = settings.metrics_max_stream_groups;
    if limit == 0 {
        return;
    }
    let mut kept: Vec<_> = surveys.iter().flat_map(|survey| &survey.kept).collect();
    if kept.len() > limit {
        kept.select_nth_unstable(limit);
        kept.truncate(limit);
    }
    let found: usize = surveys.iter().map(|survey| survey.found).sum();
    metrics.set(Metric::Groups, found);
    metrics.set(Metric::GroupsOmitted, found - kept.len());
    for Reverse(finding) in kept {
        let Reverse(name) = &finding.name;
        let labels: &[&str] = &[&name.db.to_string(), &label(&name.stream), &label(&name.group)];
        metrics.set_for(Metric::GroupPending, labels, finding.backlog.pending);
        metrics.set_for(Metric::GroupOldestPending, labels, finding.oldest_pending);
        metrics.set_for(Metric::GroupConsumers, labels, finding.consumers);
        if let Some(lag) = finding.backlog.lag {
            metrics.set_for(Metric::GroupLag, labels, lag);
        }
    }
}
