//! The value at a key: samples, the policies for taking more, labels, and a part in compaction.

use slotwise_engine::module::{Defrag, Progress};
use slotwise_engine::{Error, Outcome};

use crate::labels::Labels;
use crate::rule::{Edit, Rule};
use crate::samples::{Order, Sample, Samples, Span, Time};

const TOO_OLD: Error = Error::new("ERR TSDB: Timestamp is older than retention");
const DUPLICATE: Error = Error::new(
    "ERR TSDB: Error at upsert, update is not supported when DUPLICATE_POLICY is set to BLOCK \
     mode, or either current or new value is NaN and DUPLICATE_POLICY is MAX/MIN/SUM",
);
const BUCKET_EXPIRED: Error = Error::new(
    "ERR TSDB: When a series has compactions, deleting samples or compaction buckets beyond the \
     series retention period is not possible",
);

named! {
    /// What becomes of a second value for one time.
    enum DuplicatePolicy {
        Block = "block",
        First = "first",
        Last = "last",
        Min = "min",
        Max = "max",
        Sum = "sum",
    }
}

impl DuplicatePolicy {
    fn resolve(self, old: f64, new: f64) -> Outcome<f64> {
        match self {
            Self::Block => Err(DUPLICATE),
            Self::First => Ok(old),
            Self::Last => Ok(new),
            _ if old.is_nan() != new.is_nan() => Err(DUPLICATE),
            Self::Min => Ok(old.min(new)),
            Self::Max => Ok(old.max(new)),
            Self::Sum => Ok(old + new),
        }
    }
}

/// How close to the last sample a new one must be in order to be ignored.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tolerance {
    pub(crate) time: Time,
    pub(crate) value: f64,
}

/// The samples within the retention period. Older ones linger, unseen, until their whole chunk can go.
#[derive(Clone)]
pub(crate) struct History {
    pub(crate) samples: Samples,
    /// Zero for no limit.
    retention: Time,
}

impl History {
    pub(crate) fn new(samples: Samples, retention: Time) -> Self {
        Self { samples, retention }
    }

    pub(crate) fn retention(&self) -> Time {
        self.retention
    }

    pub(crate) fn set_retention(&mut self, retention: Time) {
        self.purge();
        self.retention = retention;
        self.samples.drop_chunks_before(self.horizon());
    }

    /// The earliest time that is retained.
    pub(crate) fn horizon(&self) -> Time {
        match self.last() {
            Some(last) if self.retention > 0 => (last.time - self.retention).max(0),
            _ => 0,
        }
    }

    pub(crate) fn last(&self) -> Option<Sample> {
        self.samples.last()
    }

    pub(crate) fn len(&self) -> usize {
        self.samples.len() - self.samples.range(self.retained().before(), Order::Forward).count()
    }

    pub(crate) fn range(&self, span: Span, order: Order) -> impl Iterator<Item = Sample> {
        self.samples.range(span.within(self.retained()), order)
    }

    pub(crate) fn apply(&mut self, edit: Edit) {
        match edit {
            Edit::Correct(sample) if self.get(sample.time).is_none() => {}
            Edit::Put(sample) | Edit::Correct(sample) => self.put(sample),
            Edit::Remove(span) => _ = self.remove(span),
        }
    }

    fn retained(&self) -> Span {
        Span { from: self.horizon(), ..Span::ALL }
    }

    fn get(&self, time: Time) -> Option<Sample> {
        self.last().filter(|last| last.time >= time)?;
        self.range(Span::at(time), Order::Forward).next()
    }

    fn put(&mut self, sample: Sample) {
        if sample.time >= self.horizon() {
            self.samples.put(sample);
            self.samples.drop_chunks_before(self.horizon());
        }
    }

    fn remove(&mut self, span: Span) -> usize {
        self.purge();
        self.samples.remove(span)
    }

    /// Must precede whatever may move the horizon back, or lingering samples would return.
    fn purge(&mut self) {
        self.samples.remove(self.retained().before());
    }
}

/// A link counts only while both ends name each other, so either may vanish without notice.
#[derive(Clone)]
pub(crate) enum Role {
    Alone,
    Source(Vec<Rule>),
    Compaction { source: Box<[u8]> },
}

