//! Blocked clients.
//!
//! A *waiter* is a blocked client's command, kept. When a write makes one of its keys *ready*, the
//! same handler runs again, after the whole command, transaction or script that wrote. If the
//! handler finds nothing, the waiter keeps its place. So an element is taken and answered for in
//! one step, by the code that would have taken it at once.
//!
//! Planning gives a write the shards of the waiters that it may serve. But time alone can make a key
//! ready too, as when a stream expires. If its waiter needs other shards, the key is *deferred* to a
//! loan of those.

use std::sync::Arc;
use std::time::Duration;

use slotwise_resp::Reply;

use super::Context;
use crate::keyspace::{DbKey, Waiter, Wakes};
use crate::{
    AclContext, Args, Command, DispatchContext, Effect, EffectKind, Error, KeyFlags, Position,
    ShardSet,
};

const UNBLOCKED: &str = "UNBLOCKED client unblocked via CLIENT UNBLOCK";
const DEMOTED: &str =
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)";

/// What a handler that found nothing wants to wait for.
pub struct Wait<'r> {
    pub keys: Args<'r>,
    pub wakes: Wakes,
    /// Unix time in milliseconds. When it passes, the client gets a null array.
    pub deadline: Option<u64>,
    /// The command to run when woken, if that differs from the original: XREAD pins down what `$`
    /// meant.
    pub retry_with: Option<Vec<Vec<u8>>>,
}

/// Tells the dispatcher that a command is waiting, and will be answered by an effect.
#[derive(Clone, Copy)]
pub struct Blocked {
    /// The shards to hold in order to end the wait.
    pub shards: ShardSet,
    pub deadline: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Unblock {
    Timeout,
    Error,
    /// The server has become a replica.
    Demotion,
    /// The client has gone, and gets no reply.
    Disconnection,
}

/// Whether the running command may wait.
pub(super) enum BlockingMode {
    /// The command may not block: it is part of a transaction or a script.
    None,
    Fresh,
    /// The command has just asked to block.
    Asked {
        keys: Vec<Box<[u8]>>,
        wakes: Wakes,
        deadline: Option<u64>,
        retry_with: Option<Vec<Vec<u8>>>,
    },
    /// The command is a waiter that is being retried.
    Woken,
    /// The command is a waiter whose timeout has passed.
    LastTurn,
    StillWaiting,
}

impl Context<'_> {
    /// Blocks the client. False if the client cannot block, in which case the handler must reply
    /// instead.
    #[must_use]
    pub fn block(&mut self, wait: Wait) -> bool {
        let Wait { keys, wakes, deadline, retry_with } = wait;
        self.blocking_mode = match self.blocking_mode {
            BlockingMode::None | BlockingMode::LastTurn => return false,
            _ if self.is_replaying() => return false,
            BlockingMode::Woken => BlockingMode::StillWaiting,
            _ => BlockingMode::Asked {
                keys: keys.iter().map(|&key| key.into()).collect(),
                wakes,
                deadline,
                retry_with,
            },
        };
        true
    }

    /// As [`block`](Self::block), for something other than a key. The command runs again, as
    /// `retry_with`, at each [`retry_keyless`](Self::retry_keyless) on its [shard](Self::keyless_shard).
    /// At the deadline it runs a last time, unable to wait.
    #[must_use]
    pub fn block_keyless(&mut self, deadline: Option<u64>, retry_with: Args) -> bool {
        self.block(Wait {
            keys: &[],
            wakes: Wakes::Always,
            deadline,
            retry_with: Some(retry_with.iter().map(|arg| arg.to_vec()).collect()),
        })
    }

    /// Whether the running command has been waiting.
    pub fn is_woken(&self) -> bool {
        matches!(self.blocking_mode, BlockingMode::Woken | BlockingMode::LastTurn)
    }

    fn can_block(&self) -> bool {
        !matches!(self.blocking_mode, BlockingMode::None | BlockingMode::LastTurn)
    }

    /// The time that a timeout counts from. A command that cannot block only checks its timeout,
    /// which is no reason to fix a roaming unit's time.
    #[inline]
    pub fn timeout_clock(&self) -> u64 {
        if self.can_block() { self.now() } else { self.start_micros / 1000 }
    }

