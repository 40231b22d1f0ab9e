//! Planning any one command outside a transaction, and what kind of run a command needs.

use slotwise_engine::{Args, CallTimer, Command, DispatchContext, Flags, Route};
use slotwise_resp::Protocol;

use super::tail::Tail;
use super::{Flow, PlanContext, Planner};
use crate::part::{Mode, Op};

impl Planner<'_> {
    #[inline(never)]
    pub(super) fn single(&mut self, command: &'static Command, args: Args) -> Flow {
        if self.is_errand {
            return self.errand(command, args);
        }
        let PlanContext { server, shared, waited_keys, .. } = self.context;
        if let Some(db) = command.selected_database(&shared.settings, args)
            && self.run.is_some()
            && !shared.status.is_monitored
        {
            return self.select(command, args, db);
        }
        let may_block = command.may_block(args);
        if may_block {
            if self.is_worth_attempting(command) {
                return self.attempt(command, args);
            }
            self.connection.leases = waited_keys.record(server, &shared.settings, command, args);
        }
        let route = self.route(command, args);
        match route {
            Route::NoShard if !self.is_better_on_a_shard(command) => {
                return self.execute_here(command, args);
            }
            Route::Gather => return self.gather(command, args),
            _ => {}
        }
        let mode = match route {
            _ if self.is_in_open_slot => mode_of(command, route).max(Mode::Loan),
            Route::Pieces(..) if !self.pay_for(&[(command, args)]) => Mode::Loan,
            _ => mode_of(command, route),
        };
        let starts_run = mode == Mode::Long || stands_alone(command);
        let has_begun = match route {
            _ if starts_run && self.run.is_some() => false,
            Route::Roaming { is_brief: true, .. } if !self.is_in_open_slot => {
                self.begin_brief_roaming()
            }
            _ => self.begin_unit(mode),
        };
        if !has_begun {
            return Flow::EndBefore;
        }
        self.add_slot_check();
        self.connection.tends_to_block &= !may_block;
        let op = if may_block { Op::BlockingCommand(command) } else { Op::Command(command) };
        if self.may_postpone(command, args) {
            self.add_pin(command, route);
            self.tail = Some(if may_block { Tail::Nothing } else { Tail::On(route) });
        }
        self.add(op, command, args, route);
        let ends_run = may_block || self.tail.is_some() || mode == Mode::Long;
        self.flow_after(ends_run || changes_state(command))
    }

    /// Plans the rest of the run for another database. The connection itself changes when the run has
    /// been executed. Monitors are to see the call under its new database, which a shard cannot show.
    fn select(&mut self, command: &'static Command, args: Args, db: u16) -> Flow {
        self.begin_unit(Mode::Batch);
        self.add(Op::Command(command), command, args, Route::NoShard);
        self.first_db.get_or_insert(std::mem::replace(&mut self.connection.caller.db, db));
        self.flow_after(false)
    }

    /// For a command such as PING, which needs no shard. It joins a run that has begun, and takes a
    /// place in the order if its client may use it to learn that earlier effects have arrived.
    fn is_better_on_a_shard(&self, command: &Command) -> bool {
        let caller = self.connection.caller;
        // Any RESP3 connection may be the target of a tracking client's REDIRECT.
        let gets_effects = self.connection.is_listener()
            || (caller.protocol == Protocol::Resp3 && self.context.shared.status.has_trackers);
        command.flags & (Flags::FAST | Flags::SESSION) == Flags::FAST
            && (self.run.is_some() || gets_effects || caller.is_replay())
    }

    /// Runs a command that needs no shard, so it is answered even while all of them are busy.
    fn execute_here(&mut self, command: &'static Command, args: Args) -> Flow {
        let Some(session) = self.connection.session.take_if(|_| self.run.is_none()) else {
            return Flow::EndBefore;
        };
        let PlanContext { server, shared, micros, .. } = self.context;
        self.connection.publish(Some(self.input));
        let session = DispatchContext::without_shards(server, shared, micros, |ctx| {
            ctx.attach(session);
            let mut timer = CallTimer::default();
            timer.call(ctx, command, args);
            self.connection.write(|reply| ctx.call(command, args, reply));
            timer.stop(ctx);
            ctx.detach().expect("it was just attached")
        });
        self.connection.restore_session(session);
        self.auth_state = self.context.auth_state(self.connection);
        self.show_to_monitors(command, args);
        Flow::GoOn
    }
}

/// What kind of run a call needs. Within a transaction, a gather holds all shards.
#[inline(always)]
pub(super) fn mode_of(command: &Command, route: Route) -> Mode {
    match route {
        Route::Roaming { .. } => Mode::Roaming,
        Route::Long(_) => Mode::Long,
        Route::Gather => Mode::Loan,
        // Such as SCRIPT EXISTS, which must keep its order with an EVAL on any shard.
        Route::NoShard if !command.flags.contains(Flags::FAST) => Mode::Loan,
        Route::Shards { shards, .. } if shards.len() > 1 => Mode::Loan,
        _ if changes_state(command) => Mode::Loan,
        // Inside a transaction such a command must know of the earlier writes, on whichever shards.
        _ if command.flags.contains(Flags::AFTER_LOG) => Mode::Loan,
        _ => Mode::Batch,
    }
}

#[inline]
pub(super) fn changes_state(command: &Command) -> bool {
    command.flags.intersects(Flags::SESSION | Flags::GLOBAL)
}

/// Such a command may end the process or read the effect log, which a run's writes reach only when
/// the run ends.
#[inline]
pub(super) fn stands_alone(command: &Command) -> bool {
    command.flags.contains(Flags::NO_MULTI | Flags::GLOBAL)
        || command.flags.contains(Flags::AFTER_LOG)
}
