//! Running a log's commands. They get a connection with no socket, and so are planned, spread over
//! the shards and executed as any client's are.

use std::sync::{Arc, mpsc};
use std::task::Waker;

use slotwise_engine::{Address, Client, Session, UserId};

use super::Worker;
use crate::connection::{Activity, Connection};

/// See [`Cluster::replay`](crate::Cluster::replay).
pub(crate) struct Replay {
    pub(crate) db: u16,
    pub(crate) commands: Vec<u8>,
    pub(crate) done: mpsc::Sender<Replayed>,
}

pub struct Replayed {
    /// The database that is selected afterwards.
    pub db: u16,
    /// In RESP2.
    pub replies: Vec<u8>,
}

pub(super) struct Replaying {
    connection: usize,
    done: mpsc::Sender<Replayed>,
}

impl Worker {
    pub(super) fn start_replay(&mut self, Replay { db, commands, done }: Replay) {
        let address = Address { id: u64::MAX, worker: self.home as u16 };
        let client = Client::unlisted(address);
        let mut session = Box::new(Session::new(Arc::clone(&client)));
        session.select(db);
        session.log_in_as(UserId::SERVER);
        let mut connection = Connection::new(client, Waker::noop().clone());
        connection.restore_session(session);
        connection.input.append(commands);
        (connection.is_replay, connection.may_have_command) = (true, true);
        let connection = self.connections.insert(connection);
        self.replaying = Some(Replaying { connection, done });
        self.settle(connection);
    }

    #[inline]
    pub(super) fn finish_replay(&mut self) {
        let is_done = |replaying: &mut Replaying| {
            matches!(self.connections[replaying.connection].activity, Activity::Idle)
        };
        if let Some(Replaying { connection, done }) = self.replaying.take_if(is_done) {
            let Connection { caller, output, .. } = self.connections.remove(connection);
            // Nobody listens if the loader has given up meanwhile.
            _ = done.send(Replayed { db: caller.db, replies: output.bytes });
        }
    }
}