impl Role {
    pub(crate) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        match self {
            Self::Alone => {}
            Self::Source(rules) => {
                defrag.vec(rules);
                defrag.each_leaf(rules, |defrag, rule| defrag.slice(&mut rule.destination))?;
            }
            Self::Compaction { source } => defrag.slice(source),
        }
        Ok(())
    }
}

#[derive(Clone)]
pub(crate) struct Series {
    pub(crate) history: History,
    pub(crate) duplicates: DuplicatePolicy,
    pub(crate) tolerance: Tolerance,
    pub(crate) labels: Labels,
    pub(crate) role: Role,
}

/// What a write calls for in other series, by their keys.
pub(crate) type Edits = Vec<(Box<[u8]>, Vec<Edit>)>;

impl Series {
    pub(crate) fn rules(&self) -> &[Rule] {
        match &self.role {
            Role::Source(rules) => rules,
            _ => &[],
        }
    }

    pub(crate) fn source(&self) -> Option<&[u8]> {
        match &self.role {
            Role::Compaction { source } => Some(source),
            _ => None,
        }
    }

    pub(crate) fn rule_for(&self, destination: &[u8]) -> Option<&Rule> {
        self.rules().iter().find(|rule| *rule.destination == *destination)
    }

    pub(crate) fn retain_rules(&mut self, keep: impl FnMut(&Rule) -> bool) {
        if let Role::Source(rules) = &mut self.role {
            rules.retain(keep);
        }
    }

    /// The last sample, if the new one is so like it that IGNORE applies.
    pub(crate) fn twin_of(&self, sample: Sample, policy: DuplicatePolicy) -> Option<Sample> {
        self.history.last().filter(|last| {
            policy == DuplicatePolicy::Last
                && self.duplicates == DuplicatePolicy::Last
                && (0..=self.tolerance.time).contains(&(sample.time - last.time))
                && (sample.value - last.value).abs() <= self.tolerance.value
        })
    }

    /// What to [`put`](Self::put) for a new sample, or why it is refused.
    pub(crate) fn admit(&self, sample: Sample, policy: DuplicatePolicy) -> Outcome<Sample> {
        if sample.time < self.history.horizon() {
            return Err(TOO_OLD);
        }
        match self.history.get(sample.time) {
            Some(old) => Ok(Sample { value: policy.resolve(old.value, sample.value)?, ..sample }),
            None => Ok(sample),
        }
    }

    pub(crate) fn put(&mut self, sample: Sample) -> Edits {
        let previous = self.history.last().map(|last| last.time);
        self.history.put(sample);
        self.follow_rules(|rule, source, edits| rule.after_put(source, sample, previous, edits))
    }

    /// Refuses a removal after which `rule` could not sum up a bucket anew.
    pub(crate) fn check_removal(&self, span: Span, rule: &Rule) -> Outcome {
        let is_whole = rule.buckets.around(span.from).from >= self.history.horizon();
        is_whole.then_some(()).ok_or(BUCKET_EXPIRED)
    }

    /// The times of the first and the last sample in `span`.
    pub(crate) fn occupied(&self, span: Span) -> Option<Span> {
        let end = |order| Some(self.history.range(span, order).next()?.time);
        Some(Span { from: end(Order::Forward)?, to: end(Order::Reverse)? })
    }

    /// Removes and counts the samples in a span that [`occupied`](Self::occupied) gave.
    pub(crate) fn remove(&mut self, span: Span) -> (usize, Edits) {
        let count = self.history.remove(span);
        (count, self.follow_rules(|rule, source, edits| rule.after_remove(source, span, edits)))
    }

    fn follow_rules(&mut self, follow: impl Fn(&mut Rule, &History, &mut Vec<Edit>)) -> Edits {
        let mut edits = Edits::new();
        if let Role::Source(rules) = &mut self.role {
            for rule in rules {
                let mut own = Vec::new();
                follow(rule, &self.history, &mut own);
                if !own.is_empty() {
                    edits.push((rule.destination.clone(), own));
                }
            }
        }
        edits
    }
}
