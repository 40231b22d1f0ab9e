//! Statistics and MONITOR lines for the requests that never reach a shard.

use std::sync::Arc;

use slotwise_engine::{Args, Command, Context, Flags, Route, ShardSet, Verdict};

use super::Planner;
use crate::dispatch::Task;
use crate::part::{Mode, Op};

impl Planner<'_> {
    /// A run may be planned again, so what happens within one counts only when it ends.
    #[inline]
    pub(super) fn record(&mut self, verdict: Verdict) {
        match self.run {
            _ if self.connection.caller.is_replay() => {}
            Some(_) => add_verdict(&mut self.connection.verdicts, verdict),
            None => self.context.server.record(self.context.worker, [verdict]),
        }
    }

    /// Has a shard show a command that was just answered here, which gives it a place in the order.
    #[inline]
    pub(super) fn show_to_monitors(&mut self, command: &'static Command, args: Args) {
        if !self.context.shared.status.is_monitored || command.flags.contains(Flags::ADMIN) {
            return;
        }
        if self.run.is_some() {
            self.begin_unit(Mode::Batch);
            return self.add(Op::Show(command), command, args, Route::NoShard);
        }
        // The command will not be planned again, so its line is a job, which cannot go stale.
        let (client, caller) = (Arc::clone(&self.connection.client), self.connection.caller);
        let args: Vec<_> = args.iter().map(|arg| arg.to_vec()).collect();
        let show = move |ctx: &mut Context| {
            ctx.set_caller(caller);
            let args: Vec<_> = args.iter().map(Vec::as_slice).collect();
            ctx.show_call_of(Some(&client), command, &args);
        };
        self.dispatch.add_task(Task::job(ShardSet::only(self.context.any_shard), Box::new(show)));
        self.follows_job = true;
    }
}

/// A pipeline of transactions needs only two verdicts: those of MULTI and of EXEC.
#[inline]
fn add_verdict(verdicts: &mut Vec<Verdict>, verdict: Verdict) {
    match (&mut verdicts[..], verdict) {
        (
            [.., Verdict::Done(earlier, calls), _] | [.., Verdict::Done(earlier, calls)],
            Verdict::Done(command, more),
        ) if std::ptr::eq(*earlier, command) => *calls += more,
        (_, verdict) => verdicts.push(verdict),
    }
}
