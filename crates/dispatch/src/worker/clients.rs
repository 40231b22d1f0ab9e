//! Connections, from their first byte to their last.

use std::sync::Arc;
use std::task::Waker;

use slotwise_collections::stream::Fetch;
use slotwise_engine::{Address, Counter, Endpoints, Route};
use slotwise_resp::Parser;

use super::Worker;
use crate::connection::{Activity, Connection};
use crate::dispatch::Task;
use crate::message::{Mail, Postponement, RunEnd};
use crate::output::Output;
use crate::part::Op;
use crate::shards::Feed;

/// Names a connection from [`Worker::connect`] until [`Worker::disconnect`].
#[derive(Debug, Clone, Copy)]
pub struct ConnectionKey(pub(super) usize);

impl Worker {
    /// `id` must be unique among all workers. `waker` is woken when there is output to send, or
    /// the connection [is over](Self::is_over).
    pub fn connect(&mut self, id: u64, endpoints: Endpoints, waker: Waker) -> ConnectionKey {
        self.count(Counter::ConnectionsOpened, 1);
        let address = Address { id, worker: self.home as u16 };
        let client = self.shards.server.clients.add(address, endpoints, self.now());
        let mut connection = Connection::new(client, waker);
        connection.traffic.active_at = self.now();
        connection.publish(None);
        let key = self.connections.insert(connection);
        self.by_client_id.insert(id, key);
        self.admit(key);
        self.count_memory(key);
        ConnectionKey(key)
    }

    /// Keeps `permit` for as long as the connection counts towards `maxclients`.
    pub fn take_permit(&self, ConnectionKey(key): ConnectionKey, permit: impl Send + 'static) {
        self.connections[key].client.take_permit(permit);
    }

    pub fn id_of(&self, ConnectionKey(key): ConnectionKey) -> u64 {
        self.connections[key].client.id
    }

    /// Whether to read from the socket now. If not, the waker is woken when that changes. Only
    /// input that waits for its turn holds reading up; unsent replies never do.
    pub fn wants_input(&mut self, ConnectionKey(key): ConnectionKey) -> bool {
        let connection = &mut self.connections[key];
        connection.is_throttled = connection.has_backlog();
        !connection.is_throttled && !connection.input_ended
    }

    /// How much to read for [`receive`](Self::receive), if there is that much.
    #[inline]
    pub fn most_to_receive(&self, ConnectionKey(key): ConnectionKey) -> usize {
        self.connections[key].input.most_to_push()
    }

    /// Takes bytes from the client. A tick must follow.
    #[inline]
    pub fn receive(&mut self, ConnectionKey(key): ConnectionKey, bytes: &[u8]) {
        let connection = &mut self.connections[key];
        if !connection.is_closing {
            connection.input.push(bytes);
        }
        self.note_input(key, bytes.len());
    }

    /// Whether the next bytes are those of a big request, and are better [read in place](Self::receive_in_place).
    #[inline]
    pub fn has_room_reserved(&self, ConnectionKey(key): ConnectionKey) -> bool {
        let connection = &self.connections[key];
        connection.input.has_reserved_room() && !connection.is_closing
    }

    /// Whether the next bytes are likely to be many, and may be read in place too. An
    /// attempt takes a large block, so it is only worth making when there are bytes to read.
    #[inline]
    pub fn expects_long_input(&self, ConnectionKey(key): ConnectionKey) -> bool {
        let connection = &self.connections[key];
        connection.input.expects_long_input() && !connection.is_closing
    }

    /// As [`receive`](Self::receive), for the bytes that `read` puts into a vector's spare capacity.
    pub fn receive_in_place<T>(
        &mut self,
        ConnectionKey(key): ConnectionKey,
        read: impl FnOnce(&mut Vec<u8>) -> T,
    ) -> T {
        let (outcome, len) = self.connections[key].input.fill(read);
        if len > 0 {
            self.note_input(key, len);
        }
        outcome
    }

    #[inline(always)]
    fn note_input(&mut self, key: usize, len: usize) {
        self.count(Counter::BytesRead, len);
        self.count(Counter::Reads, 1);
        let connection = &mut self.connections[key];
        if connection.is_closing {
            return;
        }
        connection.may_have_command = true;
        connection.traffic.active_at = self.micros / 1000;
        connection.traffic.reads += 1;
        connection.traffic.bytes_read += len as u64;
        if let Activity::Blocked(_) | Activity::Paused { .. } = connection.activity {
            connection.publish(None);
        }
        if connection.input.len() + connection.transaction.size()
            > self.shared.settings.client_query_buffer_limit
        {
            return self.refuse_input(key);
        }
        self.count_memory(key);
        self.advance(key);
    }

    #[cold]
    fn refuse_input(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        tracing::warn!(
            client = connection.caller.address.id,
            "closing a client over client-query-buffer-limit"
        );
        connection.cut_off();
        self.count(Counter::QueryLimitDisconnects, 1);
        self.settle(key);
    }

