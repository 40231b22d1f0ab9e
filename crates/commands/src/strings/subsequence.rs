//! The longest common subsequence of two strings, 64 cells of the classic table at a time.
//!
//! Along a row of that table the length grows by zero or one per column, so a row is a bit
//! vector, and the next row follows from one addition (Crochemore, Iliopoulos, Pinzon and Reid,
//! 2001). The bits also tell the walk back which way to go, so no lengths are stored.

const WORD_BITS: usize = u64::BITS as usize;

/// A stretch of the subsequence that is contiguous in both strings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Run {
    pub(super) in_a: usize,
    pub(super) in_b: usize,
    pub(super) len: usize,
}

/// The runs of a longest common subsequence, last first. Of several, this is the one that Redis
/// picks: walking back, a byte of `b` is dropped whenever that loses nothing.
pub(super) fn common_runs(a: &[u8], b: &[u8]) -> Vec<Run> {
    let table = Table::new(a, b);
    let mut runs: Vec<Run> = Vec::new();
    let (mut row, mut column) = (a.len(), b.len());
    while row > 0 && column > 0 {
        if a[row - 1] == b[column - 1] {
            let len = runs
                .pop_if(|run| (run.in_a, run.in_b) == (row, column))
                .map_or(1, |run| run.len + 1);
            (row, column) = (row - 1, column - 1);
            runs.push(Run { in_a: row, in_b: column, len });
        } else if table.grows(row, column) {
            row -= 1;
        } else {
            column -= 1;
        }
    }
    runs
}

/// A row per prefix of `a`, with a clear bit for each byte of `b` that lengthens the subsequence.
struct Table {
    words: Vec<u64>,
    width: usize,
}

impl Table {
    fn new(a: &[u8], b: &[u8]) -> Self {
        let width = b.len().div_ceil(WORD_BITS);
        let mut words = vec![u64::MAX; (a.len() + 1) * width];
        let (rows, places) = places(a, b);
        for (row, &byte) in a.iter().enumerate() {
            let places = &places[usize::from(rows[usize::from(byte)]) * width..];
            let (above, below) = words[row * width..].split_at_mut(width);
            let mut carry = false;
            for ((next, &word), &equal) in below.iter_mut().zip(&*above).zip(places) {
                (*next, carry) = word.carrying_add(word & equal, carry);
                *next |= word & !equal;
            }
        }
        Self { words, width }
    }

    /// Whether `a[..row]` has more in common with `b[..column]` than with `b[..column - 1]`.
    fn grows(&self, row: usize, column: usize) -> bool {
        let bit = column - 1;
        self.words[row * self.width + bit / WORD_BITS] >> (bit % WORD_BITS) & 1 == 0
    }
}

/// For each byte that `a` holds, a row with a set bit wherever `b` holds that byte. Gives each
/// byte's row number, and the rows. Row zero is for all other bytes.
fn places(a: &[u8], b: &[u8]) -> ([u16; 256], Vec<u64>) {
    let (mut rows, mut count, width) = ([0; 256], 1, b.len().div_ceil(WORD_BITS));
    for &byte in a {
        if rows[usize::from(byte)] == 0 {
            (rows[usize::from(byte)], count) = (count, count + 1);
        }
    }
    let mut words = vec![0; usize::from(count) * width];
    for (column, &byte) in b.iter().enumerate() {
        let row = usize::from(rows[usize::from(byte)]);
        words[row * width + column / WORD_BITS] |= 1 << (column % WORD_BITS);
    }
    (rows, words)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The matched positions, last first, by the textbook's table of lengths.
    fn textbook(a: &[u8], b: &[u8]) -> Vec<(usize, usize)> {
        let mut lengths = vec![vec![0; b.len() + 1]; a.len() + 1];
        for i in 0..a.len() {
            for j in 0..b.len() {
                let matched = lengths[i][j] + usize::from(a[i] == b[j]);
                lengths[i + 1][j + 1] = matched.max(lengths[i][j + 1]).max(lengths[i + 1][j]);
            }
        }
        let (mut i, mut j, mut pairs) = (a.len(), b.len(), Vec::new());
        while i > 0 && j > 0 {
            if a[i - 1] == b[j - 1] {
                (i, j) = (i - 1, j - 1);
                pairs.push((i, j));
            } else if lengths[i - 1][j] > lengths[i][j - 1] {
                i -= 1;
            } else {
                j -= 1;
            }
        }
        pairs
    }

    #[test]
    fn agrees_with_the_table_of_lengths() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let alphabet = rng.u8(1..30);
            let [a, b] = [rng.usize(..200), rng.usize(..200)]
                .map(|len| (0..len).map(|_| rng.u8(..alphabet)).collect::<Vec<_>>());
            let pairs: Vec<_> = common_runs(&a, &b)
                .into_iter()
                .flat_map(|run| (0..run.len).rev().map(move |n| (run.in_a + n, run.in_b + n)))
                .collect();
            assert_eq!(pairs, textbook(&a, &b), "seed {seed}");
        }
    }
}
