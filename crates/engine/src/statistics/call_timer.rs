//! Counting and timing calls.
//!
//! Reading the clock costs a tenth of a brief command. So consecutive calls of one brief command
//! form a *stretch*, which is timed as a whole and shared out evenly, and the reading that ends a
//! stretch also begins the next. Within a stretch a call costs a few comparisons.

use slotwise_resp::Reply;

use super::command_stats::Slow;
use crate::{
    Args, CallOrigin, Caller, Command, Context, Counter, Error, Flags, Reach, SharedState,
};

/// The most calls in a stretch, which keeps an ordinary one far below [`COARSE_THRESHOLD`].
const MAX_STRETCH: u64 = 64;
/// A call with more arguments is timed alone.
const MAX_BRIEF_ARGS: usize = 32;
/// With `slowlog-log-slower-than` below this, every call is timed alone.
const COARSE_THRESHOLD: i64 = 1000;

/// Is told of each call just before it runs, and must be [stopped](Self::stop) after the last.
#[derive(Default)]
pub struct CallTimer<'r> {
    /// That of the open stretch.
    command: Option<&'static Command>,
    calls: u64,
    /// Pieces of split commands after their first. They take time, but are not calls.
    pieces: u64,
    /// How many calls the stretch may have.
    room: u64,
    began: u64,
    /// The first call, which stands for the stretch in the slow log.
    args: Args<'r>,
    caller: Caller,
}

impl<'r> CallTimer<'r> {
    #[inline]
    pub fn call(&mut self, ctx: &mut Context, command: &'static Command, args: Args<'r>) {
        if !(self.is_timing(command) && self.calls < self.room && args.len() <= MAX_BRIEF_ARGS) {
            self.switch(ctx, command, args);
        }
        self.calls += 1;
    }

    #[inline]
    pub fn piece(&mut self, ctx: &mut Context, command: &'static Command, args: Args<'r>) {
        if !self.is_timing(command) {
            self.switch(ctx, command, args);
        }
        self.pieces += 1;
    }

    #[inline]
    pub fn stop(&mut self, ctx: &mut Context) {
        if self.command.is_some() {
            let now = ctx.read_clock_between_calls();
            self.book(ctx, now);
        }
    }

    #[inline]
    fn is_timing(&self, command: &Command) -> bool {
        self.command.is_some_and(|open| std::ptr::eq(open, command))
    }

    fn switch(&mut self, ctx: &mut Context, command: &'static Command, args: Args<'r>) {
        let now = ctx.read_clock_between_calls();
        self.book(ctx, now);
        if command.flags.contains(Flags::SCRIPT) {
            ctx.shared_reading = SharedReading::ScriptBegan(now);
        }
        ctx.show_to_monitors(command, args);
        let may_share = is_brief(command, args) && !ctx.shared().observes_each_call();
        *self = Self {
            command: Some(command),
            calls: 0,
            pieces: 0,
            room: if may_share { MAX_STRETCH } else { 0 },
            began: now,
            args,
            caller: ctx.caller(),
        };
    }

    fn book(&mut self, ctx: &mut Context, now: u64) {
        if let Some(command) = self.command.take() {
            let nanos = now.saturating_sub(self.began);
            ctx.book(command, self.calls, nanos);
            ctx.add_busy_time(nanos);
            let others = self.calls + self.pieces - 1;
            ctx.note_if_slow(command, self.args, self.caller, nanos, others);
        }
    }
}

/// A script is timed for SCRIPT STATS as well as by the [`CallTimer`]. The two share their readings of the clock.
#[derive(Default)]
pub(crate) enum SharedReading {
    #[default]
    None,
    ScriptBegan(u64),
    ScriptEnded(u64),
}

/// See [`Context::start_script_timer`].
pub struct ScriptTimer {
    began: u64,
    /// Whether the script is the call that the [`CallTimer`] is timing.
    is_shared: bool,
}

/// Whether the call's time hardly depends on the data.
#[inline]
fn is_brief(command: &Command, args: Args) -> bool {
    args.len() <= MAX_BRIEF_ARGS
        && (command.flags.intersects(Flags::FAST | Flags::BRIEF)
            || matches!(command.reach, Reach::Split(_)))
}

impl SharedState {
    /// Whether each call must run whole and be timed alone, because someone will look at it.
    #[inline]
    pub fn observes_each_call(&self) -> bool {
        self.status.is_monitored
            || (0..COARSE_THRESHOLD).contains(&self.settings.slowlog_log_slower_than)
    }
}

