//! The sparse encoding: the registers in order, as runs of one rank.
//!
//! ```text
//! 00nnnnnn            n + 1 zeros, up to 64
//! 01nnnnnn nnnnnnnn   n + 1 zeros, up to 16,384
//! 1rrrrrnn            n + 1 registers of rank r + 1, up to 4 of rank 32
//! ```
//!
//! The same registers have many spellings. Edits leave the one that Redis leaves, since clients
//! can read the bytes, and their length decides when a sketch turns dense.

use std::iter;

use super::estimate::REGISTERS;
use super::sketch::Corrupt;

const RANKED: u8 = 0x80;
const LONG_ZEROS: u8 = 0x40;
const MAX_SHORT_ZEROS: usize = 64;
const MAX_RANKED_RUN: usize = 4;
const MAX_RANK: u8 = 32;
/// How many steps an edit takes, from the run before it, to join runs of one rank.
const JOIN_STEPS: usize = 5;

#[derive(Debug, Clone, Copy)]
pub(super) struct Run {
    pub(super) rank: u8,
    pub(super) len: usize,
}

impl Run {
    /// The run that `bytes` start with, and its size.
    fn decode(bytes: &[u8]) -> Option<(Self, usize)> {
        let (rank, less_one, size) = match *bytes {
            [code @ RANKED..=u8::MAX, ..] => ((code - RANKED) / 4 + 1, u16::from(code % 4), 1),
            [code @ ..LONG_ZEROS, ..] => (0, u16::from(code), 1),
            [code, low, ..] => (0, u16::from_be_bytes([code - LONG_ZEROS, low]), 2),
            _ => return None,
        };
        Some((Self { rank, len: usize::from(less_one) + 1 }, size))
    }

    /// No bytes for an empty run.
    pub(super) fn encode(self) -> impl Iterator<Item = u8> + Clone {
        let [high, low] = (self.len.saturating_sub(1) as u16).to_be_bytes();
        let (bytes, size) = match self {
            Self { len: 0, .. } => ([0, 0], 0),
            Self { rank: 0, len: ..=MAX_SHORT_ZEROS } => ([low, 0], 1),
            Self { rank: 0, .. } => ([LONG_ZEROS + high, low], 2),
            Self { rank, .. } => ([RANKED + (rank - 1) * 4 + low, 0], 1),
        };
        bytes.into_iter().take(size)
    }
}

/// The runs, each with its size.
pub(super) fn runs(mut body: &[u8]) -> impl Iterator<Item = (Run, usize)> {
    iter::from_fn(move || {
        let (run, size) = Run::decode(body)?;
        body = &body[size..];
        Some((run, size))
    })
}

/// Visits each run with the index of its first register. Together they must cover all registers.
pub(super) fn for_each_run(body: &[u8], mut visit: impl FnMut(usize, Run)) -> Result<(), Corrupt> {
    let (mut index, mut read) = (0, 0);
    for (run, size) in runs(body) {
        if index + run.len > REGISTERS {
            return Err(Corrupt);
        }
        visit(index, run);
        (index, read) = (index + run.len, read + size);
    }
    if (index, read) == (REGISTERS, body.len()) { Ok(()) } else { Err(Corrupt) }
}

pub(super) enum Raised {
    Yes,
    AlreadyAsHigh,
    NeedsDense,
}

/// Raises a register to `rank` in the runs that start at `bytes[start]`, unless `bytes` would
/// grow past `max_len`.
pub(super) fn raise(
    bytes: &mut Vec<u8>,
    start: usize,
    (index, rank): (usize, u8),
    max_len: usize,
) -> Result<Raised, Corrupt> {
    if rank > MAX_RANK {
        return Ok(Raised::NeedsDense);
    }
    let (mut previous, mut at, mut before) = (start, start, index);
    let (run, size) = loop {
        let (run, size) = Run::decode(&bytes[at..]).ok_or(Corrupt)?;
        if before < run.len {
            break (run, size);
        }
        (previous, at, before) = (at, at + size, before - run.len);
    };
    if run.rank >= rank {
        return Ok(Raised::AlreadyAsHigh);
    }
    let pieces = Run { len: before, ..run }
        .encode()
        .chain(Run { rank, len: 1 }.encode())
        .chain(Run { len: run.len - before - 1, ..run }.encode());
    let growth = pieces.clone().count().saturating_sub(size);
    if growth > 0 && bytes.len() + growth > max_len {
        return Ok(Raised::NeedsDense);
    }
    bytes.splice(at..at + size, pieces);
    join_runs(bytes, previous);
    Ok(Raised::Yes)
}

fn join_runs(bytes: &mut Vec<u8>, mut at: usize) {
    for _ in 0..JOIN_STEPS {
        let Some((run, size)) = Run::decode(&bytes[at..]) else {
            return;
        };
        match Run::decode(&bytes[at + size..]) {
            Some((next, _))
                if run.rank > 0
                    && next.rank == run.rank
                    && run.len + next.len <= MAX_RANKED_RUN =>
            {
                bytes.splice(at..at + 2, Run { len: run.len + next.len, ..run }.encode());
            }
            _ => at += size,
        }
    }
}
