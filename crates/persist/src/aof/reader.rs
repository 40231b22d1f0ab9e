//! Reads a file of commands, in batches of whole transactions.
//!
//! The format is stricter than a client's requests: arrays of bulk strings only, each ended by CRLF,
//! with `#` annotations between them. Memory follows the bytes that are there, not the lengths claimed.

use std::fmt;
use std::io::Read;

use slotwise_resp::parse_integer;

use super::annotation::Positions;
use crate::StoredPosition;
use crate::inspection::Intent;

/// How much is read at once, which is also about the size of a batch.
const CHUNK: usize = 256 * 1024;
/// The longest argument, and the most arguments.
pub(super) const MAX_LENGTH: i64 = u32::MAX as i64;
/// How far back a torn command is searched for a whole one, in lines that start like a command.
const MAX_SUSPECTS: usize = 8;

/// Why the rest of a file cannot be read, and where.
#[derive(Debug, PartialEq, Eq)]
pub struct Damage {
    pub offset: u64,
    pub reason: String,
}

impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "at offset {}: {}", self.offset, self.reason)
    }
}

impl std::error::Error for Damage {}

/// Commands as a client would send them. No transaction is left open.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub commands: Vec<u8>,
    /// Where each command starts in the file.
    pub offsets: Vec<u64>,
}

/// What follows a file's last whole transaction.
#[derive(Debug, PartialEq, Eq)]
pub enum Tail {
    Whole,
    /// Nothing, but the last group of writes is shorter than it says, as after an edit by hand.
    Shortened,
    /// The start of a write.
    Torn,
    /// Perhaps the start of a write, and then nothing but zeros.
    Zeros(Damage),
    Corrupt(Damage),
}

pub struct Reader<R> {
    source: R,
    /// What has been read and not handed out. It starts at `offset` in the file.
    buffer: Vec<u8>,
    offset: u64,
    positions: Positions,
    /// Where and why the bytes have stopped being commands.
    malformed: Option<Damage>,
    drops_short_group: bool,
    is_shortened: bool,
    intent: Intent,
    /// The offset of the last command that was refused, so that no refusal is counted twice.
    last_refused: Option<u64>,
}

enum Item {
    Command(usize),
    Annotation(usize),
}

enum Stop {
    Incomplete,
    Malformed(&'static str),
}

impl<R: Read> Reader<R> {
    /// `offset` is where in the file `source` starts.
    pub fn new(source: R, offset: u64) -> Self {
        Self {
            source,
            buffer: Vec::new(),
            offset,
            positions: Positions::default(),
            malformed: None,
            drops_short_group: false,
            is_shortened: false,
            intent: Intent::Serving,
            last_refused: None,
        }
    }

    /// A check leaves refused commands out of the batches, and reads on.
    pub(super) fn with_intent(self, intent: &Intent) -> Self {
        Self { intent: intent.clone(), ..self }
    }

    /// Treats a last group that ends early as torn, even if it ends between two transactions.
    pub(super) fn drop_short_group(&mut self) {
        self.drops_short_group = true;
    }

    /// The next batch, or `None` if no whole transaction is left. `admit` sees every command first,
    /// perhaps more than once, and may refuse it with a reason.
    pub fn next_batch(
        &mut self,
        mut admit: impl FnMut(&[&[u8]]) -> Result<(), String>,
    ) -> Result<Option<Batch>, Damage> {
        while self.malformed.is_none() {
            // Doubling keeps the work linear when one transaction takes many reads.
            let read = self.read(CHUNK.max(self.buffer.len()))?;
            let (batch, len) = self.scan(&mut admit, read == 0)?;
            self.buffer.drain(..len);
            self.offset += len as u64;
            if !batch.offsets.is_empty() {
                return Ok(Some(batch));
            } else if read == 0 {
                break;
            }
        }
        Ok(None)
    }

    /// Where in the file the batches so far end.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The replication position at [`offset`](Self::offset), if the file records any.
    pub(super) fn position(&self) -> Option<StoredPosition> {
        self.positions.after(self.offset)
    }

    /// What is left of the file after the last batch.
    pub fn tail(mut self) -> Result<Tail, Damage> {
        let Some(damage) = self.malformed.take() else {
            return Ok(match (self.buffer.is_empty(), self.is_shortened) {
                (true, false) => Tail::Whole,
                (true, true) => Tail::Shortened,
                (false, _) => Tail::Torn,
            });
        };
        let item = &self.buffer[(damage.offset - self.offset) as usize..];
        let zeros = item.iter().rev().take_while(|&&byte| byte == 0).count();
        let before_zeros = parse(&item[..item.len() - zeros], &mut Vec::new());
        let mut is_blank = zeros > 0 && matches!(before_zeros, Err(Stop::Incomplete));
        while is_blank && !self.buffer.is_empty() {
            self.offset += self.buffer.len() as u64;
            self.buffer.clear();
            self.read(CHUNK)?;
            is_blank = self.buffer.iter().all(|&byte| byte == 0);
        }
        Ok(if is_blank { Tail::Zeros(damage) } else { Tail::Corrupt(damage) })
    }

    fn read(&mut self, len: usize) -> Result<usize, Damage> {
        let read = self.source.by_ref().take(len as u64).read_to_end(&mut self.buffer);
        read.map_err(|error| self.damage(self.buffer.len(), error))
    }

