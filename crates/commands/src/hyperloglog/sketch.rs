//! A HyperLogLog in Redis's byte format. It is an ordinary string, which clients may read, copy
//! between servers, or damage.
//!
//! ```text
//! | "HYLL" | encoding | unused (3) | last count (8, little-endian; top bit: stale) | registers |
//! ```

use std::ops::Range;

use super::estimate::{self, Histogram, REGISTERS, Registers};
use super::sparse::{Cursor, Raised, Run};
use super::{dense, sparse};

const MAGIC: &[u8] = b"HYLL";
const ENCODING: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const COUNT: Range<usize> = 8..16;
const STALE: u8 = 0x80;
const HEADER_LEN: usize = COUNT.end;

/// The header is sound, but the runs are not.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Corrupt;

/// Bytes whose header has been checked. The methods that change them need a `Vec`.
pub(super) struct Sketch<B>(B);

/// The bytes of a sketch that has counted nothing.
pub(super) fn empty() -> Vec<u8> {
    let mut bytes = Vec::with_capacity(2 * HEADER_LEN);
    bytes.extend_from_slice(MAGIC);
    bytes.push(SPARSE);
    bytes.resize(HEADER_LEN, 0);
    bytes.extend(Run { rank: 0, len: REGISTERS }.encode());
    bytes
}

impl<B: AsRef<[u8]>> Sketch<B> {
    pub(super) fn new(bytes: B) -> Option<Self> {
        let (header, body) = bytes.as_ref().split_at_checked(HEADER_LEN)?;
        let encoded = matches!((header[ENCODING], body.len()), (SPARSE, _) | (DENSE, dense::LEN));
        (header.starts_with(MAGIC) && encoded).then_some(Self(bytes))
    }

    fn body(&self) -> &[u8] {
        &self.0.as_ref()[HEADER_LEN..]
    }

    pub(super) fn is_dense(&self) -> bool {
        self.0.as_ref()[ENCODING] == DENSE
    }

    /// A sparse sketch's runs, each with its size.
    pub(super) fn runs(&self) -> Option<impl Iterator<Item = (Run, usize)>> {
        (!self.is_dense()).then(|| sparse::runs(self.body()))
    }

    pub(super) fn cached_count(&self) -> Option<i64> {
        let count = i64::from_le_bytes(*self.0.as_ref()[COUNT].first_chunk()?);
        (count >= 0).then_some(count)
    }

    pub(super) fn count(&self) -> Result<i64, Corrupt> {
        if self.is_dense() {
            return Ok(estimate::count(&self.registers()?));
        }
        let mut histogram = Histogram::new();
        sparse::for_each_run(self.body(), |_, run| histogram.add(run.rank, run.len))?;
        Ok(histogram.estimate())
    }

    pub(super) fn registers(&self) -> Result<Registers, Corrupt> {
        let mut registers = [0; REGISTERS];
        match Sketch(self.0.as_ref()).dense_body() {
            Some(body) => dense::decode(body, &mut registers),
            None => self.merge_runs_into(&mut registers)?,
        }
        Ok(registers)
    }

    /// Raises each of `registers` to this sparse sketch's, which makes them the union's.
    pub(super) fn merge_runs_into(&self, registers: &mut Registers) -> Result<(), Corrupt> {
        sparse::for_each_run(self.body(), |first, run| {
            // Nearly all runs above zero are one register long.
            registers[first] = run.rank.max(registers[first]);
            if (run.rank > 0) & (run.len > 1) {
                for register in &mut registers[first..first + run.len] {
                    *register = run.rank.max(*register);
                }
            }
        })
    }
}

impl<'a> Sketch<&'a [u8]> {
    pub(super) fn dense_body(&self) -> Option<&'a dense::Body> {
        self.0.last_chunk().filter(|_| self.is_dense())
    }
}

/// Where a method takes `sparse_limit`, the sketch turns dense rather than grow longer than that.
impl Sketch<&mut Vec<u8>> {
    /// Tells whether a register changed.
    pub(super) fn add(&mut self, element: &[u8], sparse_limit: usize) -> Result<bool, Corrupt> {
        self.raise(&mut Cursor::default(), estimate::place(element), sparse_limit)
    }

    /// Takes on the registers of a union of sparse sketches that includes this one.
    pub(super) fn adopt(&mut self, union: &Registers, sparse_limit: usize) -> Result<(), Corrupt> {
        let mut cursor = Cursor::default();
        for register in estimate::raised(union) {
            self.raise(&mut cursor, register, sparse_limit)?;
        }
        self.forget_count();
        Ok(())
    }

