//! The end of a run in which a command may have to wait for the disk.
//!
//! Such a command is *postponed*: it is not executed, and is planned again once its pages are in
//! memory. Whatever follows it in the run must be postponed with it. A shard can see to that only for
//! its own calls, so the run goes on only with commands for that same shard: its *tail*.

use slotwise_engine::{Args, AuthState, Command, Flags, Modes, Route, TransactionRole};
use slotwise_resp::Request;

use super::full_path::mode_of;
use super::{Planner, Pressure, Progress};
use crate::part::{Mode, Op};

/// What may follow a command that may be postponed.
#[derive(Clone, Copy)]
pub(super) enum Tail {
    Nothing,
    /// Other commands with this route.
    On(Route),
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
        let caller = self.connection.caller;
        let may_go_on = !self.is_in_loan()
            && !self.is_restricted
            && self.context.pressure == Pressure::None
            && !caller.is_subscriber
            && !caller.modes.intersects(Modes::MUTED | Modes::FLEETING);
        while let Some(Tail::On(route)) = self.tail.filter(|_| may_go_on)
            && self.has_room(planned)
            && let Some(Request { len, inline: None }) = self.next_request(planned.bytes, args)
            && !args.is_empty()
            && let Ok(command) = self.context.server.commands().resolve_unrenamed(args)
            && self.may_follow(route, command, args)
        {
            self.connection.traffic.last_command = Some(command);
            self.begin_unit(Mode::Batch);
            if self.may_postpone(command, args) {
                self.add_pin(command, route);
            }
            self.add(Op::Command(command), command, args, route);
            self.connection.tail.push(len);
            planned.add(len);
        }
        planned
    }

    /// Whether a command needs nothing of planning but the shard of `route`.
    fn may_follow(&self, route: Route, command: &'static Command, args: Args) -> bool {
        command.role == TransactionRole::Ordinary
            && !command.flags.intersects(Flags::SCRIPT | Flags::NO_MULTI)
            && !command.may_block(args)
            && self.is_settled(command, args)
            && self.route(command, args) == route
            && mode_of(command, route) == Mode::Batch
            && (self.auth_state == AuthState::Unrestricted
                || self.context.permits(self.connection, command, args))
    }
}
