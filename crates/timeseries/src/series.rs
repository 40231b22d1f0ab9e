//! The value at a key: samples, the policies for taking more, labels, and a part in compaction.

pub(crate) use slotwise_config::time_series::DuplicatePolicy;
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

/// The value that is kept of two for one time. A number is never given up for NaN.
fn resolve(policy: DuplicatePolicy, old: f64, new: f64) -> Outcome<f64> {
    use DuplicatePolicy::*;
    Ok(match policy {
        Block => return Err(DUPLICATE),
        Min | Max | Sum if old.is_nan() != new.is_nan() => return Err(DUPLICATE),
        _ if new.is_nan() => old,
        First if !old.is_nan() => old,
        Min if old < new => old,
        Max if old > new => old,
        Sum => old + new,
        _ => new,
    })
}

/// All NaNs are stored alike.
#[inline]
fn canonical(sample: Sample) -> Sample {
    const NAN: f64 = f64::from_bits(0x7ff8 << 48);
    if sample.is_number() { sample } else { Sample { value: NAN, ..sample } }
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
    pub(crate) retention: Time,
}

impl History {
    /// The earliest time that is retained.
    #[inline]
    pub(crate) fn horizon(&self) -> Time {
        match self.last() {
            Some(last) if self.retention > 0 => (last.time - self.retention).max(0),
            _ => 0,
        }
    }

    pub(crate) fn retained(&self) -> Span {
        Span { from: self.horizon(), ..Span::ALL }
    }

    #[inline]
    pub(crate) fn last(&self) -> Option<Sample> {
        self.samples.last()
    }

    pub(crate) fn len(&self) -> usize {
        self.samples.len() - self.samples.range(self.retained().before(), Order::Forward).count()
    }

    pub(crate) fn range(&self, span: Span, order: Order) -> impl Iterator<Item = Sample> {
        self.samples.range(span.within(self.retained()), order)
    }

    /// Drops the lingering samples, which in Slotwise 0.1.0 could not come back.
    pub(crate) fn purge(&mut self) {
        self.samples.remove(self.retained().before());
    }

    /// Finds a lingering sample too.
    pub(crate) fn get(&self, time: Time) -> Option<Sample> {
        self.samples.range(Span::at(time), Order::Forward).next()
    }

    /// Adds a sample within the chunks that there are. Gives what was stored, and whether its time
    /// is new.
    pub(crate) fn put(
        &mut self,
        sample: Sample,
        policy: DuplicatePolicy,
    ) -> Outcome<(Sample, bool)> {
        let old = self.get(sample.time);
        let value = old.map_or(Ok(sample.value), |old| resolve(policy, old.value, sample.value))?;
        let sample = canonical(Sample { value, ..sample });
        self.samples.put(sample);
        Ok((sample, old.is_none()))
    }
}

/// A link counts only while both ends name each other, so either may vanish without notice.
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

pub(crate) struct Series {
    pub(crate) history: History,
    /// `None` to follow `ts-duplicate-policy`.
    pub(crate) duplicates: Option<DuplicatePolicy>,
    pub(crate) tolerance: Tolerance,
    pub(crate) labels: Labels,
    pub(crate) role: Role,
}

/// What COPY makes, which has no part in compaction.
impl Clone for Series {
    fn clone(&self) -> Self {
        let (history, labels) = (self.history.clone(), self.labels.clone());
        Self { history, labels, role: Role::Alone, ..*self }
    }
}

/// What a write calls for in other series, by their keys.
pub(crate) type Edits = Vec<(Box<[u8]>, Edit)>;

/// What has become of a sample that is not refused.
pub(crate) enum Added {
    Stored(Edits),
    /// In favour of the last one, which has this time.
    Ignored(Time),
}

impl Series {
    pub(crate) fn rules(&self) -> &[Rule] {
        match &self.role {
            Role::Source(rules) => rules,
            _ => &[],
        }
    }

    /// The rules, and the samples that they sum up.
    #[inline]
    fn rules_mut(&mut self) -> (&mut [Rule], &History) {
        match &mut self.role {
            Role::Source(rules) => (rules, &self.history),
            _ => (&mut [], &self.history),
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

    pub(crate) fn add_rule(&mut self, rule: Rule) {
        match &mut self.role {
            Role::Source(rules) => rules.push(rule),
            role => *role = Role::Source(vec![rule]),
        }
    }

    pub(crate) fn retain_rules(&mut self, keep: impl FnMut(&Rule) -> bool) {
        if let Role::Source(rules) = &mut self.role {
            rules.retain(keep);
        }
    }

    pub(crate) fn set_retention(&mut self, retention: Time) {
        self.history.retention = retention;
        self.rules_mut().0.iter_mut().for_each(|rule| rule.checkpoints.clear());
    }

    /// False if [`add`](Self::add) appends the sample under any policy.
    pub(crate) fn consults_policy(&self, sample: Sample) -> bool {
        self.history.last().is_some_and(|last| sample.time - last.time <= self.tolerance.time)
    }

    #[inline]
    pub(crate) fn add(&mut self, sample: Sample, policy: DuplicatePolicy) -> Outcome<Added> {
        let (last, horizon) = (self.history.last(), self.history.horizon());
        if let Some(last) = last
            && policy == DuplicatePolicy::Last
            && (0..=self.tolerance.time).contains(&(sample.time - last.time))
            && (sample.value - last.value).abs() <= self.tolerance.value
        {
            return Ok(Added::Ignored(last.time));
        }
        let edits = if last.is_none_or(|last| last.time < sample.time) {
            let sample = canonical(sample);
            self.history.samples.append(sample, horizon);
            self.follow_rules(|rule, _| rule.after_append(sample))
        } else if sample.time < horizon {
            return Err(TOO_OLD);
        } else {
            let (sample, is_new) = self.history.put(sample, policy)?;
            self.follow_rules(|rule, source| rule.after_put(source, sample, is_new))
        };
        Ok(Added::Stored(edits))
    }

    /// Refuses a removal after which `rule` could not sum up a bucket anew.
    pub(crate) fn check_removal(&self, span: Span, rule: &Rule) -> Outcome {
        let is_whole = rule.buckets.around(span.from).from >= self.history.horizon();
        is_whole.then_some(()).ok_or(BUCKET_EXPIRED)
    }

    /// Removes and counts the samples in a span, lingering ones included.
    pub(crate) fn remove(&mut self, span: Span) -> (usize, Edits) {
        let newest = self.history.last().map_or(0, |last| last.time);
        let count = self.history.samples.remove(span);
        (count, self.follow_rules(|rule, source| rule.after_removal(source, span, newest)))
    }

    /// Completes an [`Edit::Reopen`], which has taken the sample at `time` from `destination`.
    pub(crate) fn reopen(&mut self, destination: &[u8], time: Time) {
        let (rules, source) = self.rules_mut();
        if let Some(rule) = rules.iter_mut().find(|rule| *rule.destination == *destination) {
            rule.reopen(source, time);
        }
    }

    #[inline]
    fn follow_rules<I: IntoIterator<Item = Edit>>(
        &mut self,
        follow: impl Fn(&mut Rule, &History) -> I,
    ) -> Edits {
        let (mut edits, (rules, source)) = (Edits::new(), self.rules_mut());
        for rule in rules {
            for edit in follow(rule, source) {
                edits.push((rule.destination.clone(), edit));
            }
        }
        edits
    }
}
