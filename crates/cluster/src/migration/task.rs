//! A task, its attempts, and the text in which a primary tells its replicas of it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use slotwise_engine::{Client, SLOTS, Server, SlotSet};

use super::State;

pub(super) const ID_LEN: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Import,
    Export,
}

impl Operation {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Import => "import",
            Self::Export => "migrate",
        }
    }
}

macro_rules! stages {
    ($($stage:ident $name:literal,)+) => {
        /// How far a task, or its snapshot, has come.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(super) enum Stage { $($stage,)+ }

        impl Stage {
            /// The name that Redis uses.
            pub(super) fn name(self) -> &'static str {
                match self { $(Self::$stage => $name,)+ }
            }
        }
    };
}

stages! {
    None "none",
    Completed "completed",
    Failed "failed",
    Canceled "canceled",

    Connecting "connecting",
    AskingForSlots "syncslots-reply",
    OpeningSnapshot "init-rdbchannel",
    Accumulating "accumulate-buffer",
    ApplyingBacklog "streaming-buffer",
    AwaitingEnd "wait-stream-eof",
    TakingOver "takeover",

    AwaitingChannel "wait-rdbchannel",
    AwaitingSnapshot "wait-bgsave-start",
    SendingBoth "send-bulk-and-stream",
    SendingStream "send-stream",
    Pausing "handoff",
    StreamEnded "stream-eof",

    SnapshotRequested "rdbchannel-reply",
    SnapshotUnderWay "rdbchannel-transfer",
}

/// Which slots go from where to where.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Plan {
    pub(super) id: String,
    pub(super) source: String,
    pub(super) destination: String,
    pub(super) operation: Operation,
    pub(super) slots: SlotSet,
}

impl Plan {
    /// Such as `0-2 4-4`.
    pub(super) fn ranges(&self) -> String {
        let ranges = self.slots.ranges().map(|range| format!("{}-{}", range.start(), range.end()));
        Vec::from_iter(ranges).join(" ")
    }

    /// What replicas are told: `task:source:destination:operation:stage:ranges`.
    pub(super) fn notice(&self, stage: Stage) -> String {
        let Self { id, source, destination, operation, .. } = self;
        let (operation, stage) = (operation.name(), stage.name());
        format!("{id}:{source}:{destination}:{operation}:{stage}:{}", self.ranges())
    }

    /// The notice of a task that is under way.
    pub(super) fn opening_notice(&self) -> String {
        self.notice(match self.operation {
            Operation::Import => Stage::Accumulating,
            Operation::Export => Stage::SendingBoth,
        })
    }

    /// The plan in a notice, unless its task has ended or the notice is malformed.
    pub(super) fn under_way(notice: &[u8]) -> Option<Self> {
        let parts = Vec::from_iter(str::from_utf8(notice).ok()?.split(':'));
        let [id, source, destination, operation, stage, ranges, ..] = parts[..] else {
            return None;
        };
        let ends = [Stage::Completed, Stage::Failed, Stage::Canceled];
        if ends.iter().any(|end| end.name() == stage) {
            return None;
        }
        let mut operations = [Operation::Import, Operation::Export].into_iter();
        let operation = operations.find(|known| known.name() == operation)?;
        let mut slots = SlotSet::EMPTY;
        for range in ranges.split(' ') {
            let (first, last) = range.split_once('-')?;
            slots.extend(first.parse().ok()?..=last.parse().ok().filter(|&last| last < SLOTS)?);
        }
        let [id, source, destination] = [id, source, destination].map(String::from);
        Some(Self { id, source, destination, operation, slots })
    }
}

