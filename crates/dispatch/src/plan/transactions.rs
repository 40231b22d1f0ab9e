//! MULTI, EXEC and DISCARD. A transaction is planned as one unit, when its EXEC arrives.

use slotwise_buffers::Working;
use slotwise_engine::{Args, AuthState, Command, Error, ShardSet, TransactionRole, Verdict};
use slotwise_resp::Reply;

use super::fast_path::is_fast;
use super::full_path::{changes_state, mode_of};
use super::{Flow, Planner};
use crate::part::{Mode, Op};

impl Planner<'_> {
    /// MULTI, EXEC or DISCARD.
    pub(super) fn control_transaction(&mut self, command: &'static Command, args: Args) -> Flow {
        const DOOMED: &str = "EXECABORT Transaction discarded because of previous errors.";
        let transaction = &mut self.connection.transaction;
        let (flow, verdict) = match (command.role, transaction.is_open()) {
            (TransactionRole::Multi, false) => {
                transaction.open();
                (self.answer(Reply::ok), Verdict::Done(command, 1))
            }
            (TransactionRole::Exec, true) if transaction.is_doomed() => (
                self.discard(|reply| reply.error(DOOMED)),
                Verdict::Failed(command, Error::new(DOOMED)),
            ),
            (TransactionRole::Exec, true) => (self.exec(), Verdict::Done(command, 1)),
            (TransactionRole::Discard, true) => {
                (self.discard(Reply::ok), Verdict::Done(command, 1))
            }
            (role, _) => {
                self.show_to_monitors(command, args);
                return self.fail(
                    command,
                    match role {
                        TransactionRole::Multi => "ERR MULTI calls can not be nested",
                        TransactionRole::Exec => "ERR EXEC without MULTI",
                        _ => "ERR DISCARD without MULTI",
                    },
                );
            }
        };
        if flow != Flow::EndBefore {
            self.record(verdict);
            self.show_to_monitors(command, args);
        }
        flow
    }

    fn exec(&mut self) -> Flow {
        let _working = Working::begin();
        let transaction = std::mem::take(&mut self.connection.transaction);
        self.dispatch.blobs.extend_from_slice(transaction.blobs());
        let flow = transaction.with_queued(|queued| self.plan_transaction(queued));
        self.connection.transaction = transaction;
        if flow != Flow::EndBefore {
            self.connection.transaction.close();
        }
        flow
    }

    #[inline(always)]
    fn plan_transaction(&mut self, queued: &[(&'static Command, Args)]) -> Flow {
        let watched = self.watched_shards();
        // Permissions may have changed since a command was queued, or may change before its turn.
        let is_denied = self.auth_state != AuthState::Unrestricted
            && !queued
                .iter()
                .all(|(command, args)| self.context.permits(self.connection, command, args));
        if queued.is_empty() && watched.is_empty() {
            return self.answer(|reply| reply.array(0));
        }
        let is_sure_to_run = !self.is_in_open_slot && self.pay_for(queued);
        let are_fast = self.admits_fast_transaction() && queued.iter().all(|(it, _)| is_fast(it));
        if are_fast && !is_denied && is_sure_to_run {
            self.begin_unit(Mode::Batch);
            self.add_fast_transaction(queued);
            return self.flow_after(false);
        }
        let rechecks = is_denied || queued.iter().any(|(command, _)| changes_state(command));
        let ends_run = rechecks || !watched.is_empty();
        let may_be_refused = ends_run || !is_sure_to_run;
        let routes: Vec<_> =
            queued.iter().map(|(command, args)| self.route(command, args)).collect();
        let modes =
            queued.iter().zip(&routes).map(|((command, _), route)| mode_of(command, *route));
        if !self.begin_unit(
            modes.fold(if may_be_refused { Mode::Loan } else { Mode::Batch }, Mode::max),
        ) {
            return Flow::EndBefore;
        } else if may_be_refused {
            self.add_slot_check();
            self.add_to_loan(Op::Exec(queued.len()), &[], watched);
        } else {
            self.answer_exec(queued.len());
        }
        for (&(command, args), route) in queued.iter().zip(routes) {
            if rechecks {
                self.add_to_loan(Op::Authorize(command), &[], ShardSet::EMPTY);
            }
            self.add(Op::Command(command), command, args, route);
        }
        self.flow_after(ends_run)
    }

    /// Begins the reply of a transaction that is sure to run. No call then stands for the whole unit.
    #[inline]
    pub(super) fn answer_exec(&mut self, len: usize) {
        self.answer(|reply| reply.array(len));
        self.position.call += 1;
    }

    /// Ends the transaction and the watch, with this reply.
    pub(super) fn discard(&mut self, write: impl FnOnce(&mut Reply)) -> Flow {
        if self.busy.is_some() && !self.watched_shards().is_empty() {
            let Some(mut session) = self.connection.session.take_if(|_| self.run.is_none()) else {
                return Flow::EndBefore;
            };
            session.abandon_watch();
            self.connection.restore_session(session);
        }
        let watched = self.watched_shards();
        if !watched.is_empty() {
            if !self.begin_unit(Mode::Loan) {
                return Flow::EndBefore;
            }
            self.add_to_loan(Op::Unwatch, &[], watched);
        }
        self.connection.transaction.close();
        self.answer(write);
        if watched.is_empty() { Flow::GoOn } else { Flow::End }
    }

    /// Such a command is allowed while a script is busy, and must then not wait for the script.
    #[cold]
    pub(super) fn only_changes_watch(&self, command: &Command) -> bool {
        match command.role {
            TransactionRole::Watch | TransactionRole::Unwatch => true,
            TransactionRole::Abandon => {
                self.connection.session.as_ref().is_some_and(|it| it.has_at_most_a_watch())
            }
            _ => false,
        }
    }

    pub(super) fn watched_shards(&self) -> ShardSet {
        self.connection.session.as_ref().map_or(ShardSet::EMPTY, |session| session.watched_shards())
    }
}
