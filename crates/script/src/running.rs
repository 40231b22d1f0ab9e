//! The calls that have run long enough to pause, as SCRIPT KILL and FUNCTION STATS see them.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use slotwise_config::Settings;
use slotwise_engine::{Args, Error, Outcome};

const UNKILLABLE: Error = Error::new(
    "UNKILLABLE Sorry the script already executed write commands against the dataset. You can either wait the \
     script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.",
);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Script,
    Function,
}

impl Kind {
    pub(crate) fn busy_error(self) -> &'static str {
        match self {
            Self::Script => {
                "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE."
            }
            Self::Function => {
                "BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE."
            }
        }
    }
}

/// A call's first write and a kill race to decide the call's fate, and only one of the two can win.
const UNDECIDED: u8 = 0;
const WROTE: u8 = 1;
const KILLED: u8 = 2;

pub(crate) struct LongCall {
    pub(crate) kind: Kind,
    pub(crate) name: Vec<u8>,
    /// The whole FCALL command, for FUNCTION STATS. Empty for scripts.
    pub(crate) command: Vec<Vec<u8>>,
    pub(crate) started: Instant,
    fate: AtomicU8,
}

impl LongCall {
    pub(crate) fn new(
        kind: Kind,
        name: &[u8],
        command: Args,
        started: Instant,
        wrote: bool,
    ) -> Self {
        let command = if kind == Kind::Function { command } else { &[] };
        Self {
            kind,
            name: name.to_vec(),
            command: command.iter().map(|arg| arg.to_vec()).collect(),
            started,
            fate: AtomicU8::new(if wrote { WROTE } else { UNDECIDED }),
        }
    }

    fn decide(&self, fate: u8) -> bool {
        self.fate
            .compare_exchange(UNDECIDED, fate, Relaxed, Relaxed)
            .map_or_else(|decided| decided == fate, |_| true)
    }

    /// Records the call's first write. False if the call has been killed, and so must not write.
    pub(crate) fn commit_to_writing(&self) -> bool {
        self.decide(WROTE)
    }

    pub(crate) fn is_killed(&self) -> bool {
        self.fate.load(Relaxed) == KILLED
    }

    pub(crate) fn is_overdue(&self, settings: &Settings) -> bool {
        let threshold = settings.busy_reply_threshold;
        threshold > 0 && self.started.elapsed() >= Duration::from_millis(threshold)
    }
}

/// The long-running calls, oldest first.
#[derive(Default)]
pub(crate) struct Running(Mutex<Vec<Arc<LongCall>>>);

impl Running {
    pub(crate) fn add(&self, call: LongCall) -> Arc<LongCall> {
        Arc::clone(self.0.lock().push_mut(Arc::new(call)))
    }

    pub(crate) fn remove(&self, call: &Arc<LongCall>) {
        self.0.lock().retain(|other| !Arc::ptr_eq(other, call));
    }

    /// The calls of one kind that SCRIPT KILL, FUNCTION KILL or FUNCTION STATS is about: the calls
    /// that make the server busy if any do, and otherwise all. It is an error if only calls of the
    /// other kind make the server busy.
    pub(crate) fn of_kind(&self, kind: Kind, settings: &Settings) -> Outcome<Vec<Arc<LongCall>>> {
        let (overdue, others): (Vec<_>, _) =
            self.0.lock().iter().cloned().partition(|call| call.is_overdue(settings));
        let culprit = overdue.first().map(|call| call.kind);
        let mut calls = if culprit.is_some() { overdue } else { others };
        calls.retain(|call| call.kind == kind);
        match culprit {
            Some(other) if calls.is_empty() => Err(Error::new(other.busy_error())),
            _ => Ok(calls),
        }
    }

    /// Kills the calls of [`of_kind`](Self::of_kind) that have not written.
    pub(crate) fn kill(&self, kind: Kind, settings: &Settings) -> Outcome {
        let calls = self.of_kind(kind, settings)?;
        if calls.is_empty() {
            return Err(Error::new("NOTBUSY No scripts in execution right now."));
        }
        let killed = calls.iter().filter(|call| call.decide(KILLED)).count();
        if killed == 0 { Err(UNKILLABLE) } else { Ok(()) }
    }
}
