//! The end of a run in which a command may have to wait, for the disk or for a key.
//!
//! Such a command is *postponed*: it is not executed, and is planned again, once its pages are in
//! memory or as a command that blocks. Whatever follows it in the run must be postponed with it. A part
//! can see to that only for its own calls, so the run goes on only with commands for that same part: its *tail*.

use slotwise_engine::{Args, AuthState, Command, Flags, Route, TransactionRole};
use slotwise_resp::Request;

use super::full_path::{changes_state, mode_of, stands_alone};
use super::{Flow, Planner, Pressure, Progress};
use crate::part::{Mode, Op, USUALLY_QUICK};

/// What may follow a command that may be postponed.
#[derive(Clone, Copy)]
pub(super) enum Tail {
    Nothing,
    /// Other commands with this route.
    On(Route),
    /// Quick commands for any shards, which the run's loan then takes too.
    InLoan,
}

impl<'a> Planner<'a> {
    /// A log or a primary waits in place, since its runs must end where they were planned to.
    #[inline]
    pub(super) fn may_postpone(&self, command: &Command, args: Args) -> bool {
        command.may_wait_for_disk(self.context.server, args) && !self.connection.caller.is_replay()
    }

    /// Precedes a call that may be postponed, in a unit of its own.
    pub(super) fn add_pin(&mut self, command: &'static Command, route: Route) {
        self.add(Op::Pin(command), command, &[], route);
        self.position = self.dispatch.begin_unit();
    }

    /// Whether to plan a blocking command in the hope that it will not block, so that its pipeline can go on.
    pub(super) fn is_worth_attempting(&self, command: &Command) -> bool {
        self.is_pipelined
            && self.may_attempt(command)
            && self.may_have_tail()
            && !self.is_in_open_slot
            && !self.connection.caller.is_replay()
    }

    fn may_attempt(&self, command: &Command) -> bool {
        command.flags.contains(Flags::WAITS_FOR_KEY) && !self.connection.tends_to_block
    }

    /// With several shards the run is a loan, since a batch's tail would end at the first other shard.
    pub(super) fn attempt(&mut self, command: &'static Command, args: Args) -> Flow {
        let route = self.route(command, args);
        let (least, tail) = match self.context.server.shard_count() {
            1 => (Mode::Batch, Tail::On(route)),
            _ => (Mode::Loan, Tail::InLoan),
        };
        if !self.begin_unit(mode_of(command, route).max(least)) {
            return Flow::EndBefore;
        }
        self.add(Op::Attempt(command), command, args, route);
        self.tail = Some(tail);
        Flow::End
    }

    fn may_have_tail(&self) -> bool {
        !self.is_restricted
            && self.context.pressure == Pressure::None
            && !self.connection.caller.is_subscriber
            && !self.has_modes()
    }

    /// Goes on from the input that is `planned`, which ends with the tail's first request of `len` bytes.
    #[inline(never)]
    pub(super) fn plan_tail(
        &mut self,
        mut planned: Progress,
        len: usize,
        args: &mut Vec<&'a [u8]>,
    ) -> Progress {
        self.connection.tail.clear();
        self.connection.tail.push(len);
        let tail = match self.tail {
            Some(Tail::On(_)) if self.is_in_loan() => return planned,
            Some(tail @ (Tail::On(_) | Tail::InLoan)) if self.may_have_tail() => tail,
            _ => return planned,
        };
        while self.has_room(planned)
            && let Some(Request { len, inline: None }) = self.next_request(planned.bytes, args)
            && !args.is_empty()
            && let Ok(command) = self.context.server.commands().resolve_unrenamed(args)
            && let Some(route) = self.route_in_tail(tail, command, args)
        {
            self.connection.traffic.last_command = Some(command);
            self.begin_unit(Mode::Batch);
            if self.may_postpone(command, args) {
                self.add_pin(command, route);
            }
            let op = if command.may_block(args) { Op::Attempt } else { Op::Command };
            self.add(op(command), command, args, route);
            self.connection.tail.push(len);
            planned.add(len);
        }
        planned
    }

    /// `None` if the command needs more of planning than a route that suits the `tail`.
    fn route_in_tail(&self, tail: Tail, command: &'static Command, args: Args) -> Option<Route> {
        let is_plain = command.role == TransactionRole::Ordinary
            && !command.flags.intersects(Flags::SCRIPT | Flags::NO_MULTI)
            && !changes_state(command)
            && !stands_alone(command)
            && (!command.may_block(args) || self.may_attempt(command))
            && self.is_settled(command, args)
            && (self.auth_state == AuthState::Unrestricted
                || self.context.permits(self.connection, command, args));
        is_plain.then(|| self.route(command, args)).filter(|&route| match tail {
            Tail::Nothing => false,
            Tail::On(first) => route == first && mode_of(command, route) == Mode::Batch,
            Tail::InLoan => {
                matches!(route, Route::Shards { .. } | Route::Pieces(..))
                    && command.flags.intersects(USUALLY_QUICK)
            }
        })
    }
}