    /// The shard on which the running command would wait for no key, or none if it cannot block.
    pub fn keyless_shard(&self) -> ShardSet {
        self.held.iter().take(self.can_block().into()).collect()
    }

    /// Retries the held shards' waiters that have no keys.
    pub fn retry_keyless(&mut self) {
        let mut keyless = Vec::new();
        for waiters in self.shards().map(|shard| &shard.waiters) {
            keyless.extend(waiters.keyless.iter().filter_map(|&id| waiters.of_client(id).cloned()));
        }
        keyless.iter().for_each(|waiter| self.retry(waiter, BlockingMode::Woken));
    }

    /// Signals the key as ready, so that its waiters are retried when the command, transaction or
    /// script ends. Only needed after a change in place that could satisfy a waiter, such as XADD:
    /// creating, replacing and removing a key signal it themselves.
    #[inline]
    pub fn signal_ready(&mut self, key: &[u8]) {
        self.signal_ready_on(self.locate(key), key);
    }

    /// Signals the key as ready soon after the Unix time `at`, in milliseconds. A key keeps only
    /// its earliest timer, so each waiter asks again whenever it has been retried.
    pub fn signal_ready_at(&mut self, key: &[u8], at: u64) {
        let shard = self.locate(key);
        self.shards[shard].waiters.set_timer((self.caller.db, key.into()), at);
    }

    #[inline]
    pub(super) fn signal_ready_on(&mut self, shard: usize, key: &[u8]) {
        let waiters = &mut self.shards[shard].waiters;
        if !waiters.is_empty()
            && let Some(queue) = waiters.queue(self.caller.db, key)
            && !std::mem::replace(&mut queue.is_ready, true)
        {
            self.ready_keys.push_back((self.caller.db, key.into()));
        }
    }

    pub(super) fn fire_waiter_timers(&mut self, shard: usize) {
        // A waiter whose timer fires goes on to write.
        if self.shared.status.is_paused() {
            return;
        }
        let now = self.now();
        while let Some((db, key)) = self.shards[shard].waiters.take_due_timer(now) {
            self.in_database(db, |ctx| ctx.signal_ready_on(shard, &key));
        }
    }

    /// Ends a command, transaction or script by serving the waiters whose keys it made ready.
    pub fn serve_ready_keys(&mut self) {
        self.position.call = Position::AFTERMATH;
        while let Some(db_key) = self.ready_keys.pop_front() {
            self.in_database(db_key.0, |ctx| ctx.serve_queue(db_key));
        }
    }

    fn serve_queue(&mut self, db_key: DbKey) {
        let (db, key) = (db_key.0, &*db_key.1);
        let shard = self.locate(key);
        let Some(queue) = self.shards[shard].waiters.queue(db, key) else {
            return;
        };
        queue.is_ready = false;
        let mut next_ticket = 0;
        loop {
            let exists = self.entry(key).item().is_some();
            let shard = self.locate(key);
            let Some(queue) = self.shards[shard].waiters.queue(db, key) else {
                return;
            };
            let reach = queue.reach;
            let next = queue
                .waiters
                .range(next_ticket..)
                .next()
                .filter(|_| exists || queue.always_woken > 0);
            let Some((ticket, waiter)) = next.map(|(ticket, waiter)| (*ticket, Arc::clone(waiter)))
            else {
                return;
            };
            next_ticket = ticket + 1;
            if !waiter.wants(self.peek(key)) {
                continue;
            }
            let needed = waiter.shards | self.dead_letter_shards_of(&waiter);
            if !self.acquire(needed) {
                // With the shards held now, or two waiters could defer the key in turns for ever.
                self.effects.deferred |= reach | needed | self.held;
                self.shards[shard].waiters.deferred.push(db_key);
                return;
            }
            self.retry(&waiter, BlockingMode::Woken);
        }
    }