    /// The whole transactions and groups at the front of the buffer, and how much of it they take up.
    fn scan(
        &mut self,
        admit: &mut impl FnMut(&[&[u8]]) -> Result<(), String>,
        at_end: bool,
    ) -> Result<(Batch, usize), Damage> {
        let mut batch = Batch::default();
        batch.commands.reserve(self.buffer.len());
        let mut args = Vec::new();
        let (mut at, mut in_transaction, mut group_end) = (0, false, 0);
        // How far the buffer, the batch's commands and its offsets are whole.
        let mut whole = (0, 0, 0);
        let flaw = loop {
            let (rest, offset) = (&self.buffer[at..], self.offset + at as u64);
            at += match parse(rest, &mut args) {
                Ok(Item::Annotation(len)) => {
                    group_end = self.positions.note(&rest[..len], offset).unwrap_or(group_end);
                    len
                }
                Ok(Item::Command(len)) => {
                    let refusal = admit(&args).err();
                    let is_admitted = refusal.is_none();
                    if let Some(reason) = refusal {
                        if self.last_refused < Some(offset) {
                            self.intent.pass_over(self.damage(at, reason))?;
                            self.last_refused = Some(offset);
                        }
                    } else if args[0].eq_ignore_ascii_case(b"MULTI") {
                        if std::mem::replace(&mut in_transaction, true) {
                            break Some("MULTI inside a transaction");
                        }
                    } else if args[0].eq_ignore_ascii_case(b"EXEC")
                        && !std::mem::take(&mut in_transaction)
                    {
                        break Some("EXEC without MULTI");
                    }
                    if is_admitted {
                        batch.commands.extend_from_slice(&rest[..len]);
                        batch.offsets.push(offset);
                    }
                    len
                }
                Err(Stop::Malformed(reason)) => break Some(reason),
                Err(Stop::Incomplete) if !at_end => break None,
                Err(Stop::Incomplete) if group_end > offset + rest.len() as u64 => {
                    let is_between_transactions = rest.is_empty() && !in_transaction;
                    let has_commands = batch.offsets.len() > whole.2;
                    if is_between_transactions && has_commands && !self.drops_short_group {
                        (whole, self.is_shortened) =
                            ((at, batch.commands.len(), batch.offsets.len()), true);
                    }
                    break None;
                }
                Err(Stop::Incomplete) => {
                    let is_damaged = offset < group_end || ends_in_whole_command(rest);
                    break is_damaged.then_some("a length runs over the commands that follow");
                }
            };
            if !in_transaction && self.offset + at as u64 >= group_end {
                whole = (at, batch.commands.len(), batch.offsets.len());
            }
        };
        self.malformed = flaw.map(|reason| self.damage(at, reason));
        batch.commands.truncate(whole.1);
        batch.offsets.truncate(whole.2);
        Ok((batch, whole.0))
    }

    fn damage(&self, at: usize, reason: impl ToString) -> Damage {
        Damage { offset: self.offset + at as u64, reason: reason.to_string() }
    }
}

/// Tells a damaged length in mid-file from a torn tail, since both claim more than the file has.
/// Cutting the file at a damaged length would throw away everything after it.
fn ends_in_whole_command(unfinished: &[u8]) -> bool {
    memchr::memmem::rfind_iter(unfinished, b"\r\n*")
        .take(MAX_SUSPECTS)
        .map(|at| &unfinished[at + 2..])
        .any(|last| matches!(parse(last, &mut Vec::new()), Ok(Item::Command(len)) if len == last.len()))
}

fn parse<'a>(input: &'a [u8], args: &mut Vec<&'a [u8]>) -> Result<Item, Stop> {
    if input.first() == Some(&b'#') {
        let end = memchr::memchr(b'\n', input).ok_or(Stop::Incomplete)?;
        return Ok(Item::Annotation(end + 1));
    }
    let (count, mut rest) = length(input, b'*', "expected a command")?;
    if count == 0 {
        return Err(Stop::Malformed("an empty command"));
    }
    args.clear();
    for _ in 0..count {
        let (len, body) = length(rest, b'$', "expected an argument")?;
        let (arg, after) = body.split_at_checked(len).ok_or(Stop::Incomplete)?;
        rest = line_end(after, "an argument does not end where its length says")?;
        args.push(arg);
    }
    Ok(Item::Command(input.len() - rest.len()))
}

/// Reads a line such as `$12`, and returns its number and what follows it.
fn length<'a>(
    input: &'a [u8],
    marker: u8,
    otherwise: &'static str,
) -> Result<(usize, &'a [u8]), Stop> {
    const INVALID: &str = "an invalid length";
    let (&first, rest) = input.split_first().ok_or(Stop::Incomplete)?;
    if first != marker {
        return Err(Stop::Malformed(otherwise));
    }
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (digits, rest) = rest.split_at(digits);
    let rest = line_end(rest, INVALID)?;
    let length = parse_integer(digits).filter(|&length| length <= MAX_LENGTH);
    Ok((length.ok_or(Stop::Malformed(INVALID))? as usize, rest))
}

fn line_end<'a>(input: &'a [u8], otherwise: &'static str) -> Result<&'a [u8], Stop> {
    match input {
        [b'\r', b'\n', rest @ ..] => Ok(rest),
        [] | [b'\r'] => Err(Stop::Incomplete),
        _ => Err(Stop::Malformed(otherwise)),
    }
}

#[cfg(test)]
mod tests;
