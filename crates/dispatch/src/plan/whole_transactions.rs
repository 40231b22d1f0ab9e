//! A short cut for a transaction that has arrived whole, as client libraries send it.
//!
//! If all its commands can take the [fast path](super::fast_path), they are planned straight from the
//! input, to the same calls as if they had been queued first.

use slotwise_engine::{Args, Command, TransactionRole, Verdict};
use slotwise_resp::{Parser, Request};
use smallvec::SmallVec;

use super::fast_path::is_fast;
use super::{Planner, Progress};
use crate::part::Mode;

/// A transaction with no more commands and arguments than this is planned without allocating.
const USUAL_COMMANDS: usize = 8;
const USUAL_ARGUMENTS: usize = 32;

impl<'a> Planner<'a> {
    /// Goes on from the input that is `planned`, which ends with MULTI, to the EXEC. Plans nothing if it cannot get there.
    #[inline(never)]
    pub(super) fn plan_whole_transaction(
        &mut self,
        planned: Progress,
        args: &mut Vec<&'a [u8]>,
    ) -> Progress {
        if !self.admits_whole_transaction() {
            return planned;
        }
        let mut commands = SmallVec::<[_; USUAL_COMMANDS]>::new();
        let mut all_args = SmallVec::<[_; USUAL_ARGUMENTS]>::new();
        let mut ahead = planned;
        let exec = loop {
            match self.peek_command(&mut ahead, args) {
                Some(command) if is_fast(command) => {
                    commands.push((command, all_args.len()..all_args.len() + args.len()));
                    all_args.extend_from_slice(args);
                }
                Some(command) if command.role == TransactionRole::Exec => break command,
                _ => return planned,
            }
        };
        let queued: SmallVec<[(_, Args); USUAL_COMMANDS]> =
            commands.into_iter().map(|(command, span)| (command, &all_args[span])).collect();
        if queued.is_empty() || !self.pay_for(&queued) {
            return planned;
        }
        self.begin_unit(Mode::Batch);
        self.answer(|reply| queued.iter().for_each(|_| reply.raw(b"+QUEUED\r\n")));
        self.add_fast_transaction(&queued);
        self.connection.transaction.close();
        self.connection.traffic.last_command = Some(exec);
        self.record(Verdict::Done(exec, 1));
        ahead
    }

    /// Whether nothing could refuse, redirect, mute or show the transaction's commands.
    fn admits_whole_transaction(&self) -> bool {
        self.admits_transactions()
            && self.admits_fast_transaction()
            && self.slots.is_none()
            && !self.context.shared.status.is_monitored
            && !self.connection.transaction.is_doomed()
            && !self.has_modes()
    }

    /// Moves `ahead` past the next request, if that is a valid command and the run has room for it.
    #[inline(always)]
    fn peek_command(
        &self,
        ahead: &mut Progress,
        args: &mut Vec<&'a [u8]>,
    ) -> Option<&'static Command> {
        // The connection's own parser would remember how far an incomplete request goes.
        let request = Parser::default().parse(&self.source[ahead.bytes..], self.max_len, args);
        let Ok(Some(Request { len, inline: None })) = request else {
            return None;
        };
        ahead.add(len);
        let is_usable = !args.is_empty() && self.has_room(*ahead);
        is_usable.then(|| self.context.server.commands().resolve_unrenamed(args).ok())?
    }
}
