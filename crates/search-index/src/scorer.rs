//! The formulas that score a match.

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
    pub fn named(name: &[u8]) -> Option<Self> { todo!() }
    pub fn name(self) -> &'static str { todo!() }
}
