//! The commands that a connection has queued since MULTI.
//!
//! Planning may have to be undone, if the run comes back stale. So while a run is planned the queue
//! only grows, and what EXEC has used is dropped later, by [`Transaction::commit`].

use std::ops::Range;

use slotwise_buffers::{Blob, Buffer};
use slotwise_engine::{Args, Command, Error};

use crate::requests::Requests;

/// An idle connection keeps no more than this for its next transaction.
const MAX_KEPT_SIZE: usize = 1024;

#[derive(Default)]
pub(crate) struct Transaction {
    requests: Requests,
    commands: Buffer<(&'static Command, Range<usize>)>,
    open: Option<Open>,
}

#[derive(Clone, Copy)]
struct Open {
    first_command: usize,
    first_argument: usize,
    /// How many commands were queued before the first that was refused, if any was.
    doomed_after: Option<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct Checkpoint {
    commands: usize,
    arguments: usize,
    open: Option<Open>,
}

/// What EXEC answers if it is refused for `reason`.
pub(crate) fn abort_of_transaction(reason: &Error) -> Error {
    let reason = reason.as_ref().strip_prefix(b"ERR ").unwrap_or(reason.as_ref());
    Error::join(&[b"EXECABORT Transaction discarded because of: ", reason])
}

impl Transaction {
    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Whether a command was refused, so that EXEC must fail.
    pub(crate) fn is_doomed(&self) -> bool {
        self.open.is_some_and(|open| open.doomed_after.is_some())
    }

    /// The number of commands in the open transaction.
    pub(crate) fn queued(&self) -> Option<usize> {
        self.open.map(|open| self.commands.len() - open.first_command)
    }

    pub(crate) fn size(&self) -> usize {
        self.requests.size() + size_of_val(&self.commands[..])
    }

    pub(crate) fn open(&mut self) {
        self.open = Some(Open {
            first_command: self.commands.len(),
            first_argument: self.requests.len(),
            doomed_after: None,
        });
    }

    /// The number of commands that were queued before any was refused.
    pub(crate) fn accepted(&self) -> usize {
        self.open.and_then(|open| open.doomed_after).or(self.queued()).unwrap_or(0)
    }

    pub(crate) fn doom(&mut self) {
        self.doom_after(self.accepted());
    }

    /// As [`doom`](Self::doom), if the refused command is the latest in the queue.
    pub(crate) fn doom_by_latest(&mut self) {
        self.doom_after(self.accepted().saturating_sub(1));
    }

    fn doom_after(&mut self, accepted: usize) {
        if let Some(open) = &mut self.open {
            open.doomed_after.get_or_insert(accepted);
        }
    }

    pub(crate) fn close(&mut self) {
        self.open = None;
    }

    pub(crate) fn queue(
        &mut self,
        command: &'static Command,
        source: &[u8],
        blobs: &[Blob],
        args: Args,
    ) {
        self.commands.push((command, self.requests.push(source, blobs, args)));
    }

    pub(crate) fn blobs(&self) -> &[Blob] {
        self.requests.blobs()
    }

    /// Hands the open transaction's commands to `plan`.
    pub(crate) fn with_queued<T>(&self, plan: impl FnOnce(&[(&'static Command, Args)]) -> T) -> T {
        let Some(Open { first_command, first_argument, .. }) = self.open else {
            return plan(&[]);
        };
        let args = self.requests.slices_from(first_argument);
        let queued = self.commands[first_command..].iter();
        plan(
            &queued
                .map(|(command, at)| (*command, &args[at.start - first_argument..][..at.len()]))
                .collect::<Vec<_>>(),
        )
    }

    #[inline]
    pub(crate) fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            commands: self.commands.len(),
            arguments: self.requests.len(),
            open: self.open,
        }
    }

    pub(crate) fn roll_back(&mut self, checkpoint: Checkpoint) {
        self.commands.truncate(checkpoint.commands);
        self.requests.truncate(checkpoint.arguments);
        self.open = checkpoint.open;
    }

    /// Forgets the transactions that have ended. Earlier checkpoints no longer hold.
    #[inline]
    pub(crate) fn commit(&mut self) {
        if !self.commands.is_empty() {
            self.drop_ended();
        }
    }

    fn drop_ended(&mut self) {
        match self.open {
            None if self.size() > MAX_KEPT_SIZE => *self = Self::default(),
            None => self.roll_back(Checkpoint { commands: 0, arguments: 0, open: None }),
            Some(Open { first_command: 0, .. }) => {}
            Some(open) => {
                let mut rest = Self {
                    open: Some(Open { first_command: 0, first_argument: 0, ..open }),
                    ..Self::default()
                };
                self.with_queued(|queued| {
                    queued
                        .iter()
                        .for_each(|(command, args)| rest.queue(command, &[], self.blobs(), args))
                });
                *self = rest;
            }
        }
    }
}
