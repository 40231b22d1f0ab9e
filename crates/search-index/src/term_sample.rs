//! Counting the different terms of partitions that are on several servers.
//!
//! Each term in a sample stands for some terms of its partition. A term that `n` partitions have counts as one `n`th
//! in each. The result is exact while the samples are complete.

use serde::{Deserialize, Serialize};

use crate::SharedVocabulary;

const TERMS_PER_SERVER: usize = 4096;
const MAX_TERMS: usize = 4 * TERMS_PER_SERVER;

/// Terms, each with how many it stands for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TermSample(Vec<(Vec<u8>, f64)>);

impl TermSample {
    pub fn of(vocabularies: &[SharedVocabulary]) -> Self {
        let mut all = Vec::new();
        for vocabulary in vocabularies {
            let terms = &vocabulary.read().terms;
            let sample =
                Vec::from_iter(terms.sample(TERMS_PER_SERVER.div_ceil(vocabularies.len())));
            let weight = terms.len() as f64 / sample.len() as f64;
            all.extend(sample.into_iter().map(|term| (term.to_vec(), weight)));
        }
        Self(all)
    }

    pub fn join(samples: Vec<Self>) -> Self {
        let all = Vec::from_iter(samples.into_iter().flat_map(|sample| sample.0));
        let step = all.len().div_ceil(MAX_TERMS).max(1);
        Self(all.into_iter().step_by(step).map(|(term, it)| (term, it * step as f64)).collect())
    }

    /// For each term, how many of the vocabularies have it. `None` if the sample is larger than any real one.
    pub fn occurrences(&self, vocabularies: &[SharedVocabulary]) -> Option<Vec<u32>> {
        let mut counts = vec![0; Some(self.0.len()).filter(|&len| len <= MAX_TERMS)?];
        for vocabulary in vocabularies {
            let terms = &vocabulary.read().terms;
            for (count, (term, _)) in counts.iter_mut().zip(&self.0) {
                *count += u32::from(terms.find(term).is_some());
            }
        }
        Some(counts)
    }

    /// Takes the [`occurrences`](Self::occurrences) on each server.
    pub fn distinct_terms(&self, occurrences: &[&[u32]]) -> usize {
        let shares = self.0.iter().enumerate().map(|(at, (_, weight))| {
            let counts = occurrences.iter().filter_map(|counts| counts.get(at));
            weight / counts.map(|&count| f64::from(count)).sum::<f64>().max(1.0)
        });
        shares.sum::<f64>().round() as usize
    }
}