/// Times are Unix times in milliseconds, unless they are `Instant`s.
pub(super) struct Task {
    pub(super) plan: Arc<Plan>,
    pub(super) stage: Stage,
    pub(super) snapshot_stage: Stage,
    pub(super) last_error: String,
    pub(super) retries: u64,
    pub(super) created_at: u64,
    pub(super) started_at: Option<u64>,
    pub(super) ended_at: Option<u64>,
    /// When an import that has failed may make its next attempt.
    pub(super) retry_at: Option<Instant>,
    /// Set while this task holds writes back.
    pub(super) paused_since: Option<Instant>,
    pub(super) pause_millis: u64,
    pub(super) attempt: Option<Arc<Attempt>>,
    /// The attempt's clients: a source's main and snapshot connections, or the one that applies an import.
    pub(super) clients: Vec<Arc<Client>>,
    pub(super) acknowledgement: Option<Acknowledgement>,
}

/// What a destination has last reported.
#[derive(Clone, Copy)]
pub(super) struct Acknowledgement {
    /// The bytes of the stream that it has applied.
    pub(super) offset: u64,
    /// Whether it has applied the writes that came during the snapshot.
    pub(super) is_past_backlog: bool,
    pub(super) at: Instant,
}

impl Task {
    pub(super) fn new(plan: Plan, now: u64) -> Self {
        Self {
            plan: Arc::new(plan),
            stage: Stage::None,
            snapshot_stage: Stage::None,
            last_error: String::new(),
            retries: 0,
            created_at: now,
            started_at: None,
            ended_at: None,
            retry_at: None,
            paused_since: None,
            pause_millis: 0,
            attempt: None,
            clients: Vec::new(),
            acknowledgement: None,
        }
    }

    pub(super) fn is(&self, operation: Operation) -> bool {
        self.plan.operation == operation
    }
}

/// One try at a task. Whoever works on it holds this, and so can tell when it has been ended.
pub(super) struct Attempt {
    pub(super) number: u64,
    pub(super) plan: Arc<Plan>,
    pub(super) has_ended: AtomicBool,
}

/// An error after which an import is not tried again.
#[derive(Debug)]
pub(super) struct Cancellation(pub(super) &'static str);

impl fmt::Display for Cancellation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Cancelled due to {}", self.0)
    }
}

impl Attempt {
    pub(super) fn is_over(&self) -> bool {
        self.has_ended.load(Acquire)
    }

    pub(super) fn ensure_current(&self) -> Result<()> {
        ensure!(!self.is_over(), "the attempt has been ended");
        Ok(())
    }

    /// Fails if the attempt has been ended, or must be because something else has paused writes.
    pub(super) fn check(&self, server: &Server) -> Result<()> {
        self.ensure_current()?;
        let status = server.status();
        if status.pause.is_some() {
            bail!(Cancellation("client pause requested"));
        } else if status.is_paused() {
            bail!(Cancellation("a failover or a shutdown"));
        }
        Ok(())
    }

    /// Works on the attempt's task, unless the attempt has been ended.
    pub(super) fn with_task<T>(
        &self,
        server: &Server,
        work: impl FnOnce(&mut Task) -> T,
    ) -> Result<T> {
        let mut state = State::of(server);
        self.ensure_current()?;
        Ok(work(state.task.as_mut().expect("an attempt ends with its task")))
    }

    pub(super) fn reach(&self, server: &Server, stage: Stage, snapshot: Stage) -> Result<()> {
        self.with_task(server, |task| (task.stage, task.snapshot_stage) = (stage, snapshot))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_gives_its_plan_back_only_while_the_task_is_under_way() {
        let notice = "t:s:d:import:accumulate-buffer:0-2 16383-16383";
        let plan = Plan::under_way(notice.as_bytes()).unwrap();
        assert_eq!(Vec::from_iter(plan.slots.iter()), [0, 1, 2, 16383]);
        assert_eq!(plan.opening_notice(), notice);
        assert_eq!(Plan::under_way(plan.notice(Stage::Failed).as_bytes()), None);
        for bad in ["", "t:s:d:import:none", "t:s:d:import:none:0-16384", "t:s:d:copy:none:0-1"] {
            assert_eq!(Plan::under_way(bad.as_bytes()), None, "{bad}");
        }
    }
}
