//! Summaries of per-round measurements. Quartiles, because a disturbed round is an outlier.

use std::fmt;

/// The value below which `share` of the samples lie. There must be at least one.
pub(crate) fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}

/// The bounds within which the median of the samples' source lies, with 95% confidence. The number
/// of samples below it is binomial, so this assumes only that they are independent.
pub(crate) fn median_interval(samples: &[f64]) -> [f64; 2] {
    let reach = (1.96 / 2.0 / (samples.len() as f64).sqrt()).min(0.5);
    [0.5 - reach, 0.5 + reach].map(|share| quantile(samples, share))
}

/// Divides round by round, which cancels whatever slowed both sides of a round alike.
pub(crate) fn ratios(numerators: &[f64], denominators: &[f64]) -> Vec<f64> {
    numerators.iter().zip(denominators).map(|(n, d)| n / d).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Quartiles {
    pub(crate) lower: f64,
    pub(crate) median: f64,
    pub(crate) upper: f64,
}

impl Quartiles {
    /// There must be at least one sample.
    pub(crate) fn of(samples: &[f64]) -> Self {
        let [lower, median, upper] = [0.25, 0.5, 0.75].map(|share| quantile(samples, share));
        Quartiles { lower, median, upper }
    }

    pub(crate) fn of_ratios(numerators: &[f64], denominators: &[f64]) -> Self {
        Self::of(&ratios(numerators, denominators))
    }

    /// The ratios to the peer that does better over the whole run. Taking the better one of each
    /// round would make two equal peers look faster than either is.
    pub(crate) fn against_faster(peers: [&[f64]; 2], ours: &[f64]) -> Self {
        let [first, second] = peers.map(|peer| Self::of_ratios(peer, ours));
        if first.median <= second.median { first } else { second }
    }
}

impl fmt::Display for Quartiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} ({:.2}–{:.2})", self.median, self.lower, self.upper)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quartiles_interpolate() {
        assert_eq!(Quartiles::of(&[4.0, 1.0, 3.0, 2.0]).to_string(), "2.50 (1.75–3.25)");
        assert_eq!(Quartiles::of(&[7.0]).to_string(), "7.00 (7.00–7.00)");
    }

    #[test]
    fn the_interval_holds_the_true_median_nineteen_times_in_twenty() {
        let mut rng = fastrand::Rng::with_seed(1);
        let hits = (0..2000).filter(|_| {
            let skewed: Vec<_> = (0..201).map(|_| rng.f64().recip()).collect();
            let [lower, upper] = median_interval(&skewed);
            (lower..=upper).contains(&2.0)
        });
        let hits = hits.count();
        assert!((1860..1940).contains(&hits), "{hits}");
    }

    #[test]
    fn pairing_cancels_drift_and_ignores_an_outlier() {
        let ours = [100.0, 200.0, 400.0, 100.0, 900.0];
        let peer = [200.0, 400.0, 800.0, 200.0, 200.0];
        assert_eq!(Quartiles::of_ratios(&peer, &ours).to_string(), "2.00 (2.00–2.00)");
    }

    #[test]
    fn the_faster_peer_is_chosen_once() {
        let (ours, fast, slow) = ([1.0; 3], [2.0, 3.0, 9.0], [4.0, 4.0, 1.0]);
        assert_eq!(Quartiles::against_faster([&fast, &slow], &ours).median, 3.0);
        assert_eq!(Quartiles::against_faster([&slow, &fast], &ours).median, 3.0);
    }
}
