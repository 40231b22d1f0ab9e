//! One client's buffers, and the state of its connection.

use std::sync::Arc;
use std::task::Waker;

use slotwise_buffers::Buffer;
use slotwise_collections::stream::Fetch;
use slotwise_config::OutputLimit;
use slotwise_engine::{
    Address, Blocked, Caller, Client, Counter, Flags, Modes, Peer, Server, Session, Traffic,
    Verdict, WatchChange,
};
use slotwise_resp::{Parser, Reply};

use crate::input::Input;
use crate::output::Output;
use crate::shards::Feed;
use crate::transaction::{Checkpoint, Transaction};
use crate::waited_keys::Lease;

/// With this much input waiting for its turn, the rest is left in the socket.
const MAX_READ_AHEAD: usize = 512 * 1024;

#[derive(Clone, Copy)]
pub(crate) enum Activity {
    Idle,
    /// In line to be planned.
    Ready,
    /// The connection has a run in flight, which is the next `len` bytes of the input.
    Running {
        len: usize,
        commands: usize,
        checkpoint: Checkpoint,
        /// The database that the run selects, if the session has stayed behind.
        selects: Option<u16>,
    },
    Blocked(Blocked),
    /// The next command waits for the disk, or an errand waits for other nodes.
    Fetching,
    /// A pause has held the next command back since this Unix time in microseconds.
    Paused {
        since: u64,
    },
    /// The connection will never run another command.
    Retired,
}

pub(crate) struct Connection {
    /// Woken when there is output to send, or the socket is to be closed.
    pub(crate) waker: Waker,
    pub(crate) activity: Activity,
    pub(crate) input: Input,
    pub(crate) parser: Parser,
    /// False while the input is known to hold no whole command.
    pub(crate) may_have_command: bool,
    /// The runtime was told not to read, and must be woken when it may again.
    pub(crate) is_throttled: bool,
    pub(crate) output: Output,
    /// How much the last run's replies had to copy, as a guess for the next.
    pub(crate) last_replies_len: usize,
    /// What fills the output again, once the output has been sent.
    pub(crate) feed: Option<Feed>,
    pub(crate) transaction: Transaction,
    /// The outcomes of the requests that planning answered within the run in flight, for the statistics.
    pub(crate) verdicts: Vec<Verdict>,
    /// Away while the run in flight is a loan or a gather.
    pub(crate) session: Option<Box<Session>>,
    /// The session's state as of the last reply in the output.
    pub(crate) caller: Caller,
    /// What other threads see of the connection, and the figures that are copied there.
    pub(crate) client: Arc<Client>,
    pub(crate) traffic: Traffic,
    /// The reply that ends a wait, if it has overtaken the run that began the wait.
    pub(crate) early_wake: Option<Vec<u8>>,
    /// The client has sent its last byte.
    pub(crate) input_ended: bool,
    /// No further command may run, but the replies so far are still sent.
    pub(crate) is_closing: bool,
    /// Nothing more is sent.
    pub(crate) is_cut_off: bool,
    pub(crate) socket_is_closed: bool,
    /// If the input is part of a primary's stream, the offset at which that part ends.
    pub(crate) stream_end: Option<u64>,
    /// Planning has just stopped at a command that must wait for eviction.
    pub(crate) waits_for_eviction: bool,
    /// Messages have been added to the output, and the worker has yet to follow that up.
    pub(crate) has_new_messages: bool,
    /// Left by planning, for the worker to send.
    pub(crate) watch_changes: Vec<WatchChange>,
    /// Replies were dropped because they outgrew the hard limit.
    pub(crate) has_overflowed: bool,
    over_soft_limit_since: Option<u64>,
    /// The session must learn this when it is back.
    has_lost_subscriptions: bool,
    /// The [`memory`](Self::memory) that the worker has counted for `maxmemory-clients`.
    pub(crate) counted_memory: usize,
    /// The last run came back stale.
    pub(crate) was_stale: bool,
    /// Keeps the records of the keys that the latest blocking command may be waiting for.
    pub(crate) leases: Vec<Lease>,
    /// The latest command that could block has had to, so the next probably will too.
    pub(crate) tends_to_block: bool,
    /// The lengths of the requests in the run's [tail](crate::plan), if it has one.
    pub(crate) tail: Vec<usize>,
    /// Keeps in memory what a postponed command has waited for, until the command has run.
    pub(crate) pages: Option<Box<Fetch>>,
    /// A command that needs the other primaries of a cluster, and whether CLIENT REPLY drops its reply.
    pub(crate) errand: Option<Box<(slotwise_engine::Errand, bool)>>,
}