impl Context<'_> {
    #[inline]
    fn read_clock_between_calls(&mut self) -> u64 {
        match std::mem::take(&mut self.shared_reading) {
            SharedReading::ScriptEnded(nanos) => nanos,
            _ => self.server().platform.nanos(),
        }
    }

    /// Times the running call of a script or function. Stopping the timer must be the call's last real work.
    #[inline]
    pub fn start_script_timer(&mut self) -> ScriptTimer {
        match std::mem::take(&mut self.shared_reading) {
            SharedReading::ScriptBegan(began) => ScriptTimer { began, is_shared: true },
            _ => ScriptTimer { began: self.server().platform.nanos(), is_shared: false },
        }
    }

    /// Returns the nanoseconds.
    #[inline]
    pub fn stop_script_timer(&mut self, timer: ScriptTimer) -> u64 {
        let now = self.server().platform.nanos();
        if timer.is_shared {
            self.shared_reading = SharedReading::ScriptEnded(now);
        }
        now.saturating_sub(timer.began)
    }

    /// As [`call`](Self::call), counted and timed. The script runs between its calls, so those
    /// cannot share a stretch. Instead a brief one is mostly taken to last as long as the latest
    /// that was timed.
    #[inline]
    pub fn call_from_script(&mut self, command: &'static Command, args: Args, reply: &mut Reply) {
        let settings = self.settings();
        let tracks_latency = settings.latency_tracking;
        if is_brief(command, args)
            && !self.shared().observes_each_call()
            && !self.status().is_loading
            && self.with_command_stats(|command_stats| {
                command_stats.of(command).estimate_call(tracks_latency)
            })
        {
            self.count_calls(1);
            return self.call_from(CallOrigin::Script, command, args, reply);
        }
        self.show_to_monitors(command, args);
        let host = &self.server().platform;
        let began = host.nanos();
        self.call_from(CallOrigin::Script, command, args, reply);
        let nanos = host.nanos().saturating_sub(began);
        self.with_command_stats(|command_stats| command_stats.of(command).renew_estimate(nanos));
        self.book_call(command, args, self.caller(), nanos);
    }

    /// As [`call`](Self::call), for one attempt of a command that may block. Returns the
    /// nanoseconds, to be [booked](Self::book_call) when the command ends.
    pub(crate) fn timed_call(&mut self, command: &Command, args: Args, reply: &mut Reply) -> u64 {
        let host = &self.server().platform;
        let began = host.nanos();
        self.call_from(CallOrigin::Client, command, args, reply);
        let nanos = host.nanos().saturating_sub(began);
        self.add_busy_time(nanos);
        nanos
    }

    /// Counts one call that has ended, and puts it in the slow log if it belongs there.
    pub(crate) fn book_call(&mut self, command: &Command, args: Args, caller: Caller, nanos: u64) {
        self.book(command, 1, nanos);
        self.note_if_slow(command, args, caller, nanos, 0);
    }

    #[inline]
    pub(crate) fn add_busy_time(&mut self, nanos: u64) {
        if let Some(shard) = self.shards_mut().next() {
            shard.stats.call_nanos += nanos;
            if shard.stats.loans.since.is_none() {
                shard.stats.busy_nanos += nanos;
            }
        }
    }

    /// Counts a call that was turned away within a script or transaction, or when it was woken.
    #[cold]
    pub fn count_rejection(&mut self, args: Args, error: &Error) {
        let command = match self.server().commands().resolve(args) {
            Ok(command) | Err(crate::Unresolved::Arity(command)) => Some(command),
            Err(_) => None,
        };
        self.with_command_stats(|command_stats| {
            command_stats.count_rejection(command, error.as_ref())
        });
        self.script_error = error.as_ref().to_vec();
    }

    /// Counts a call that answered with `error`. If a script only passes on the error of one of
    /// its calls, both have failed, but there is one error.
    #[cold]
    pub(crate) fn count_failure(&mut self, command: &Command, error: &[u8]) {
        let earlier = std::mem::take(&mut self.script_error);
        let is_passed_on = command.flags.contains(Flags::SCRIPT)
            && !earlier.is_empty()
            && error.starts_with(&earlier);
        if self.caller().in_script() {
            self.script_error = error.to_vec();
        }
        self.with_command_stats(|command_stats| {
            command_stats.of(command).failed += 1;
            if !is_passed_on {
                command_stats.count_error(error);
            }
        });
    }

    #[inline]
    fn book(&mut self, command: &Command, calls: u64, nanos: u64) {
        // The commands of a log that is replayed were counted when they first ran.
        if self.status().is_loading {
            return;
        }
        let tracks_latency = self.settings().latency_tracking;
        self.with_command_stats(|command_stats| {
            let figures = command_stats.of(command);
            figures.calls += calls;
            figures.nanos += nanos;
            if tracks_latency && let Some(share) = nanos.checked_div(calls) {
                figures.record(share, calls);
            }
        });
        self.count_calls(calls);
    }

    #[inline]
    fn count_calls(&self, calls: u64) {
        let (thread, counter) = match self.shards().next() {
            Some(shard) => (shard.index, Counter::ShardCommands),
            None => (self.caller().address.worker.into(), Counter::Commands),
        };
        self.server().count(thread, counter, calls as usize);
    }

    /// `others` is the number of further calls and pieces that `nanos` covers.
    #[inline]
    fn note_if_slow(
        &mut self,
        command: &Command,
        args: Args,
        caller: Caller,
        nanos: u64,
        others: u64,
    ) {
        let settings = self.settings();
        if self.status().is_loading {
            return;
        }
        let millis = nanos / 1_000_000;
        if (1..=millis).contains(&settings.latency_monitor_threshold) {
            let is_fast = command.flags.contains(Flags::FAST);
            let event = if is_fast { "fast-command" } else { "command" };
            let spikes = &self.server().statistics.spikes;
            spikes.lock().add(event, self.start_micros() / 1_000_000, millis);
        }
        if u64::try_from(settings.slowlog_log_slower_than).is_ok_and(|limit| nanos / 1000 >= limit)
            && !command.flags.contains(Flags::SKIP_SLOWLOG)
        {
            self.add_to_slow_log(command, args, caller, nanos / 1000, others);
            let slow = Slow { count: 1, nanos, longest: nanos };
            self.with_command_stats(|command_stats| command_stats.of(command).slow.add(slow));
        }
    }
}
