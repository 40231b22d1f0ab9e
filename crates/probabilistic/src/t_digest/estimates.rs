//! What merged centroids say about the observations.
//!
//! Half of a centroid's weight lies on each side of its mean, and values between two means are
//! interpolated. A centroid of weight 1, the minimum and the maximum are exact points. Without a merged
//! centroid, each estimate is NaN.

use super::centroids::{Centroid, Centroids};

impl Centroid {
    fn half(self) -> f64 {
        self.weight as f64 / 2.0
    }

    /// The weight on each side of the mean that takes no part in interpolation.
    fn exact_half(self) -> f64 {
        if self.weight == 1 { 0.5 } else { 0.0 }
    }
}

impl Centroids {
    fn centroids(&self) -> &[Centroid] {
        &self.nodes[..self.merged_len]
    }

    fn neighbours(&self) -> impl Iterator<Item = (Centroid, Centroid)> {
        self.centroids().windows(2).map(|pair| (pair[0], pair[1]))
    }

    fn total(&self) -> f64 {
        self.merged_weight as f64
    }

    pub(super) fn quantile(&self, fraction: f64) -> f64 {
        let (first, last) = match *self.centroids() {
            [] => return f64::NAN,
            [only] => return only.mean,
            [first, .., last] => (first, last),
        };
        let rank = fraction * self.total();
        let from_end = self.total() - rank;
        if first.weight > 1 && rank < first.half() {
            self.min + (rank - 1.0) / (first.half() - 1.0) * (first.mean - self.min)
        } else if rank > (self.merged_weight - 1) as f64 {
            self.max
        } else if last.weight > 1 && from_end <= last.half() {
            self.max - (from_end - 1.0) / (last.half() - 1.0) * (self.max - last.mean)
        } else {
            self.value_between_means(rank).unwrap_or_else(|| {
                let pull = -from_end - last.half();
                blend((last.mean, pull), (self.max, last.half() - pull))
            })
        }
    }

    fn value_between_means(&self, rank: f64) -> Option<f64> {
        let mut start = self.centroids()[0].half();
        for (left, right) in self.neighbours() {
            let end = start + (left.half() + right.half());
            if end > rank {
                let (behind, ahead) = (rank - start, end - rank);
                return Some(if left.weight == 1 && behind < 0.5 {
                    left.mean
                } else if right.weight == 1 && ahead <= 0.5 {
                    right.mean
                } else {
                    let pulls = (ahead - right.exact_half(), behind - left.exact_half());
                    blend((left.mean, pulls.0), (right.mean, pulls.1))
                });
            }
            start = end;
        }
        None
    }

    /// As [`quantile`](Self::quantile), but the whole of the first rank gives the minimum.
    pub(super) fn ranked_quantile(&self, fraction: f64) -> f64 {
        let is_first = self.merged_len > 1 && fraction * self.total() < 1.0;
        if is_first { self.min } else { self.quantile(fraction) }
    }

    /// The fraction of observations below `value`, counting half of those that equal it.
    pub(super) fn cdf(&self, value: f64) -> f64 {
        // The weight from an extreme up to a value that lies `gap` from it, before the nearest mean.
        let tail = |gap: f64, width: f64, nearest: Centroid| {
            if gap == 0.0 { 0.5 } else { 1.0 + gap / width * (nearest.half() - 1.0) }
        };
        match *self.centroids() {
            [] => f64::NAN,
            _ if value < self.min => 0.0,
            _ if value > self.max => 1.0,
            [_] => 0.5,
            [first, ..] if value < first.mean => {
                tail(value - self.min, first.mean - self.min, first) / self.total()
            }
            [.., last] if value > last.mean => {
                1.0 - tail(self.max - value, self.max - last.mean, last) / self.total()
            }
            _ => match self.rank_between_means(value) {
                Some(rank) => rank / self.total(),
                None => 1.0 - 0.5 / self.total(),
            },
        }
    }

    fn rank_between_means(&self, value: f64) -> Option<f64> {
        let mut below = 0.0;
        for (place, (left, right)) in self.neighbours().enumerate() {
            if left.mean == value {
                let equal = self.centroids()[place..].iter().take_while(|it| it.mean == value);
                return Some(below + equal.map(|it| it.half()).sum::<f64>());
            } else if left.mean < value && value < right.mean {
                let spread = left.half() + right.half() - left.exact_half() - right.exact_half();
                return Some(match (left.weight, right.weight) {
                    (1, 1) => below + 1.0,
                    _ => {
                        let start = below + left.half() + left.exact_half();
                        start + spread * (value - left.mean) / (right.mean - left.mean)
                    }
                });
            }
            below += left.weight as f64;
        }
        None
    }

    /// The mean of the observations between two quantiles.
    pub(super) fn trimmed_mean(&self, low: f64, high: f64) -> f64 {
        if let [only] = self.centroids() {
            return only.mean;
        }
        let (start, end) = ((self.total() * low).floor(), (self.total() * high).ceil());
        let (mut below, mut sum, mut count) = (0.0, 0.0, 0.0);
        for &Centroid { mean, weight } in self.centroids() {
            let weight = weight as f64;
            let kept = (weight - (start - below).clamp(0.0, weight)).min(end - below);
            (below, sum, count) = (below + weight, sum + mean * kept, count + kept);
            if below >= end {
                break;
            }
        }
        sum / count
    }
}

/// The weighted mean of two values, which rounding cannot take outside them.
fn blend(a: (f64, f64), b: (f64, f64)) -> f64 {
    let ((low, low_weight), (high, high_weight)) = if a.0 <= b.0 { (a, b) } else { (b, a) };
    let mean = (low * low_weight + high * high_weight) / (low_weight + high_weight);
    let capped = if mean < high { mean } else { high };
    if low > capped { low } else { capped }
}
