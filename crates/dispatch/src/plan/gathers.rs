//! Commands that have a map on every shard, and a reduce on the sender.

use slotwise_engine::{Args, Command, DispatchContext, Flags, Share};

use super::{Flow, PlanContext, Planner};
use crate::dispatch::Step;
use crate::part::{Mode, Op, QUICK};

/// A run ends with so many gathers of unknown size, whose shares may be far bigger than their replies.
const MAX_BIG_GATHERS: usize = 16;

fn has_small_shares(command: &Command) -> bool {
    command.flags.intersects(QUICK)
}

impl Planner<'_> {
    pub(super) fn gather(&mut self, command: &'static Command, args: Args) -> Flow {
        if self.is_in_loan() || !self.may_share_run(command) {
            return self.lone_gather(command, args);
        }
        self.add_gather(command, args, std::iter::repeat_with(Share::default));
        self.big_gathers += usize::from(!has_small_shares(command));
        self.flow_after(self.big_gathers == MAX_BIG_GATHERS)
    }

    /// A run's shares are all in memory before the first reduce can see that the replies are over a limit.
    fn may_share_run(&self, command: &Command) -> bool {
        let settings = &self.context.shared.settings;
        let is_limited =
            settings.output_limit(false).hard > 0 || settings.clients_limit().is_some();
        command.is_plain_gather() && (!is_limited || has_small_shares(command))
    }

    /// In a run of its own, a gather's preparation and reduce see the connection and the data as earlier
    /// commands have left them.
    fn lone_gather(&mut self, command: &'static Command, args: Args) -> Flow {
        if self.run.is_some() {
            return Flow::EndBefore;
        }
        let PlanContext { server, shared, micros, .. } = self.context;
        DispatchContext::without_shards(server, shared, micros, |ctx| {
            ctx.set_caller(self.connection.caller);
            self.add_gather(command, args, ctx.prepare(command, args));
        });
        self.run().session = self.connection.session.take();
        Flow::End
    }

    fn add_gather(
        &mut self,
        command: &'static Command,
        args: Args,
        shares: impl Iterator<Item = Share>,
    ) {
        self.begin_unit(Mode::Batch);
        self.run().publishes |= command.flags.contains(Flags::PUBLISHES);
        for (lane, share) in (0..self.context.server.shard_count()).zip(shares) {
            let call = self.add_call(lane, Op::Map(command), args);
            self.dispatch.part(lane).results.shares.push_back((self.position.unit, share));
            if lane == 0 {
                self.add_step(Step::Reduce(call));
            }
        }
    }
}
