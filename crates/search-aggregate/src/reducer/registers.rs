//! HLL and HLL_SUM: a small HyperLogLog that one GROUPBY makes as a text, and a later one merges.

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::Xxh3Default;

use crate::Value;

const BITS: u8 = 8;
const LEN: usize = 1 << BITS;
const HEADER: [u8; 5] = [0, 0, 0, 0, BITS];

/// Is empty until something is added.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Registers(Vec<u8>);

impl Registers {
    fn raise(&mut self, index: usize, rank: u8) {
        self.0.resize(LEN, 0);
        self.0[index] = self.0[index].max(rank);
    }

    fn raise_all(&mut self, ranks: &[u8]) {
        ranks.iter().enumerate().for_each(|(index, &rank)| self.raise(index, rank));
    }

    pub(super) fn add(&mut self, value: &Value) {
        let mut hasher = Xxh3Default::new();
        value.hash(&mut hasher);
        let hash = hasher.finish();
        self.raise(hash as usize % LEN, hash.leading_zeros() as u8 + 1);
    }

    /// Passes over a text that HLL has not made.
    pub(super) fn add_serialized(&mut self, text: &[u8]) {
        if let Some(ranks) = text.strip_prefix(&HEADER).filter(|ranks| ranks.len() == LEN) {
            self.raise_all(ranks);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.raise_all(&other.0);
    }

    pub(super) fn is_plausible(&self) -> bool {
        self.0.len() <= LEN
    }

    pub(super) fn heap_size(&self) -> usize {
        self.0.len()
    }

    pub(super) fn serialize(mut self) -> Vec<u8> {
        self.0.resize(LEN, 0);
        [&HEADER[..], &self.0].concat()
    }

    pub(super) fn estimate(mut self) -> f64 {
        self.0.resize(LEN, 0);
        let len = LEN as f64;
        let harmonic: f64 = self.0.iter().map(|&rank| 0.5f64.powi(rank.into())).sum();
        let raw = 0.7213 / (1.0 + 1.079 / len) * len * len / harmonic;
        let empty = self.0.iter().filter(|&&rank| rank == 0).count() as f64;
        // While registers are empty, their number tells more than the ranks do.
        (if raw <= 2.5 * len && empty > 0.0 { len * (len / empty).ln() } else { raw }).round()
    }
}
