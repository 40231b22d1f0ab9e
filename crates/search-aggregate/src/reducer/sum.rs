//! Sums that do not depend on the order of their terms, since they are rounded only at the end.

use smallvec::SmallVec;

/// Terms from here up are summed apart, divided by `SCALE`. So no sum overflows on the way.
const HUGE: f64 = 1e270;
const SCALE: f64 = (1u128 << 127) as f64;

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Sum {
    count: usize,
    ordinary: Expansion,
    rare: Option<Box<Rare>>,
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Rare {
    huge: Expansion,
    /// The sum of the infinities and NaNs.
    unbounded: f64,
}

impl Sum {
    #[inline]
    pub(super) fn add(&mut self, term: f64) {
        self.count += 1;
        if term.abs() < HUGE {
            self.ordinary.add(term);
        } else if term.is_finite() {
            self.rare.get_or_insert_default().huge.add(term / SCALE);
        } else {
            self.rare.get_or_insert_default().unbounded += term;
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.ordinary.merge(&other.ordinary);
        if let Some(theirs) = &other.rare {
            let ours = self.rare.get_or_insert_default();
            ours.huge.merge(&theirs.huge);
            ours.unbounded += theirs.unbounded;
        }
    }

    /// Each part has a bit of its own, of the some two thousand that doubles span.
    pub(super) fn is_plausible(&self) -> bool {
        let mut all = self.rare.iter().map(|rare| &rare.huge).chain([&self.ordinary]);
        self.count <= crate::portable::MAX_COUNT && all.all(|it| it.0.len() <= 2100)
    }

    /// As in Redis, NaN if there are no terms.
    pub(super) fn total(&self) -> f64 {
        match &self.rare {
            _ if self.count == 0 => f64::NAN,
            None => self.ordinary.rounded(),
            Some(rare) if rare.unbounded != 0.0 => rare.unbounded,
            Some(rare) => rare.huge.rounded() * SCALE + self.ordinary.rounded(),
        }
    }

    pub(super) fn mean(&self) -> f64 {
        self.total() / self.count as f64
    }
}

impl FromIterator<f64> for Sum {
    fn from_iter<I: IntoIterator<Item = f64>>(terms: I) -> Self {
        let mut sum = Self::default();
        terms.into_iter().for_each(|term| sum.add(term));
        sum
    }
}

/// Shewchuk's expansion: numbers whose bits do not overlap, from the smallest up. Their sum is exact.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
#[serde(from = "Vec<f64>", into = "Vec<f64>")]
struct Expansion(SmallVec<[f64; 2]>);

impl From<Vec<f64>> for Expansion {
    fn from(parts: Vec<f64>) -> Self {
        Self(parts.into())
    }
}

impl From<Expansion> for Vec<f64> {
    fn from(expansion: Expansion) -> Self {
        expansion.0.into_vec()
    }
}

/// The rounded sum, and what the rounding lost.
#[inline]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

impl Expansion {
    #[inline]
    fn add(&mut self, mut carry: f64) {
        let (parts, mut kept) = (&mut self.0[..], 0);
        for index in 0..parts.len() {
            (carry, parts[kept]) = two_sum(carry, parts[index]);
            kept += usize::from(parts[kept] != 0.0);
        }
        self.0.truncate(kept);
        self.0.push(carry);
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|&part| self.add(part));
    }

    /// The nearest number to the exact sum.
    fn rounded(&self) -> f64 {
        let (mut parts, mut sum) = (self.0.iter().rev(), 0.0);
        while let Some(&part) = parts.next() {
            let lost;
            (sum, lost) = two_sum(sum, part);
            if lost != 0.0 {
                // If exactly half a unit was lost, the smaller parts break the tie.
                let leans_further = parts.next().is_some_and(|next| next.signum() == lost.signum());
                let further = sum + 2.0 * lost;
                return if leans_further && further - sum == 2.0 * lost { further } else { sum };
            }
        }
        sum
    }
}
