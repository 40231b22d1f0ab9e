//! The histograms of INFO's Keysizes section: how many keys of each type have a size from one power
//! of two up to the next.

use std::fmt::Write;

/// The types that have a histogram, in INFO's order.
#[derive(Clone, Copy)]
pub enum SizedType {
    String,
    List,
    Set,
    SortedSet,
    Hash,
}

const NAMES: [&str; 5] =
    ["strings_sizes", "lists_items", "sets_items", "zsets_items", "hashes_items"];

/// Where a value counts.
#[derive(Clone, Copy)]
pub struct SizeBin {
    kind: SizedType,
    /// How many bits the size has.
    bits: u8,
}

impl SizedType {
    /// The bin for a value with `len` bytes or elements.
    #[inline]
    pub fn bin(self, len: usize) -> SizeBin {
        SizeBin { kind: self, bits: (usize::BITS - len.leading_zeros()) as u8 }
    }
}

impl SizeBin {
    /// The most that a value in this bin [weighs](super::Value::weight).
    #[inline]
    pub(super) fn weight(self) -> usize {
        const BYTES_PER_STEP: usize = 128;
        let size = 1 << self.bits;
        if let SizedType::String = self.kind { size / BYTES_PER_STEP } else { size }
    }
}

/// The number of keys by [`SizeBin`]. The rows go only as far as the biggest size so far, so an
/// unused database has none.
#[derive(Clone, Default)]
pub(crate) struct KeySizes(Vec<[usize; NAMES.len()]>);

impl KeySizes {
    #[inline]
    pub(super) fn add(&mut self, bin: Option<SizeBin>) {
        if let Some(SizeBin { kind, bits }) = bin {
            self.row(bits.into())[kind as usize] += 1;
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, bin: Option<SizeBin>) {
        if let Some(SizeBin { kind, bits }) = bin {
            self.0[usize::from(bits)][kind as usize] -= 1;
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for (bits, counts) in other.0.iter().enumerate() {
            self.row(bits).iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        }
    }

    /// The name and the text, such as `0=1,4=2,1K=7`, of each histogram that has a key.
    pub(crate) fn histograms(&self) -> impl Iterator<Item = (&'static str, String)> {
        NAMES.into_iter().enumerate().filter_map(|(kind, name)| {
            let mut text = String::new();
            for (bits, counts) in self.0.iter().enumerate().filter(|(_, counts)| counts[kind] > 0) {
                _ = write!(text, "{}={},", lowest_size(bits), counts[kind]);
            }
            text.pop().map(|_| (name, text))
        })
    }

    #[inline]
    fn row(&mut self, bits: usize) -> &mut [usize; NAMES.len()] {
        if bits >= self.0.len() {
            self.grow(bits + 1);
        }
        &mut self.0[bits]
    }

    #[cold]
    fn grow(&mut self, rows: usize) {
        self.0.resize(rows, Default::default());
    }
}

fn lowest_size(bits: usize) -> String {
    const UNITS: [&str; 7] = ["", "K", "M", "G", "T", "P", "E"];
    bits.checked_sub(1).map_or("0".into(), |log| format!("{}{}", 1 << (log % 10), UNITS[log / 10]))
}