    /// The client will send no more, but what it has sent is still answered. A tick must follow.
    pub fn end_input(&mut self, ConnectionKey(key): ConnectionKey) {
        self.connections[key].input_ended = true;
        self.advance(key);
    }

    /// The socket is closed. Commands that arrived whole still run. A tick must follow.
    pub fn disconnect(&mut self, ConnectionKey(key): ConnectionKey) {
        let connection = &mut self.connections[key];
        connection.client.release_permit();
        (connection.input_ended, connection.is_cut_off, connection.socket_is_closed) =
            (true, true, true);
        self.settle(key);
    }

    /// The next bytes to send. More may follow once these are [`sent`](Self::sent).
    pub fn output(&self, ConnectionKey(key): ConnectionKey) -> &[u8] {
        self.connections[key].output.front()
    }

    /// All that there is to send, if the [`output`](Self::output) is only its beginning.
    #[inline]
    pub fn scattered_output(
        &self,
        ConnectionKey(key): ConnectionKey,
    ) -> Option<impl Iterator<Item = &[u8]>> {
        let output = &self.connections[key].output;
        (output.front().len() < output.len()).then(|| output.slices())
    }

    /// Drops the first `len` bytes of the output.
    #[inline]
    pub fn sent(&mut self, ConnectionKey(key): ConnectionKey, len: usize) {
        self.count(Counter::BytesWritten, len);
        self.count(Counter::Writes, 1);
        let connection = &mut self.connections[key];
        connection.sent(len, self.micros / 1000);
        // By mail, or a feed that never runs dry would keep the thread writing to one socket.
        if let Some(feed) = connection.feed.take_if(|_| connection.output.is_empty()) {
            self.shards.feed(connection.caller.address, feed);
        }
        self.count_memory(key);
    }

    /// Whether nothing more will be sent, so that the socket should be closed.
    pub fn is_over(&self, ConnectionKey(key): ConnectionKey) -> bool {
        let connection = &self.connections[key];
        connection.is_cut_off
            || (matches!(connection.activity, Activity::Retired) && connection.output.is_empty())
    }

    /// The run's replies are in the output, from `replies_start` on.
    pub(super) fn end_run(&mut self, end: RunEnd, replies_start: usize) {
        let connection = &mut self.connections[end.connection];
        let Activity::Running { mut len, mut commands, checkpoint, selects } = connection.activity
        else {
            unreachable!("a connection stays running until its run ends")
        };
        connection.activity = Activity::Idle;
        connection.last_replies_len = connection.output.rope.end() - replies_start;
        let was_muted = connection.is_muted();
        if let Some(session) = end.session {
            connection.restore_session(session);
        }
        if was_muted && connection.is_muted() {
            connection.output.rope.truncate(replies_start);
        }
        let was_stale = std::mem::replace(&mut connection.was_stale, end.is_stale);
        let settings = &self.shared.settings;
        let hard = settings.output_limit(connection.caller.is_subscriber).hard as usize;
        if end.has_overflowed && settings.clients_limit().is_some_and(|it| hard == 0 || it < hard) {
            connection.evict(&self.shards.server);
        } else {
            connection.has_overflowed |= end.has_overflowed;
        }
        self.contender.take_if(|key| *key == end.connection);
        let verdicts = std::mem::take(&mut connection.verdicts);
        if end.is_stale {
            connection.transaction.roll_back(checkpoint);
            (connection.parser, connection.may_have_command) = (Parser::default(), true);
            if was_stale && end.is_global {
                connection.activity = Activity::Ready;
                self.contenders.push_back(end.connection);
            }
            return self.settle(end.connection);
        }
        connection.transaction.commit();
        connection.pages = None;
        connection.tends_to_block |= end.blocked.is_some();
        if let Some(db) = selects {
            connection.select(db);
        }
        if let Some(Postponement { commands: postponed, .. }) = end.postponement.as_deref() {
            len -= connection.tail.iter().rev().take(*postponed).sum::<usize>();
            commands -= postponed;
        }
        connection.input.consume(len);
        match (end.blocked, connection.early_wake.take()) {
            _ if end.postponement.is_some() => {}
            (_, Some(reply)) => connection.end_wait(reply),
            (Some(blocked), None) => {
                connection.activity = Activity::Blocked(blocked);
                self.timeouts.extend(blocked.deadline.map(|deadline| (deadline, end.connection)));
            }
            (None, None) => {
                connection.leases.clear();
                connection.age_modes();
            }
        }
        // A command that blocks counts when its wait ends.
        connection.traffic.commands += commands as u64 - u64::from(end.blocked.is_some());
        connection.traffic.active_at = self.micros / 1000;
        if !verdicts.is_empty() {
            self.shards.server.record(self.home, verdicts);
        }
        if let Some(postponement) = end.postponement {
            self.postpone(end.connection, postponement.pages);
        }
        self.settle(end.connection);
    }

