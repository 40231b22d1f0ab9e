//! The dense encoding: six bits a register, lowest bits first, so four registers fill three bytes.

use super::estimate::{REGISTERS, Registers};

const REGISTER_BITS: usize = 6;
const REGISTER_MASK: u32 = (1 << REGISTER_BITS) - 1;
pub(super) const LEN: usize = REGISTERS * REGISTER_BITS / 8;

fn unpack([low, middle, high]: [u8; 3]) -> [u8; 4] {
    let bits = u32::from_le_bytes([low, middle, high, 0]);
    std::array::from_fn(|n| (bits >> (n * REGISTER_BITS) & REGISTER_MASK) as u8)
}

fn pack(ranks: [u8; 4]) -> [u8; 3] {
    let bits = ranks.iter().rfold(0, |bits, &rank| bits << REGISTER_BITS | u32::from(rank));
    let [low, middle, high, _] = bits.to_le_bytes();
    [low, middle, high]
}

/// The registers in order, four at a time.
pub(super) fn groups(body: &[u8]) -> impl Iterator<Item = [u8; 4]> {
    body.as_chunks().0.iter().map(|&group| unpack(group))
}

pub(super) fn encode(registers: &Registers, body: &mut [u8]) {
    for (group, &ranks) in body.as_chunks_mut().0.iter_mut().zip(registers.as_chunks().0) {
        *group = pack(ranks);
    }
}

/// Raises a register to `rank`, and tells whether it was lower.
pub(super) fn raise(body: &mut [u8], index: usize, rank: u8) -> bool {
    let group = &mut body.as_chunks_mut().0[index / 4];
    let mut ranks = unpack(*group);
    let lower = ranks[index % 4] < rank;
    if lower {
        ranks[index % 4] = rank;
        *group = pack(ranks);
    }
    lower
}
