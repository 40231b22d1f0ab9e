//! Letting connections in, and closing those whose login has crossed with the deletion of their user.

use slotwise_engine::{AuthState, UserId, Users};

use super::Worker;

/// Unsent replies past which a client that has not logged in is dropped.
const MAX_ANONYMOUS_OUTPUT: usize = 256 * 1024;

impl Worker {
    /// Logs a new connection in, unless the default user needs a password.
    pub(super) fn admit(&mut self, key: usize) {
        // A password that was set since the last tick counts already.
        let server = &self.shards.server;
        let newer = (server.epoch() != self.shared.epoch()).then(|| server.shared());
        if newer.as_ref().unwrap_or(&self.shared).users.admit_anyone()
            && let Some(session) = &mut self.connections[key].session
        {
            session.log_in_as(UserId::DEFAULT);
        }
    }

    /// Keeps a client without a password from filling memory with replies that it does not read.
    #[inline]
    pub(super) fn limit_anonymous_output(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        if connection.output.len() > MAX_ANONYMOUS_OUTPUT
            && let Some(session) = &connection.session
            && self.shared.users.auth_state(session) == AuthState::Anonymous
        {
            connection.has_overflowed = true;
        }
    }

    /// The command that deletes a user closes the user's connections. But AUTH needs no shard, so
    /// this thread may have accepted one more login under the `earlier` users.
    pub(super) fn close_orphans(&mut self, earlier: &Users) {
        let users = &self.shared.users;
        if !users.have_lost_any(earlier) {
            return;
        }
        let mut orphans = Vec::new();
        for (key, connection) in &mut self.connections {
            let client = &connection.client;
            if !client.is_gone() && users.have_lost(client.caller().user, earlier) {
                connection.is_closing = true;
                orphans.push(key);
            }
        }
        orphans.into_iter().for_each(|key| self.settle(key));
    }
}
