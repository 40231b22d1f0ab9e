//! The heaviest keys of a stream of weighted uses, in bounded memory.
//!
//! This is Space-Saving, with evictions in batches. A new key is credited with the *floor*, the
//! most that any evicted key can have weighed. When the table is full, the lighter half goes and
//! the floor rises. The floor never passes the total divided by [`KEPT`], so a heavier key is never
//! lost. Reports leave the credit out, so no figure is too high, nor too low by more than the floor.

use std::cmp::Reverse;

use ahash::HashMap;

/// The most keys that survive an eviction, which comes at twice as many.
const KEPT: usize = 256;
/// A longer name is kept only in part, since a name can have hundreds of megabytes.
const MAX_NAME_LEN: usize = 1024;

#[derive(Default)]
pub(super) struct Ranking {
    /// By the hash of the key's whole name.
    entries: HashMap<u64, Entry>,
    floor: u64,
}

struct Entry {
    key: HotKey,
    /// The floor when the key came in.
    credit: u64,
}

#[derive(Clone)]
pub(super) struct HotKey {
    pub(super) name: Box<[u8]>,
    pub(super) weight: u64,
}

impl Entry {
    fn upper_bound(&self) -> u64 {
        self.credit + self.key.weight
    }
}

impl Ranking {
    pub(super) fn add(&mut self, name: &[u8], weight: u64) {
        let hash = self.entries.hasher().hash_one(name);
        let entry = self.entries.entry(hash).or_insert_with(|| Entry {
            key: HotKey { name: abridged(name), weight: 0 },
            credit: self.floor,
        });
        entry.key.weight += weight;
        if self.entries.len() == 2 * KEPT {
            self.evict();
        }
    }

    fn evict(&mut self) {
        let mut bounds: Vec<_> = self.entries.values().map(Entry::upper_bound).collect();
        self.floor = *bounds.select_nth_unstable_by_key(KEPT, |&bound| Reverse(bound)).1;
        self.entries.retain(|_, entry| entry.upper_bound() > self.floor);
    }

    /// The `count` heaviest keys, in no order.
    pub(super) fn heaviest(&self, count: usize) -> Vec<HotKey> {
        let mut keys: Vec<_> = self.entries.values().map(|entry| &entry.key).collect();
        if count < keys.len() {
            keys.select_nth_unstable_by_key(count, |key| key.order());
        }
        keys.into_iter().take(count).cloned().collect()
    }
}

impl HotKey {
    /// Sorts the heaviest first, and equal weights by name.
    pub(super) fn order(&self) -> (Reverse<u64>, &[u8]) {
        (Reverse(self.weight), &self.name)
    }
}

/// In the slow log's form.
fn abridged(name: &[u8]) -> Box<[u8]> {
    match name.split_at_checked(MAX_NAME_LEN) {
        Some((head, rest @ [_, ..])) => {
            [head, format!("... ({} more bytes)", rest.len()).as_bytes()].concat().into()
        }
        _ => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_never_too_high_and_heavy_keys_are_never_lost() {
        for seed in 0..4 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut ranking, mut exact) = (Ranking::default(), HashMap::<_, u64>::default());
            for step in 0..20_000 {
                // The hot keys change as the stream goes on, so that some come to a full table.
                let id =
                    if rng.u8(..10) == 0 { step / 5000 * 3 + rng.u32(..3) } else { rng.u32(..) };
                let (name, weight) = (id.to_string().into_bytes(), rng.u64(..100));
                ranking.add(&name, weight);
                *exact.entry(name).or_default() += weight;
                assert!(ranking.entries.len() < 2 * KEPT);
            }
            let tolerance = exact.values().sum::<u64>() / KEPT as u64;
            let reported = ranking.heaviest(usize::MAX).into_iter();
            let reported: HashMap<_, _> = reported.map(|key| (key.name, key.weight)).collect();
            for (name, &weight) in &exact {
                let figure = reported.get(&name[..]).copied().unwrap_or(0);
                assert!(figure <= weight && weight <= figure + tolerance, "seed {seed}");
            }
            let is_hot = |key: &HotKey| (0..12).any(|id| *key.name == *id.to_string().as_bytes());
            assert_eq!(ranking.heaviest(12).into_iter().filter(is_hot).count(), 12, "seed {seed}");
        }
    }

    #[test]
    fn long_names_are_abridged_but_stay_apart() {
        let mut ranking = Ranking::default();
        for last in *b"aba" {
            ranking.add(&[&[b'x'; 5023][..], &[last]].concat(), 1);
        }
        let [key] = &ranking.heaviest(1)[..] else { panic!("one key was asked for") };
        assert_eq!(key.weight, 2);
        assert_eq!(key.name[MAX_NAME_LEN..], *b"... (4000 more bytes)");
    }
}
