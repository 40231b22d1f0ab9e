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

use std::hint::select_unpredictable;
use std::iter;

use arrayvec::ArrayVec;
use slotwise_collections::short;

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
    pub(super) fn encode(self) -> impl Iterator<Item = u8> {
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

/// Where a run starts: its offset in the body, and its first register.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    offset: usize,
    index: usize,
}

/// What a run's first byte adds to its length.
static LENGTHS: [u16; 256] = {
    let (mut lengths, mut code) = ([0; 256], 0);
    while code < lengths.len() {
        lengths[code] = 1 + match code as u8 {
            RANKED.. => code % MAX_RANKED_RUN,
            LONG_ZEROS.. => (code - LONG_ZEROS as usize) << 8,
            _ => code,
        } as u16;
        code += 1;
    }
    lengths
};

/// The offsets of the run before the one that holds register `index`, and of that run, and how many
/// of its registers come before `index`. The kinds of runs follow no pattern, so this goes byte by
/// byte without branching on them.
fn locate(body: &[u8], mut index: usize) -> Option<(usize, usize, usize)> {
    // A bit for each of the latest bytes that was the second of its run.
    let (mut seconds, mut is_second) = (0_usize, false);
    for (offset, &byte) in body.iter().enumerate() {
        let len = select_unpredictable(is_second, byte.into(), LENGTHS[usize::from(byte)]);
        if index < len.into() {
            let back = usize::from(is_second);
            let at = offset - back;
            let passed = if is_second { LENGTHS[usize::from(body[at])] } else { 0 };
            let previous = at.saturating_sub(1 + (seconds >> back & 1));
            return Some((previous, at, index + usize::from(passed)));
        }
        index -= usize::from(len);
        seconds = seconds << 1 | usize::from(is_second);
        is_second = !is_second & (LONG_ZEROS..RANKED).contains(&byte);
    }
    None
}

/// Raises a register to `rank` in the runs that start at `bytes[start]`, unless `bytes` would
/// grow past `max_len`. The search starts at the `cursor`, which is left where the search for a later
/// register may start.
pub(super) fn raise(
    bytes: &mut Vec<u8>,
    start: usize,
    cursor: &mut Cursor,
    (index, rank): (usize, u8),
    max_len: usize,
) -> Result<Raised, Corrupt> {
    if rank > MAX_RANK {
        return Ok(Raised::NeedsDense);
    }
    let from = start + cursor.offset;
    let (previous, at, before) = locate(&bytes[from..], index - cursor.index).ok_or(Corrupt)?;
    if at == 0 && from > start {
        // The run before this one is behind the cursor.
        *cursor = Cursor::default();
        return raise(bytes, start, cursor, (index, rank), max_len);
    }
    let (previous, at) = (from + previous, from + at);
    let (run, size) = Run::decode(&bytes[at..]).ok_or(Corrupt)?;
    if let Some((earlier, _)) = Run::decode(&bytes[previous..at]) {
        *cursor = Cursor { offset: previous - start, index: index - before - earlier.len };
    }
    if run.rank >= rank {
        return Ok(Raised::AlreadyAsHigh);
    }
    let mut pieces = ArrayVec::<u8, 5>::new();
    pieces.extend(Run { len: before, ..run }.encode());
    pieces.extend(Run { rank, len: 1 }.encode());
    pieces.extend(Run { len: run.len - before - 1, ..run }.encode());
    let (old_len, new_len) = (bytes.len(), bytes.len() - size + pieces.len());
    if new_len > old_len.max(max_len) {
        return Ok(Raised::NeedsDense);
    }
    bytes.resize(old_len.max(new_len), 0);
    bytes.copy_within(at + size..old_len, at + pieces.len());
    bytes.truncate(new_len);
    short::copy(&mut bytes[at..][..pieces.len()], &pieces);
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
