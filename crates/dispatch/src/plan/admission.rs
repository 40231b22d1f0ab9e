//! Everything that can refuse or hold back a command. It is decided here, once, so that no shard ever
//! refuses its share of one. Only a unit that is all in one part can still be refused for want of
//! [room](crate::room).

use slotwise_engine::{
    Args, AuthState, Command, Error, Flags, Reach, TransactionRole, Unresolved, Verdict,
};
use slotwise_resp::Protocol;

use super::{Flow, PlanContext, Planner, Pressure};
use crate::part::{MAY_ADD_DATA, QUICK};
use crate::transaction::abort_of_transaction;

/// About the most that a command of bounded size adds for each of its bytes, and for each argument.
const GROWTH_PER_BYTE: usize = 2;
const GROWTH_PER_ARGUMENT: usize = 64;

impl Planner<'_> {
    /// Whether the connection and the server are in no state that [`screen`](Self::screen) acts on,
    /// apart from being in a cluster.
    #[inline(always)]
    pub(super) fn admits_all(&self) -> bool {
        self.admits_transactions() && !self.connection.transaction.is_open()
    }

    /// As [`admits_all`](Self::admits_all), whether or not a transaction is open.
    #[inline(always)]
    pub(super) fn admits_transactions(&self) -> bool {
        self.auth_state == AuthState::Unrestricted
            && !self.is_restricted
            && self.context.pressure == Pressure::None
            && !self.connection.caller.is_subscriber
    }

    /// Refuses a command or holds it back. `None` if it may go ahead.
    #[inline(always)]
    pub(super) fn screen(&mut self, command: &'static Command, args: Args) -> Option<Flow> {
        if self.auth_state != AuthState::Unrestricted
            && !self.context.permits(self.connection, command, args)
        {
            // A refusal is logged, so it must not be part of a run, which may be planned again.
            if self.run.is_some() {
                return Some(Flow::EndBefore);
            }
            self.connection.publish(Some(self.input));
            if let Some(error) = self.context.denial(self.connection, command, args) {
                return Some(self.refuse(Some(command), error));
            }
        }
        if self.may_be_denied_later(command) && !self.publish_for_run(command) {
            return Some(Flow::EndBefore);
        }
        if self.slots.is_some()
            && let Some(flow) = self.redirect(command, args)
        {
            return Some(flow);
        }
        if let Some(error) = self.objection(command) {
            return Some(self.refuse(Some(command), error));
        }
        if self.is_restricted && self.must_pause(command, args) {
            self.is_paused = self.run.is_none();
            return Some(Flow::EndBefore);
        }
        (self.context.pressure != Pressure::None).then(|| self.under_pressure(command, args))?
    }

    /// Whether the command runs others, whose permissions are checked only then.
    #[inline(always)]
    fn may_be_denied_later(&self, command: &Command) -> bool {
        if self.connection.transaction.is_open() {
            command.role == TransactionRole::Exec
        } else {
            self.auth_state == AuthState::Restricted
                && command.flags.intersects(Flags::SCRIPT | Flags::C_MODULE)
        }
    }

    /// Shows the connection as running `command`, for the `client-info` of ACL LOG. False if the run
    /// is shown with another command already.
    #[inline]
    fn publish_for_run(&mut self, command: &'static Command) -> bool {
        if let Some(published) = self.published.filter(|_| self.run.is_some()) {
            return std::ptr::eq(published, command);
        }
        self.connection.publish(Some(self.input));
        self.published = Some(command);
        true
    }

    #[inline(always)]
    fn objection(&self, command: &Command) -> Option<Error> {
        let connection = &*self.connection;
        if connection.transaction.is_open() && command.flags.contains(Flags::NO_MULTI) {
            return Some(Error::new("ERR Command not allowed inside a transaction"));
        }
        if connection.caller.is_subscriber
            && connection.caller.protocol == Protocol::Resp2
            && !command.flags.contains(Flags::WHILE_SUBSCRIBED)
        {
            let allowed = "(P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET";
            return Some(
                format!(
                    "ERR Can't execute '{}': only {allowed} are allowed in this context",
                    command.name
                )
                .into(),
            );
        }
        self.is_restricted.then(|| self.restriction(command)).flatten()
    }

    /// EXEC waits if any command that it would run must.
    #[cold]
    fn must_pause(&self, command: &Command, args: Args) -> bool {
        // Ending a pause takes all shards, so it must not hold up the kill of a script that has them.
        if self.busy.is_some() && command.flags.contains(Flags::ALLOW_BUSY) {
            return false;
        }
        // A failover waits for the acknowledgements of replicas.
        if self.connection.is_replica() {
            return false;
        }
        let status = &self.context.shared.status;
        let is_held = |&(command, args): &(&Command, Args)| {
            status.holds(command.flags_of_call(self.context.server, args))
        };
        let transaction = &self.connection.transaction;
        status.is_paused()
            && (is_held(&(command, args))
                || (command.role == TransactionRole::Exec
                    && transaction.with_queued(|queued| queued.iter().any(is_held))))
    }

    /// EXEC is refused for any command that it would run.
    #[cold]
    fn restriction(&self, command: &Command) -> Option<Error> {
        if self.connection.is_replica() && !command.flags.contains(Flags::FROM_REPLICA) {
            return Some(Error::new("ERR Replica can't interact with the keyspace"));
        }
        let shared = self.context.shared;
        let refusal = match command.role {
            TransactionRole::Exec => self.connection.transaction.with_queued(|queued| {
                queued.iter().find_map(|(command, _)| shared.refusal(command))
            }),
            _ => shared.refusal(command),
        };
        let busy = self.busy.filter(|_| !command.flags.contains(Flags::ALLOW_BUSY));
        refusal.or(busy.map(Error::new))
    }

    /// Holds back or refuses a command that could add to the data. `None` if it may go ahead.
    #[cold]
    fn under_pressure(&mut self, command: &'static Command, args: Args) -> Option<Flow> {
        let PlanContext { server, pressure, .. } = self.context;
        // Any script may turn out to write, and must then know the verdict.
        let is_concerned = |&(command, args): &(&Command, Args)| {
            command.flags_of_call(server, args).contains(Flags::DENYOOM)
                || (pressure != Pressure::OutOfMemory && command.flags.contains(Flags::SCRIPT))
        };
        let transaction = &self.connection.transaction;
        if !match command.role {
            TransactionRole::Exec => {
                transaction.with_queued(|queued| queued.iter().any(is_concerned))
            }
            _ => is_concerned(&(command, args)),
        } {
            return None;
        }
        if pressure == Pressure::Clearing {
            let is_exec = command.role == TransactionRole::Exec;
            let may_go = !is_exec && (transaction.is_open() || self.pay_for(&[(command, args)]));
            return (!may_go && std::mem::replace(&mut self.dispatch.has_unpaid, true))
                .then_some(Flow::EndBefore);
        }
        // The run's own commands may free memory.
        if self.run.is_some() {
            return Some(Flow::EndBefore);
        } else if pressure == Pressure::OutOfMemory {
            return Some(self.refuse(Some(command), Error::OUT_OF_MEMORY));
        }
        self.connection.waits_for_eviction = true;
        Some(Flow::EndBefore)
    }

    /// Whether a unit may be spread over parts, where nothing can refuse it any more. If so, the dispatch's
    /// credit pays for what the unit can add.
    #[inline]
    pub(super) fn pay_for(&mut self, unit: &[(&'static Command, Args)]) -> bool {
        let Some(credit) = self.dispatch.credit else { return true };
        let mut cost = 0;
        for (command, args) in unit.iter().filter(|(it, _)| it.flags.intersects(MAY_ADD_DATA)) {
            // A slow command, such as SETBIT or COPY, can add far more than its own size.
            let is_quick =
                command.flags.intersects(QUICK) || matches!(command.reach, Reach::Split(_));
            if !is_quick || command.flags.intersects(Flags::RESERVES | Flags::C_MODULE) {
                return false;
            }
            let bytes: usize = args.iter().map(|arg| arg.len()).sum();
            cost += bytes * GROWTH_PER_BYTE + args.len() * GROWTH_PER_ARGUMENT;
        }
        let is_covered = cost == 0 || self.dispatch.spent + cost <= credit;
        self.dispatch.spent += if is_covered { cost } else { 0 };
        is_covered
    }

    #[cold]
    pub(super) fn unresolved(&mut self, unresolved: Unresolved, args: Args) -> Flow {
        // A web page can make a browser post commands to this port. Stop at the HTTP header.
        if [&b"post"[..], b"host:"].iter().any(|word| args[0].eq_ignore_ascii_case(word)) {
            tracing::debug!(client = self.connection.caller.address.id, "dropping an HTTP request");
            self.connection.cut_off();
            return Flow::End;
        }
        let command = match unresolved {
            Unresolved::Arity(command) => Some(command),
            _ => None,
        };
        self.connection.traffic.last_command = None;
        self.refuse(command, unresolved.error(args))
    }

    #[cold]
    pub(super) fn refuse(&mut self, command: Option<&'static Command>, mut error: Error) -> Flow {
        let flow = if command.is_some_and(|command| command.role == TransactionRole::Exec) {
            error = abort_of_transaction(&error);
            self.discard(|reply| reply.error(&error))
        } else {
            self.connection.transaction.doom();
            self.answer(|reply| reply.error(&error))
        };
        if flow != Flow::EndBefore {
            self.record(Verdict::Rejected(command, error));
        }
        flow
    }

    /// Unlike a refusal, this leaves the transaction as it is.
    #[cold]
    pub(super) fn fail(&mut self, command: &'static Command, error: &'static str) -> Flow {
        self.record(Verdict::Failed(command, Error::new(error)));
        self.answer(|reply| reply.error(error))
    }
}
