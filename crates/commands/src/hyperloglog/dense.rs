//! The dense encoding: six bits a register, lowest bits first, so four registers fill three bytes.

#![allow(unreachable_pub, reason = "`multiversion` copies `pub` to its inner functions")]

use multiversion::multiversion;
use multiversion::target::match_target;

use super::estimate::{REGISTERS, Registers};

const REGISTER_BITS: usize = 6;
const REGISTER_MASK: u32 = (1 << REGISTER_BITS) - 1;
pub(super) const LEN: usize = REGISTERS * REGISTER_BITS / 8;

pub(super) type Body = [u8; LEN];

fn unpack([low, middle, high]: [u8; 3]) -> [u8; 4] {
    let bits = u32::from_le_bytes([low, middle, high, 0]);
    std::array::from_fn(|n| (bits >> (n * REGISTER_BITS) & REGISTER_MASK) as u8)
}

fn pack(ranks: [u8; 4]) -> [u8; 3] {
    let bits = ranks.iter().rfold(0, |bits, &rank| bits << REGISTER_BITS | u32::from(rank));
    let [low, middle, high, _] = bits.to_le_bytes();
    [low, middle, high]
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn decode(body: &Body, registers: &mut Registers) {
    match_target! {
        "x86_64+avx2" => super::x86::decode(body, registers),
        _ => plain_decode(body, registers),
    }
}

fn plain_decode(body: &Body, registers: &mut Registers) {
    for (ranks, &group) in registers.as_chunks_mut().0.iter_mut().zip(body.as_chunks().0) {
        *ranks = unpack(group);
    }
}

/// Fills `out` with the highest rank that each register has in any of `bodies`.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn union(bodies: &[&Body], out: &mut Body) {
    match_target! {
        "x86_64+avx2" => super::x86::union(bodies, out),
        _ => plain_union(bodies, out),
    }
}

fn plain_union(bodies: &[&Body], out: &mut Body) {
    let (mut highest, mut ranks) = ([0; REGISTERS], [0; REGISTERS]);
    for body in bodies {
        plain_decode(body, &mut ranks);
        highest.iter_mut().zip(&ranks).for_each(|(highest, &rank)| *highest = rank.max(*highest));
    }
    encode(&highest, out);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vector_instructions_agree_with_plain_ones() {
        let (mut rng, mut bodies) = (fastrand::Rng::with_seed(1), [[0; LEN]; 3]);
        bodies.iter_mut().for_each(|body| rng.fill(body));
        for count in 0..=bodies.len() {
            let (bodies, [mut fast, mut plain]) = (&bodies.each_ref()[..count], [[1; LEN]; 2]);
            union(bodies, &mut fast);
            plain_union(bodies, &mut plain);
            let [mut fast_ranks, mut plain_ranks] = [[1; REGISTERS]; 2];
            decode(&plain, &mut fast_ranks);
            plain_decode(&plain, &mut plain_ranks);
            assert!(fast == plain && fast_ranks == plain_ranks, "{count} sketches");
        }
    }
}
