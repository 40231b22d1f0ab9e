//! On a node of a cluster, sending clients to other nodes.
//!
//! In an open slot the shard must look for the keys first. A unit there is a loan, so that all of it can
//! be skipped.

use slotwise_engine::{
    Args, Command, Errand, Presence, Redirection, ShardSet, TransactionRole, Verdict,
};

use super::{Flow, PlanContext, Planner};
use crate::part::{Mode, Op};

impl Planner<'_> {
    /// Redirects a command, or for EXEC its transaction. `None` if it may go ahead.
    #[inline(never)]
    pub(super) fn redirect(&mut self, command: &'static Command, args: Args) -> Option<Flow> {
        let PlanContext { server, shared, .. } = self.context;
        let (caller, is_exec) = (self.connection.caller, command.role == TransactionRole::Exec);
        let check = |calls: &[(&'static Command, Args)]| shared.check_slots(server, caller, calls);
        let transaction = &self.connection.transaction;
        let verdict = match is_exec {
            true => transaction.with_queued(|queued| check(&queued[..transaction.accepted()])),
            false => check(&[(command, args)]),
        };
        self.is_in_open_slot = matches!(verdict, Ok(Presence::All(_)));
        self.is_errand =
            verdict == Err(Redirection::Spanning) && !self.connection.transaction.is_open();
        let error = verdict.err().filter(|_| !self.is_errand)?.error(server, shared, caller);
        if !is_exec {
            return Some(self.refuse(Some(command), error));
        }
        // Unlike other refusals of EXEC, this one keeps its code, which the client acts on.
        let flow = self.discard(|reply| reply.error(&error));
        if flow != Flow::EndBefore {
            self.record(Verdict::Rejected(Some(command), error));
        }
        Some(flow)
    }

    /// Leaves a command for the worker, which takes its steps once the earlier commands have ended.
    #[cold]
    pub(super) fn errand(&mut self, command: &'static Command, args: Args) -> Flow {
        if self.run.is_some() {
            return Flow::EndBefore;
        }
        let is_muted = self.connection.is_muted();
        self.connection.errand = Some(Box::new((Errand::new(command, args), is_muted)));
        self.show_to_monitors(command, args);
        Flow::End
    }

    /// Whether a command runs on this node, whichever keys exist.
    pub(super) fn is_settled(&self, command: &Command, args: Args) -> bool {
        let PlanContext { server, shared, .. } = self.context;
        shared.check_slots(server, self.connection.caller, &[(command, args)]) == Ok(Presence::None)
    }

    /// Follows the beginning of a unit in a loan. If its slot is open, puts a check ahead of it.
    #[inline]
    pub(super) fn add_slot_check(&mut self) {
        if self.is_in_open_slot {
            self.add_to_loan(Op::CheckSlot, &[], ShardSet::EMPTY);
            self.position = self.dispatch.begin_unit();
        }
    }

    /// The run ends here, since the shard's answer may doom the transaction.
    #[cold]
    pub(super) fn queue_in_open_slot(&mut self, command: &'static Command, args: Args) -> Flow {
        if !self.begin_unit(Mode::Loan) {
            return Flow::EndBefore;
        }
        self.connection.transaction.queue(command, self.source, &self.dispatch.blobs, args);
        self.add_to_loan(
            Op::CheckQueued(command),
            args,
            command.key_shards(self.context.server, args),
        );
        Flow::End
    }
}