    /// These follow the rules of the moment, which may have changed since the wait began.
    fn dead_letter_shards_of(&self, waiter: &Waiter) -> ShardSet {
        if self.settings().stream_dead_letters.is_empty() {
            return ShardSet::EMPTY;
        }
        waiter.command.dead_letter_shards(self.server, self.settings(), &slices(&waiter.args))
    }

    fn retry(&mut self, waiter: &Waiter, blocking_mode: BlockingMode) {
        if let Some(nanos) = self.attempt(waiter, blocking_mode) {
            self.book_wait(waiter, nanos);
            // As in Redis, the event is the time that a C module takes to answer its client.
            if matches!(waiter.wakes, Wakes::WhenResumed) {
                let (second, took) = (self.start_micros() / 1_000_000, Duration::from_nanos(nanos));
                self.server.note_latency(self.settings(), "command-unblocking", second, took);
            }
        }
    }

    /// Runs a waiter's command again. If the command ran to its end, returns the nanoseconds that this took.
    fn attempt(&mut self, waiter: &Waiter, blocking_mode: BlockingMode) -> Option<u64> {
        let args = slices(waiter.retry_with.as_ref().unwrap_or(&waiter.args));
        let mut reply = Reply::new(waiter.caller.protocol);
        let outer = std::mem::replace(&mut self.caller, waiter.caller);
        let outer_mode = std::mem::replace(&mut self.blocking_mode, blocking_mode);
        let first_effect = self.effects.list.len();
        let verdict = match waiter.wakes {
            // The C module has been at work since the command was allowed, and must learn how the
            // wait ends.
            Wakes::WhenResumed => Ok(()),
            // MIGRATE wakes a stream's readers, who must follow it.
            _ => self
                .authorize(waiter.command, &args, AclContext::Direct)
                .and_then(|()| self.redirect(&[(waiter.command, &args)])),
        };
        let nanos = match verdict {
            Ok(()) => Some(self.timed_call(waiter.command, &args, &mut reply)),
            Err(refusal) => {
                self.count_rejection(&slices(&waiter.args), &refusal);
                reply.error(refusal);
                None
            }
        };
        self.caller = outer;
        if let BlockingMode::StillWaiting = std::mem::replace(&mut self.blocking_mode, outer_mode) {
            return None;
        }
        self.release(waiter, reply, first_effect);
        nanos
    }

    /// Ends a client's wait, if it is still waiting. The waiter's shards must be held.
    pub fn unblock(&mut self, client: u64, reason: Unblock) -> bool {
        let Some(waiter) = self.shards().find_map(|shard| shard.waiters.of_client(client)).cloned()
        else {
            return false;
        };
        match reason {
            Unblock::Timeout if waiter.keys.is_empty() => {
                self.retry(&waiter, BlockingMode::LastTurn)
            }
            Unblock::Timeout => self.give_up(&waiter, None),
            Unblock::Error => self.give_up(&waiter, Some(Error::new(UNBLOCKED))),
            Unblock::Demotion => self.give_up(&waiter, Some(Error::new(DEMOTED))),
            // A C module hears that its client has gone.
            Unblock::Disconnection if matches!(waiter.wakes, Wakes::WhenResumed) => {
                self.attempt(&waiter, BlockingMode::LastTurn);
            }
            Unblock::Disconnection => self.remove_waiter(&waiter),
        }
        true
    }

    /// Ends a wait with `error`, or else with a null array.
    pub(super) fn give_up(&mut self, waiter: &Waiter, error: Option<Error>) {
        let mut reply = Reply::new(waiter.caller.protocol);
        match error {
            Some(error) => {
                self.count_failure(waiter.command, error.as_ref());
                reply.error(error);
            }
            None => reply.null_array(),
        }
        self.book_wait(waiter, 0);
        self.release(waiter, reply, self.effects.list.len());
    }

    /// Counts a command whose wait has ended, and whose last attempt took `nanos`.
    fn book_wait(&mut self, waiter: &Waiter, nanos: u64) {
        self.book_call(waiter.command, &slices(&waiter.args), waiter.caller, waiter.nanos + nanos);
    }

