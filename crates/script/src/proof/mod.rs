//! The key proof: does a script touch only the keys that it is given?
//!
//! A proven script needs just those keys' shards. The proof is sound before it is clever, so
//! whatever it does not understand is unproven, with the line and the reason.
//!
//! [`lexer`] and [`parser`] reduce the source to its flow of values. The proof has a lexer and
//! parser of its own because a token read differently from how Lua reads it could hide a command,
//! and because sources are bytes of any shape that must not exhaust the stack. [`prover`] then
//! follows `KEYS` and `redis` to every place that they reach.
//!
//! Any bytes get a verdict in bounded time, but the verdict means something only if they compile.
//! The proof takes for granted that globals and built-in packages are read-only, that each call gets
//! a fresh table of keys, and that `redis.call` refuses `nil` and `false` as arguments. Its verdicts
//! on a function library hold only if no call can leave anything for the next, which [`writes`]
//! helps to decide.

mod lexer;
mod parser;
mod prover;
mod syntax;
#[cfg(test)]
mod tests;
mod writes;

use std::fmt;

use ahash::HashMap;

/// Longer sources are unproven unread.
const MAX_SOURCE: usize = 512 << 10;

/// The first thing in a script that the proof could not vouch for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Unproven {
    /// The line, counted as in Lua's own error messages.
    pub(crate) line: u32,
    pub(crate) reason: String,
}

impl Unproven {
    fn new(line: u32, reason: impl Into<String>) -> Self {
        Self { line, reason: reason.into() }
    }
}

impl fmt::Display for Unproven {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.reason)
    }
}

type Proof<T = ()> = Result<T, Unproven>;

/// A command as far as the source spells it out.
pub(crate) struct Call<'a> {
    /// The name, which is always known, and the arguments, which are `None` unless literal.
    pub(crate) words: &'a [Option<&'a [u8]>],
    /// Any number of unknown arguments follow, as after `unpack(ARGV)`.
    pub(crate) open_ended: bool,
}

/// What a [`Call`] may touch, whatever its unknown arguments turn out to be.
pub(crate) enum Reach {
    /// Only keys named at these positions, of which 0 is the command's name. Any position past
    /// the words stands for all of the open end.
    Keys(Vec<usize>),
    /// More than the keys that it names, or keys at positions that cannot be told.
    Further,
    NoSuchCommand,
}

/// What the proof needs to know about commands.
pub(crate) type Facts<'a> = &'a dyn Fn(&Call) -> Reach;

/// Proves the body of an `EVAL`, shebang line included.
pub(crate) fn prove_script(source: &[u8], facts: Facts) -> Result<(), Unproven> {
    prover::prove_script(&parser::parse(source)?, facts)
}

/// Proves each function of a library, in which a callback's first parameter plays `KEYS`.
pub(crate) fn prove_library(source: &[u8], facts: Facts) -> LibraryProof {
    let program = parser::parse(source);
    LibraryProof {
        changes_tables: program
            .as_ref()
            .map_or_else(|unread| Some(unread.line), writes::first_shared),
        verdicts: program.and_then(|program| prover::prove_library(&program, facts)).map(by_name),
    }
}

/// Both branches of an `if` may register the same name, and then both must be proven.
fn by_name(registrations: Vec<(Vec<u8>, Proof)>) -> HashMap<Vec<u8>, Proof> {
    let mut verdicts = HashMap::default();
    for (name, verdict) in registrations {
        let known = verdicts.entry(name.to_ascii_lowercase()).or_insert(Ok(()));
        if known.is_ok() {
            *known = verdict;
        }
    }
    verdicts
}

pub(crate) struct LibraryProof {
    /// A line at which a call may change a table that the top level has made.
    pub(crate) changes_tables: Option<u32>,
    /// A verdict for each registered name in lower case, or one against the whole library.
    verdicts: Proof<HashMap<Vec<u8>, Proof>>,
}

impl LibraryProof {
    pub(crate) fn verdict(&self, function: &[u8]) -> Result<(), Unproven> {
        let verdicts = self.verdicts.as_ref().map_err(Unproven::clone)?;
        verdicts
            .get(&function.to_ascii_lowercase())
            .cloned()
            .unwrap_or_else(|| Err(Unproven::new(1, "the function's registration was not found")))
    }
}