impl Connection {
    pub(crate) fn new(client: Arc<Client>, waker: Waker) -> Self {
        let session = Box::new(Session::new(Arc::clone(&client)));
        Self {
            waker,
            activity: Activity::Idle,
            input: Input::default(),
            parser: Parser::default(),
            may_have_command: false,
            is_throttled: false,
            output: Output::default(),
            last_replies_len: 0,
            feed: None,
            transaction: Transaction::default(),
            verdicts: Vec::new(),
            caller: session.caller(),
            session: Some(session),
            client,
            traffic: Traffic {
                overhead: size_of::<Self>() + size_of::<Session>() + size_of::<Client>(),
                ..Traffic::default()
            },
            early_wake: None,
            input_ended: false,
            is_closing: false,
            is_cut_off: false,
            socket_is_closed: false,
            stream_end: None,
            waits_for_eviction: false,
            has_new_messages: false,
            watch_changes: Vec::new(),
            has_overflowed: false,
            over_soft_limit_since: None,
            has_lost_subscriptions: false,
            counted_memory: 0,
            was_stale: false,
            leases: Vec::new(),
            tends_to_block: false,
            tail: Vec::new(),
            pages: None,
            errand: None,
        }
    }

    pub(crate) fn restore_session(&mut self, mut session: Box<Session>) {
        self.watch_changes.extend(session.take_watch_changes());
        if session.take_redirection() {
            self.transaction.doom_by_latest();
        }
        if std::mem::take(&mut self.has_lost_subscriptions) {
            session.recount_subscriptions();
        }
        self.caller = session.caller();
        self.is_closing |= session.has_quit();
        session.publish();
        self.session = Some(session);
    }

    pub(crate) fn select(&mut self, db: u16) {
        let mut session = self.session.take().expect("the session has stayed behind");
        session.select(db);
        self.restore_session(session);
    }

    /// The server has ended the last of the client's subscriptions, though a later run may have made more.
    pub(crate) fn lose_subscriptions(&mut self) {
        self.has_lost_subscriptions = true;
        if let Some(session) = self.session.take() {
            self.restore_session(session);
        }
    }

    /// Shows other threads the connection's figures. Planning passes the `input` that it has taken away.
    #[inline]
    pub(crate) fn publish(&mut self, input: Option<&Input>) {
        let (traffic, input) = (&mut self.traffic, input.unwrap_or(&self.input));
        (traffic.input, traffic.input_capacity) = (input.len(), input.capacity());
        traffic.output = self.output.len();
        traffic.output_shared = self.output.rope.shared_len();
        traffic.output_capacity = self.output.capacity();
        traffic.output_peak = traffic.output_peak.max(traffic.output);
        (traffic.queued, traffic.queue_size) = (self.transaction.queued(), self.transaction.size());
        traffic.is_blocked = matches!(self.activity, Activity::Blocked(_));
        traffic.is_paused = matches!(self.activity, Activity::Paused { .. });
        self.client.publish(traffic);
    }

    /// Drops `len` bytes of the output, which the socket took at `now`.
    #[inline]
    pub(crate) fn sent(&mut self, len: usize, now: u64) {
        self.output.consume(len);
        let traffic = &mut self.traffic;
        (traffic.active_at, traffic.bytes_written) = (now, traffic.bytes_written + len as u64);
        traffic.output = self.output.len();
        traffic.output_shared = self.output.rope.shared_len();
        traffic.output_capacity = self.output.capacity();
        self.client.publish_write(traffic);
    }

    /// For how long the client has had nothing to say, while waiting for nothing.
    pub(crate) fn idle_seconds(&self, now: u64) -> u64 {
        match self.activity {
            Activity::Idle | Activity::Retired if !self.is_listener() && !self.is_exempt() => {
                now.saturating_sub(self.traffic.active_at) / 1000
            }
            _ => 0,
        }
    }

    /// Whether CLIENT REPLY drops the latest command's reply. Subscriptions are confirmed regardless.
    #[inline]
    pub(crate) fn is_muted(&self) -> bool {
        self.caller.modes.intersects(Modes::MUTED) && !self.last_command_is(Flags::NEVER_MUTED)
    }