    /// Answers a waiter. The reply goes ahead of the command's own effects, which begin at
    /// `first_effect`: a client hears of its write before the invalidations and messages that the write causes.
    fn release(&mut self, waiter: &Waiter, reply: Reply, first_effect: usize) {
        self.remove_waiter(waiter);
        let kind = EffectKind::Wake { client: waiter.caller.address, reply: reply.into_bytes() };
        self.effects.list.insert(first_effect, Effect { position: self.position, kind });
    }

    fn remove_waiter(&mut self, waiter: &Waiter) {
        for shard in waiter.shards.iter() {
            self.shards[self.held.rank(shard)].waiters.remove(waiter.caller.address.id);
        }
    }
}

impl DispatchContext<'_> {
    /// As [`call`](Self::call), for a command that may leave its client waiting. Monitors see the
    /// command now, but the statistics and the slow log only when it ends.
    pub fn call_or_block(
        &mut self,
        command: &'static Command,
        args: Args,
        reply: &mut Reply,
    ) -> Option<Blocked> {
        // The commands that a script calls never wait.
        if !command.flags.contains(crate::Flags::SCRIPT) {
            self.blocking_mode = BlockingMode::Fresh;
        }
        self.show_to_monitors(command, args);
        let nanos = self.timed_call(command, args, reply);
        let BlockingMode::Asked { keys, wakes, deadline, retry_with } =
            std::mem::replace(&mut self.blocking_mode, BlockingMode::None)
        else {
            let caller = self.caller;
            self.book_call(command, args, caller, nanos);
            return None;
        };
        let shards = match keys[..] {
            [] if matches!(wakes, Wakes::WhenResumed) => self.held,
            [] => ShardSet::only(self.shards[0].index),
            _ => command.key_shards(self.server, args),
        };
        // A waiter with a destination may in turn make keys ready on any shard.
        let mut key_count = 0;
        command.for_each_key(args, |_| key_count += 1);
        let reach = if key_count > keys.len() { self.server.all_shards() } else { shards };
        let (caller, args) = (self.caller, args.iter().map(|arg| arg.to_vec()).collect());
        let waiter =
            Waiter { caller, command, args, retry_with, nanos, keys, wakes, deadline, shards };
        let waiter = Arc::new(waiter);
        if waiter.keys.is_empty() {
            self.shards[0].waiters.add_keyless(&waiter);
        }
        for key in &waiter.keys {
            let shard = self.locate(key);
            self.shards[shard].waiters.add(&waiter, key, reach);
        }
        Some(Blocked { shards, deadline })
    }

    /// Whether a call of a command that is flagged `WAITS_FOR_KEY` is sure not to block. Looking
    /// leaves no trace.
    pub fn has_source(&self, command: &Command, args: Args) -> bool {
        let mut exists = false;
        command.describe_keys(args, &mut |index, flags| {
            if !exists && !flags.contains(KeyFlags::INSERT) {
                let item = self.prefetch_batch.keeping_hints(|| self.glimpse(args[index]));
                exists = item.is_some_and(|item| !self.has_expired(item));
            }
        });
        exists
    }

    /// Whether there are ready keys, whose waiters [`serve_ready_keys`](Self::serve_ready_keys)
    /// must serve.
    #[inline]
    pub fn has_ready_keys(&self) -> bool {
        !self.ready_keys.is_empty()
    }

    /// Ends a client's wait at its `deadline`. Does nothing if that wait is over and another has begun.
    pub fn time_out(&mut self, client: u64, deadline: u64) {
        let waiter = self.shards().find_map(|shard| shard.waiters.of_client(client));
        if waiter.is_some_and(|it| it.deadline == Some(deadline) && self.held.covers(it.shards)) {
            self.unblock(client, Unblock::Timeout);
        }
    }

    /// Serves the held shards' deferred keys.
    pub fn serve_deferred_keys(&mut self) {
        for shard in 0..self.shards.len() {
            for (db, key) in std::mem::take(&mut self.shards[shard].waiters.deferred) {
                self.in_database(db, |ctx| ctx.signal_ready_on(shard, &key));
            }
        }
        self.serve_ready_keys();
    }
}

fn slices(args: &[Vec<u8>]) -> Vec<&[u8]> {
    args.iter().map(Vec::as_slice).collect()
}