    /// Has a connection's postponed commands planned again, once any `pages` are in memory.
    #[cold]
    fn postpone(&mut self, key: usize, pages: Option<Fetch>) {
        let connection = &mut self.connections[key];
        (connection.parser, connection.may_have_command) = (Parser::default(), true);
        let Some(pages) = pages else {
            connection.tends_to_block = true;
            return;
        };
        connection.activity = Activity::Fetching;
        let (shards, worker) = (Arc::clone(&self.shards), self.home);
        self.shards.server.spill().fetch(pages, move |pages| {
            shards.mailboxes[worker].post(Mail::Fetched { connection: key, pages: pages.into() });
        });
    }

    pub(super) fn end_fetch(&mut self, key: usize, pages: Box<Fetch>) {
        let connection = &mut self.connections[key];
        (connection.activity, connection.pages) = (Activity::Idle, Some(pages));
        self.settle(key);
    }

    /// Ends a client's wait with the reply that a shard has made for it.
    pub(super) fn wake(&mut self, client: u64, reply: Vec<u8>) {
        let Some(&key) = self.by_client_id.get(&client) else {
            return;
        };
        let connection = &mut self.connections[key];
        let Activity::Blocked(blocked) = connection.activity else {
            connection.early_wake = Some(reply);
            return;
        };
        if let Some(deadline) = blocked.deadline {
            self.timeouts.remove(&(deadline, key));
        }
        connection.end_wait(reply);
        connection.traffic.active_at = self.micros / 1000;
        connection.activity = Activity::Idle;
        self.settle(key);
    }

    /// Asks the shards to end a wait. They decide, so an element that is already on its way to
    /// the client is never lost to a timeout.
    pub(super) fn end_wait(&mut self, key: usize, op: Op) {
        let connection = &self.connections[key];
        if let Activity::Blocked(blocked) = connection.activity {
            if let Some(deadline) = blocked.deadline {
                self.timeouts.remove(&(deadline, key));
            }
            self.tasks.push(Task { caller: connection.caller, ..Task::new(op, blocked.shards) });
        }
    }

    pub(super) fn feed(&mut self, client: u64, feed: Feed) {
        let Some(&key) = self.by_client_id.get(&client) else {
            return;
        };
        let connection = &mut self.connections[key];
        if connection.output.is_empty() {
            feed(&self.shards, client, &mut connection.output.rope);
            self.settle(key);
        } else {
            connection.feed = Some(feed);
        }
    }

    /// Follows anything that may have added to a connection's output or changed its state.
    pub(super) fn settle(&mut self, key: usize) {
        self.limit_anonymous_output(key);
        let now = self.now();
        let connection = &mut self.connections[key];
        if !connection.is_cut_off
            && connection
                .exceeds(self.shared.settings.output_limit(connection.caller.is_subscriber), now)
        {
            tracing::warn!(
                client = connection.caller.address.id,
                "closing a client over client-output-buffer-limit"
            );
            connection.cut_off();
            self.shards.server.count(self.home, Counter::OutputLimitDisconnects, 1);
        }
        if connection.is_cut_off {
            connection.output = Output::default();
        }
        if !matches!(connection.activity, Activity::Running { .. }) {
            connection.publish(None);
        }
        let has_news =
            connection.is_cut_off || connection.is_throttled || !connection.output.is_empty();
        if has_news && !connection.socket_is_closed {
            connection.waker.wake_by_ref();
        }
        self.count_memory(key);
        self.advance(key);
    }

    #[inline(always)]
    fn advance(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        let is_leaving = connection.is_closing || connection.input_ended;
        match connection.activity {
            Activity::Idle if connection.may_have_command && !connection.is_closing => {
                connection.activity = Activity::Ready;
                self.ready.push_back(key);
            }
            Activity::Idle | Activity::Blocked(_) | Activity::Paused { .. } if is_leaving => {
                self.retire(key)
            }
            Activity::Retired if connection.socket_is_closed => self.forget(key),
            _ => {}
        }
    }

    #[cold]
    fn forget(&mut self, key: usize) {
        self.connections.remove(key);
    }

    #[cold]
    fn retire(&mut self, key: usize) {
        self.end_wait(key, Op::Abandon);
        let connection = &mut self.connections[key];
        connection.activity = Activity::Retired;
        connection.waker.wake_by_ref();
        self.shards.server.clients.remove(&connection.client);
        self.by_client_id.remove(&connection.caller.address.id);
        if let Some(session) = connection.session.take() {
            let (server, caller) = (&self.shards.server, session.caller());
            match session.release_route(server) {
                Route::Shards { shards, .. } => self
                    .tasks
                    .push(Task { session: Some(session), ..Task::new(Op::ReleaseSession, shards) }),
                Route::Gather => self.tasks.push(Task {
                    caller,
                    ..Task::new(Op::ReleaseSubscriptions, server.all_shards())
                }),
                _ => {}
            }
        }
        self.advance(key);
    }

    pub(super) fn count(&self, counter: Counter, amount: usize) {
        self.shards.server.count(self.home, counter, amount);
    }
}
