//! Summing up a bucket anew after a change, in time that does not grow with the bucket.
//!
//! A stretch of time with few samples is summed up in order. Any other is the sum of its halves,
//! and the sums that a change has not touched are still there from the last time. The halves depend
//! only on the samples, so a server that has kept no sums, such as a new replica, rounds alike.

use std::collections::VecDeque;

use slotwise_collections::block_size;

use crate::aggregate::Summary;
use crate::samples::{Order, Sample, Span};
use crate::series::History;

/// The most samples that are summed up in order.
const MAX_LEAF_LEN: usize = if cfg!(test) { 3 } else { 128 };
/// The buckets whose sums are kept. Under `twa`, one write may sum up three.
const MAX_TREES: usize = 8;

/// The partial sums of the large buckets that were last summed up, the latest at the end.
#[derive(Clone, Default)]
pub(crate) struct Summaries(Vec<Tree>);

#[derive(Clone)]
struct Tree {
    bucket: Span,
    /// The part of the bucket whose samples were summed up.
    counted: Span,
    root: Node,
}

#[derive(Clone, Default)]
struct Node {
    /// `None` if a sample in the node's stretch of time has changed.
    summary: Option<Summary>,
    halves: Option<Box<[Node; 2]>>,
}

impl Summaries {
    /// Sums up the samples that `source` has in `bucket`, except the source's last sample.
    pub(crate) fn of(&mut self, source: &History, bucket: Span) -> Summary {
        let to = source.last().map_or(-1, |newest| newest.time - 1);
        let counted = bucket.within(Span { from: source.horizon(), to });
        let mut root = Node::default();
        if let Some(index) = self.0.iter().position(|tree| tree.bucket == bucket) {
            let tree = self.0.remove(index);
            root = tree.root;
            // Appending and retention move the ends, and tell nobody.
            for (old, new) in [(tree.counted.from, counted.from), (tree.counted.to, counted.to)] {
                if old != new {
                    root.forget(bucket, Span { from: old.min(new), to: old.max(new) });
                }
            }
        }
        let summary = root.renew(bucket, source, counted);
        if root.halves.is_some() {
            if self.0.len() == MAX_TREES {
                self.0.remove(0);
            }
            self.0.push(Tree { bucket, counted, root });
        }
        summary
    }

    /// Must follow every write ahead of the source's last sample.
    pub(crate) fn forget(&mut self, changed: Span) {
        self.0.iter_mut().for_each(|tree| tree.root.forget(tree.bucket, changed));
    }

    /// Must follow every removal, after which appending may change what had been summed up.
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn memory_usage(&self) -> usize {
        let nodes: usize = self.0.iter().map(|tree| tree.root.memory_usage()).sum();
        block_size(self.0.capacity() * size_of::<Tree>()) + nodes
    }
}

impl Node {
    /// Takes the samples of `span` from the front of `samples`, reading each only once.
    fn build(
        span: Span,
        ahead: &mut VecDeque<Sample>,
        samples: &mut impl Iterator<Item = Sample>,
    ) -> Self {
        ahead.extend(samples.take(MAX_LEAF_LEN + 1 - ahead.len()));
        let len = ahead.partition_point(|sample| sample.time <= span.to);
        if len <= MAX_LEAF_LEN {
            return Self { summary: Some(ahead.drain(..len).collect()), halves: None };
        }
        let halves = halve(span).map(|half| Self::build(half, ahead, samples));
        let summary = halves.iter().filter_map(|half| half.summary).reduce(Summary::followed_by);
        Self { summary, halves: Some(Box::new(halves)) }
    }

    fn renew(&mut self, span: Span, source: &History, counted: Span) -> Summary {
        if let (None, Some([early, late])) = (self.summary, self.halves.as_deref_mut()) {
            let [first, second] = halve(span);
            let summary = early.renew(first, source, counted);
            let summary = summary.followed_by(late.renew(second, source, counted));
            self.summary = Some(summary).filter(|summary| summary.len() > MAX_LEAF_LEN as u64);
        }
        if self.summary.is_none() {
            let mut samples = source.range(span.within(counted), Order::Forward).fuse();
            *self = Self::build(span, &mut VecDeque::new(), &mut samples);
        }
        self.summary.expect("a new node has a summary")
    }

    fn forget(&mut self, span: Span, changed: Span) {
        if span.within(changed).is_empty() {
            return;
        }
        self.summary = None;
        if let Some(halves) = &mut self.halves {
            halves.iter_mut().zip(halve(span)).for_each(|(half, span)| half.forget(span, changed));
        }
    }

    fn memory_usage(&self) -> usize {
        self.halves.as_deref().map_or(0, |[early, late]| {
            block_size(size_of::<[Self; 2]>()) + early.memory_usage() + late.memory_usage()
        })
    }
}

/// `span` is longer than a millisecond.
fn halve(span: Span) -> [Span; 2] {
    let middle = span.from.midpoint(span.to);
    [Span { to: middle, ..span }, Span { from: middle + 1, ..span }]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aggregate::{Aggregator, Buckets, Frame};
    use crate::rule::Edit;
    use crate::samples::{Encoding, Samples};

    #[test]
    fn kept_sums_round_exactly_as_new_ones() {
        let bits = |summary: Summary| {
            [Aggregator::CountAll, Aggregator::Sum, Aggregator::VarSample, Aggregator::Twa]
                .map(|aggregator| summary.value(aggregator, &Frame::default()).to_bits())
        };
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let buckets = Buckets { duration: rng.i64(10..300), alignment: 0 };
            let retention = if seed % 2 == 0 { 0 } else { rng.i64(20..200) };
            let mut source = History::new(Samples::new(Encoding::Compressed, 128), retention);
            let mut kept = Summaries::default();
            for _ in 0..400 {
                let newest = source.last().map_or(0, |newest| newest.time);
                let time =
                    (newest + if rng.bool() { rng.i64(0..5) } else { -rng.i64(0..99) }).max(0);
                if rng.u8(..20) == 0 {
                    let span = Span { from: time, to: time + rng.i64(0..40) };
                    source.apply(Edit::Remove(span));
                    kept.clear();
                } else {
                    source.apply(Edit::Put(Sample { time, value: rng.f64() }));
                    if time < newest {
                        kept.forget(Span::at(time));
                    }
                }
                if rng.bool() {
                    let bucket = buckets.around(time);
                    let new = Summaries::default().of(&source, bucket);
                    assert_eq!(bits(kept.of(&source, bucket)), bits(new), "seed {seed}");
                }
            }
        }
    }
}
