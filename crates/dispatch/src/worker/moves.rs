//! Handing a connection to another worker. The runtime decides when, and where to.
//!
//! Only a connection at rest moves, and only one whose address no shard keeps. So all that can miss it
//! on its way is a kill, or the deletion of its user, and it looks for both when it arrives.

use std::any::Any;
use std::sync::Arc;
use std::task::Waker;

use slotwise_engine::{Counter, SharedState};

use super::{ConnectionKey, Worker};
use crate::connection::{Activity, Connection};
use crate::message::Mail;

/// What the runtime sends along with a connection, such as its socket.
pub type Luggage = Box<dyn Any + Send>;

/// A connection between two workers.
pub(crate) struct Arrival {
    connection: Connection,
    luggage: Luggage,
    /// The last state that the connection's login was checked against.
    shared: Arc<SharedState>,
}

impl Worker {
    /// How many commands the connection has had answered.
    pub fn commands_of(&self, ConnectionKey(key): ConnectionKey) -> u64 {
        self.connections[key].traffic.commands
    }

    pub fn can_move(&self, ConnectionKey(key): ConnectionKey) -> bool {
        let connection = &self.connections[key];
        matches!(connection.activity, Activity::Idle)
            && !(connection.may_have_command || connection.input_ended || connection.is_closing)
            && connection.output.is_empty()
            && connection.session.as_ref().is_some_and(|session| session.has_at_most_a_watch())
            && !connection.client.is_pinned()
    }

    /// Sends off a connection that [can move](Self::can_move). It [arrives](Self::take_arrival) at
    /// `worker`, or back here if it has been pinned this instant.
    pub fn hand_over(&mut self, key: ConnectionKey, worker: usize, luggage: Luggage) {
        debug_assert!(self.can_move(key));
        self.uncount_memory(key.0);
        let connection = self.connections.remove(key.0);
        let client = Arc::clone(&connection.client);
        self.by_client_id.remove(&client.id);
        self.count(Counter::Moves, 1);
        let arrival = Box::new(Arrival { connection, luggage, shared: Arc::clone(&self.shared) });
        client.move_to(worker as u16, |worker| {
            self.shards.mailboxes[usize::from(worker)].post(Mail::Arrival(arrival))
        });
    }

    /// A connection that the last tick has taken in. It needs a [waker](Self::set_waker).
    #[inline]
    pub fn take_arrival(&mut self) -> Option<(ConnectionKey, Luggage)> {
        self.arrivals.pop()
    }

    pub fn set_waker(&mut self, ConnectionKey(key): ConnectionKey, waker: Waker) {
        self.connections[key].waker = waker;
    }

    #[cold]
    pub(super) fn take_in(&mut self, Arrival { mut connection, luggage, shared }: Arrival) {
        if self.shared.epoch() < shared.epoch() {
            self.refresh_shared_state();
        }
        let mut session = connection.session.take().expect("a connection at rest has its session");
        session.move_to(self.home as u16);
        connection.restore_session(session);
        connection.waker = Waker::noop().clone();
        connection.is_closing = connection.client.is_gone()
            || self.shared.users.have_lost(connection.caller.user, &shared.users);
        let id = connection.client.id;
        let key = self.connections.insert(connection);
        self.by_client_id.insert(id, key);
        self.arrivals.push((ConnectionKey(key), luggage));
        self.settle(key);
    }
}
