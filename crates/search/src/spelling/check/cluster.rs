//! FT.SPELLCHECK between the nodes of a cluster. The words of included dictionaries are the coordinator's.

use std::sync::Arc;

use slotwise_engine::{Context, Outcome};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Finding, Share, SpellCheck};
use crate::catalog::Index;
use crate::commands::cluster::{Clustered, MAX_COUNT};
use crate::request::Timeout;

impl Clustered for SpellCheck {
    type Answer = Share;

    const READS_TERMS: bool = true;

    fn index(check: &Self) -> &Arc<Index> {
        &check.index
    }

    fn timeout(check: &Self) -> Option<Timeout> {
        Some(check.timeout)
    }

    /// Each node's own excluded dictionaries decide which words it looks for.
    fn fingerprint(check: &Self) -> u64 {
        check.words.iter().fold(0, |hash, word| xxh3_64_with_seed(&word.text, hash))
    }

    fn pack(check: &Self, shares: Vec<Share>) -> Outcome<Share> {
        let mut all = Share { documents: 0, findings: vec![Finding::default(); check.words.len()] };
        for share in shares {
            all.documents += share.documents;
            for (all, Finding { is_indexed, near }) in all.findings.iter_mut().zip(share.findings) {
                all.is_indexed |= is_indexed;
                near.into_iter().for_each(|(text, candidate)| all.add(text, candidate));
            }
        }
        Ok(all)
    }

    fn unpack(_: &Context, check: &Self, share: Share) -> Option<Share> {
        let counts = share.findings.iter().flat_map(|it| it.near.values().map(|it| it.documents));
        let is_plausible = counts.chain([share.documents]).all(|count| count <= MAX_COUNT);
        (is_plausible && share.findings.len() == check.words.len()).then_some(share)
    }
}
