//! The formulas that score a match. They are Redis's, down to which constants have single precision.

use crate::SharedVocabulary;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Scorer {
    #[default]
    Bm25Std,
    /// Gives the scores of `Bm25Std`. Whoever merges the partitions' hits divides them by the highest.
    Bm25StdNorm,
    Bm25StdTanh,
    Bm25,
    TfIdf,
    TfIdfDocNorm,
    DisMax,
    DocScore,
    Hamming,
}

impl Scorer {
    const NAMES: [(Self, &str); 9] = [
        (Self::Bm25Std, "BM25STD"),
        (Self::Bm25StdNorm, "BM25STD.NORM"),
        (Self::Bm25StdTanh, "BM25STD.TANH"),
        (Self::Bm25, "BM25"),
        (Self::TfIdf, "TFIDF"),
        (Self::TfIdfDocNorm, "TFIDF.DOCNORM"),
        (Self::DisMax, "DISMAX"),
        (Self::DocScore, "DOCSCORE"),
        (Self::Hamming, "HAMMING"),
    ];

    pub fn named(name: &[u8]) -> Option<Self> {
        Self::NAMES
            .iter()
            .find(|(_, other)| other.as_bytes().eq_ignore_ascii_case(name))
            .map(|&(scorer, _)| scorer)
    }

    /// How the scorer rates a document's terms, if it looks at them.
    pub(crate) fn family(self) -> Option<Family> {
        match self {
            Self::Bm25Std | Self::Bm25StdNorm | Self::Bm25StdTanh => Some(Family::Bm25Std),
            Self::Bm25 => Some(Family::Bm25),
            Self::TfIdf | Self::TfIdfDocNorm => Some(Family::TfIdf),
            Self::DisMax => Some(Family::DisMax),
            Self::DocScore | Self::Hamming => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Bm25Std,
    Bm25,
    TfIdf,
    DisMax,
}

const K1: f32 = 1.2;

/// A scorer, with the statistics of the whole index.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Formula {
    pub(crate) scorer: Scorer,
    pub(crate) family: Option<Family>,
    document_count: usize,
    pub(crate) mean_length: f64,
    /// What each word of a document adds to BM25's denominator, and what that starts from.
    length_cost: f64,
    base_cost: f64,
}

impl Formula {
    pub(crate) fn new(scorer: Scorer, vocabularies: &[SharedVocabulary]) -> Self {
        let (mut document_count, mut total_length) = (0, 0);
        for vocabulary in vocabularies.iter().map(|vocabulary| vocabulary.read()) {
            document_count += vocabulary.document_count;
            total_length += vocabulary.total_length;
        }
        Self::of(scorer, document_count, total_length)
    }

    pub(crate) fn of(scorer: Scorer, document_count: usize, total_length: u64) -> Self {
        let (mean_length, k1) = (total_length as f64 / document_count.max(1) as f64, f64::from(K1));
        let (base_cost, length_cost) = match scorer {
            Scorer::Bm25 => (k1 * (0.5 + 0.5 * mean_length), 0.0),
            // With no text at all, every document is of the mean length.
            _ if total_length == 0 => (k1, 0.0),
            _ => (k1 * 0.25, k1 * 0.75 / mean_length),
        };
        Self {
            scorer,
            family: scorer.family(),
            document_count,
            mean_length,
            length_cost,
            base_cost,
        }
    }

    /// The inverse document frequency of a term that so many documents have.
    pub(crate) fn idf(&self, count: usize) -> f64 {
        match self.family {
            Some(Family::Bm25Std) => (1.0
                + (self.document_count.saturating_sub(count) as f64 + 0.5) / (count as f64 + 0.5))
                .ln(),
            Some(Family::Bm25 | Family::TfIdf) => {
                (1 + (self.document_count + 1) / count.max(1)).ilog2().into()
            }
            Some(Family::DisMax) | None => 1.0,
        }
    }

    /// What a term scores in a document, before its weight and its inverse document frequency.
    #[inline(always)]
    pub(crate) fn rate(&self, frequency: u32, length: u32) -> f64 {
        let frequency = f64::from(frequency);
        match self.family {
            Some(Family::Bm25Std) => {
                frequency * f64::from(K1 + 1.0)
                    / (frequency + self.base_cost + self.length_cost * f64::from(length))
            }
            Some(Family::Bm25) => frequency / (frequency + self.base_cost),
            _ => frequency,
        }
    }
}

/// In how many bits two payloads differ, if they are of one length.
pub(crate) fn hamming_distance(left: &[u8], right: &[u8]) -> Option<u64> {
    let bits = left.iter().zip(right).map(|(left, right)| u64::from((left ^ right).count_ones()));
    (!left.is_empty() && left.len() == right.len()).then(|| bits.sum())
}