    /// Takes on the registers of any union that includes this sketch.
    pub(super) fn adopt_dense(&mut self, union: &dense::Body) {
        self.replace_body(union);
        self.forget_count();
    }

    pub(super) fn make_dense(&mut self) -> Result<(), Corrupt> {
        let mut body = [0; dense::LEN];
        dense::encode(&self.registers()?, &mut body);
        self.replace_body(&body);
        Ok(())
    }

    pub(super) fn cache_count(&mut self, count: i64) {
        self.0[COUNT].copy_from_slice(&count.to_le_bytes());
    }

    pub(super) fn forget_count(&mut self) {
        self.0[COUNT.end - 1] |= STALE;
    }

    fn raise(
        &mut self,
        cursor: &mut Cursor,
        (index, rank): (usize, u8),
        sparse_limit: usize,
    ) -> Result<bool, Corrupt> {
        if !self.is_dense() {
            match sparse::raise(self.0, HEADER_LEN, cursor, (index, rank), sparse_limit)? {
                Raised::Yes => return Ok(true),
                Raised::AlreadyAsHigh => return Ok(false),
                Raised::NeedsDense => self.make_dense()?,
            }
        }
        Ok(dense::raise(&mut self.0[HEADER_LEN..], index, rank))
    }

    fn replace_body(&mut self, body: &dense::Body) {
        self.0[ENCODING] = DENSE;
        self.0.truncate(HEADER_LEN);
        self.0.reserve_exact(dense::LEN);
        self.0.extend_from_slice(body);
        self.0.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_encodings_hold_what_plain_registers_do() {
        for seed in 0..30 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut bytes, mut model) = (empty(), [0; REGISTERS]);
            let mut sketch = Sketch::new(&mut bytes).unwrap();
            let (sparse_limit, highest) = (rng.usize(..400), rng.u8(1..36));
            let first = rng.choice([0, 5000, REGISTERS - 200]).unwrap();
            for _ in 0..400 {
                let (index, rank) = (first + rng.usize(..200), rng.u8(1..=highest));
                let raised = sketch.raise(&mut Cursor::default(), (index, rank), sparse_limit);
                assert_eq!(raised, Ok(model[index] < rank));
                model[index] = rank.max(model[index]);
            }
            assert!(sketch.registers() == Ok(model), "seed {seed}");
            assert_eq!(sketch.count(), Ok(estimate::count(&model)), "seed {seed}");
        }
    }

    #[test]
    fn a_merge_leaves_the_bytes_that_single_raises_do() {
        for seed in 0..30 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (spread, sparse_limit) = (rng.usize(50..2000), rng.usize(100..3000));
            let ([mut merged, mut raised], mut union) = ([empty(), empty()], [0; REGISTERS]);
            for _ in 0..3 {
                for _ in 0..60 {
                    let index = rng.usize(..spread);
                    union[index] = rng.u8(1..4).max(union[index]);
                }
                Sketch(&mut merged).adopt(&union, sparse_limit).unwrap();
                let mut sketch = Sketch(&mut raised);
                for index in (0..spread).filter(|&index| union[index] > 0) {
                    let register = (index, union[index]);
                    sketch.raise(&mut Cursor::default(), register, sparse_limit).unwrap();
                }
                sketch.forget_count();
                assert!(merged == raised, "seed {seed}");
            }
        }
    }

    #[test]
    fn counts_equal_those_of_redis() {
        let mut bytes = empty();
        let mut sketch = Sketch::new(&mut bytes).unwrap();
        let mut added = 0_u64;
        for (elements, count) in
            [(1, 1), (32, 32), (1_000, 986), (20_000, 20_248), (100_000, 101_467)]
        {
            while added < elements {
                sketch.add(&added.to_le_bytes(), 300).unwrap();
                added += 1;
            }
            assert_eq!(sketch.count(), Ok(count));
        }
    }

    #[test]
    fn damaged_runs_are_reported_and_never_spread() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut bytes = empty();
            bytes.truncate(HEADER_LEN + rng.usize(..2));
            bytes.extend((0..rng.usize(..8)).map(|_| rng.u8(..)));
            let mut sketch = Sketch::new(&mut bytes).unwrap();
            let sound = sketch.count().is_ok();
            assert_eq!(sketch.registers().is_ok(), sound, "seed {seed}");
            let added = sketch.add(&seed.to_le_bytes(), rng.usize(..40));
            assert!(added.is_ok() || !sound, "seed {seed}");
            assert_eq!(sketch.make_dense().is_ok(), sound, "seed {seed}");
        }
    }
}
