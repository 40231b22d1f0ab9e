//! Running the commands of a log or a primary. They get a connection with no socket, and so are
//! planned, spread over the shards and executed as any client's are.

use std::sync::Arc;
use std::task::Waker;

use crossbeam_channel::Sender;
use slotwise_engine::{Session, UserId};

use super::Worker;
use crate::connection::{Activity, Connection};
use crate::message::Replay;
use crate::replayed::Replayed;

pub(super) struct Replaying {
    connection: usize,
    done: Sender<Replayed>,
}

impl Worker {
    pub(super) fn start_replay(&mut self, replay: Replay) {
        let Replay { client, db, commands, stream_end, done } = replay;
        let mut session = Box::new(Session::new(Arc::clone(&client)));
        session.select(db);
        session.log_in_as(UserId::SERVER);
        let traffic = client.traffic();
        let mut connection = Connection::new(client, Waker::noop().clone());
        connection.restore_session(session);
        connection.traffic = traffic;
        connection.traffic.bytes_read += commands.len() as u64;
        connection.input = commands.into();
        (connection.stream_end, connection.may_have_command) = (stream_end, true);
        let connection = self.connections.insert(connection);
        self.replaying.push(Replaying { connection, done });
        self.settle(connection);
    }

    pub(super) fn finish_replays(&mut self) {
        self.replaying.retain(|Replaying { connection, done }| {
            let activity = self.connections[*connection].activity;
            let is_done = matches!(activity, Activity::Idle | Activity::Retired);
            if is_done {
                let Connection { caller, input, output, .. } = self.connections.remove(*connection);
                let is_complete = input.len() == 0;
                let replies = output.rope.into_buffer().into_vec();
                // Nobody listens if the loader has given up meanwhile.
                _ = done.send(Replayed { db: caller.db, replies, is_complete });
            }
            !is_done
        });
    }
}