    fn last_command_is(&self, flag: Flags) -> bool {
        self.traffic.last_command.is_some_and(|command| command.flags.contains(flag))
    }

    /// Follows a command's end, and clears the modes that were meant for that command alone.
    #[inline]
    pub(crate) fn age_modes(&mut self) {
        let mut modes = self.caller.modes;
        if !modes.intersects(Modes::FLEETING) {
            return;
        }
        modes.set(Modes::SKIPPING, modes.contains(Modes::SKIP_NEXT));
        if modes.contains(Modes::ASK_NEXT) || !self.transaction.is_open() {
            modes.set(Modes::ASKING, modes.contains(Modes::ASK_NEXT));
        }
        modes.remove(Modes::SKIP_NEXT | Modes::ASK_NEXT);
        if !self.transaction.is_open() && !self.last_command_is(Flags::KEEPS_CACHING) {
            modes.remove(Modes::CACHING);
        }
        self.caller.modes = modes;
        if let Some(session) = &mut self.session {
            session.set_modes(modes);
        }
    }

    /// Adds the reply that ends a wait.
    pub(crate) fn end_wait(&mut self, reply: Vec<u8>) {
        if !self.is_muted() {
            self.output.append(Buffer::from(reply).into());
        }
        self.leases.clear();
        self.traffic.commands += 1;
        self.age_modes();
    }

    /// Writes straight to the output, which is in order only while no run is in flight.
    pub(crate) fn write(&mut self, write: impl FnOnce(&mut Reply)) {
        let mut reply =
            Reply::appending_to(std::mem::take(&mut self.output.rope), self.caller.protocol);
        write(&mut reply);
        self.output.rope = reply.into_rope();
    }

    /// A blocked client is always read, or its going away would not be noticed.
    pub(crate) fn has_backlog(&self) -> bool {
        let is_long = self.input.len() >= MAX_READ_AHEAD;
        match self.activity {
            Activity::Ready | Activity::Running { .. } => is_long || self.input.has_big_request(),
            Activity::Fetching | Activity::Paused { .. } => is_long,
            Activity::Idle | Activity::Blocked(_) | Activity::Retired => false,
        }
    }

    /// Whether the client is a subscriber or a monitor, which may stay silent.
    pub(crate) fn is_listener(&self) -> bool {
        self.caller.is_subscriber || self.session.as_deref().is_some_and(Session::is_monitor)
    }

    #[inline]
    pub(crate) fn is_replica(&self) -> bool {
        self.client.peer() == Some(Peer::Replica)
    }

    /// Whether this is a log or another server, to which the limits for clients do not apply.
    fn is_exempt(&self) -> bool {
        self.caller.is_replay() || self.client.peer().is_some()
    }

    /// What counts for `maxmemory-clients`. A connection that is cut off is as good as freed.
    pub(crate) fn memory(&self) -> usize {
        if self.is_cut_off || self.is_exempt() {
            return 0;
        }
        let buffers = self.input.capacity() + self.output.capacity() + self.transaction.size();
        buffers + self.traffic.overhead
    }

    pub(crate) fn is_evictable(&self) -> bool {
        !self.caller.modes.contains(Modes::NO_EVICT)
    }

    /// Closes the connection for `maxmemory-clients`.
    pub(crate) fn evict(&mut self, server: &Server) {
        if !self.is_cut_off {
            let Address { id: client, worker } = self.caller.address;
            tracing::warn!(client, "closing a client over maxmemory-clients");
            server.count(worker.into(), Counter::EvictedClients, 1);
            self.cut_off();
        }
    }

    pub(crate) fn cut_off(&mut self) {
        (self.is_closing, self.is_cut_off) = (true, true);
    }

    pub(crate) fn exceeds(&mut self, limit: OutputLimit, now: u64) -> bool {
        let unsent = self.output.len() as u64;
        let reaches = |limit| limit > 0 && unsent >= limit && !self.is_exempt();
        let (is_over_soft, is_over_hard) = (reaches(limit.soft), reaches(limit.hard));
        self.over_soft_limit_since =
            is_over_soft.then(|| self.over_soft_limit_since.unwrap_or(now));
        self.has_overflowed
            || is_over_hard
            || self
                .over_soft_limit_since
                .is_some_and(|since| now.saturating_sub(since) / 1000 > limit.soft_seconds)
    }
}
