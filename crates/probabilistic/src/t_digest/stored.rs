//! Redis's stored form: a header, the merged centroids' means, and their weights as doubles.
//!
//! The form has no place for the buffer. A sole observation, which is never merged, comes back from
//! the minimum. Redis merges any other buffer first, but a replica must not, or its files would fall
//! out of step with the primary's stream. So a replica stores each buffered node as a merged centroid,
//! and puts what undoes that into the weights' fractions, which Redis drops:
//!
//! | Number | Its fraction, in units of [`UNIT`] |
//! |---|---|
//! | A node's weight | The node's place before sorting |
//! | The merged weight | How many nodes are the buffer |

use slotwise_engine::module::{Input, Malformed, Output};

use super::centroids::{Centroid, Centroids};

/// Leaves 35 of a double's bits for the whole part of a weight.
const UNIT: f64 = 1.0 / (1 << 18) as f64;

const INCONSISTENT: Malformed = Malformed("a t-digest's counts do not agree");

/// A weight, and the small number in its fraction.
#[derive(Clone, Copy)]
struct Weight(i64, usize);

impl Weight {
    fn save(self, out: &mut Output) {
        out.double(self.0 as f64 + self.1 as f64 * UNIT);
    }

    fn load(input: &mut Input) -> Result<Self, Malformed> {
        let number = input.double()?;
        if !(0.0..=i64::MAX as f64).contains(&number) {
            return Err(Malformed("a t-digest's weight is out of range"));
        }
        Ok(Self(number as i64, (number.fract() / UNIT) as usize))
    }
}

impl Centroids {
    /// Saves a digest whose buffer has been merged.
    pub(super) fn save(&self, out: &mut Output) {
        let nodes = self.nodes[..self.merged_len].iter().map(|it| (it.mean, Weight(it.weight, 0)));
        let buffer = (self.nodes.len() - self.merged_len, self.buffered_weight);
        self.save_nodes(&Vec::from_iter(nodes), Weight(self.merged_weight, 0), buffer, out);
    }

    /// Whether there is a buffer, and the weights' fractions have room to describe it.
    pub(super) fn can_save_buffer(&self) -> bool {
        self.has_buffer()
            && self.nodes.len() as f64 * UNIT < 1.0
            && self.observations() as f64 * f64::EPSILON < 2.0 * UNIT
    }

    pub(super) fn save_with_buffer(&self, out: &mut Output) {
        let nodes =
            self.nodes.iter().zip(0..).map(|(it, place)| (it.mean, Weight(it.weight, place)));
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let total = Weight(self.observations(), self.nodes.len() - self.merged_len);
        self.save_nodes(&nodes, total, (0, 0), out);
    }

    fn save_nodes(
        &self,
        nodes: &[(f64, Weight)],
        merged_weight: Weight,
        (buffered_len, buffered_weight): (usize, i64),
        out: &mut Output,
    ) {
        for number in [self.compression as f64, self.min, self.max] {
            out.double(number);
        }
        for number in [self.capacity(), nodes.len() as i64, buffered_len as i64, self.merges] {
            out.signed(number);
        }
        merged_weight.save(out);
        Weight(buffered_weight, 0).save(out);
        nodes.iter().for_each(|&(mean, _)| out.double(mean));
        nodes.iter().for_each(|&(_, weight)| weight.save(out));
    }

    /// Means may be anything, since merging huge values makes them infinite or NaN. Weights need not
    /// add up, since Redis loads a sole observation as a centroid of weight 0.
    pub(super) fn load(input: &mut Input) -> Result<Self, Malformed> {
        let mut digest = Self::new(input.double()? as i64)
            .ok_or(Malformed("a t-digest's compression is out of range"))?;
        (digest.min, digest.max) = (input.double()?, input.double()?);
        let [capacity, len, _unstored_len] = [input.signed()?, input.signed()?, input.signed()?];
        digest.merges = input.signed()?;
        let Weight(total, buffered_len) = Weight::load(input)?;
        let Weight(unstored_weight, _) = Weight::load(input)?;
        if capacity != digest.capacity() || len < 0 {
            return Err(INCONSISTENT);
        }
        let means: Vec<_> = (0..len).map(|_| input.double()).collect::<Result<_, _>>()?;
        let nodes = means.into_iter().map(|mean| {
            Weight::load(input).map(|Weight(weight, place)| (place, Centroid { mean, weight }))
        });
        let mut nodes: Vec<_> = nodes.collect::<Result<_, _>>()?;
        nodes.sort_by_key(|&(place, _)| place);
        digest.nodes = nodes.iter().map(|&(_, centroid)| centroid).collect();
        digest.merged_len = nodes.len().checked_sub(buffered_len).ok_or(INCONSISTENT)?;
        let merged_weight = digest.nodes[digest.merged_len..]
            .iter()
            .try_fold(total, |rest, it| Some(rest - it.weight).filter(|&rest| rest >= 0));
        digest.merged_weight = merged_weight.ok_or(INCONSISTENT)?;
        digest.buffered_weight = total - digest.merged_weight;
        match (total, unstored_weight) {
            (_, 0) => {}
            (0, 1) => {
                digest.nodes.push(Centroid { mean: digest.min, weight: 1 });
                digest.buffered_weight = 1;
            }
            _ => return Err(INCONSISTENT),
        }
        Ok(digest)
    }
}
