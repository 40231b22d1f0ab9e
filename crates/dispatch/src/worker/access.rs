//! Letting connections in, and closing those that a change of users no longer allows.
//!
//! Each worker looks over its own connections when it takes up new settings, which is before it
//! plans another command or sends another message.

use slotwise_engine::{Standing, UserId, Users};

use super::Worker;
use crate::connection::Activity;

/// Unsent replies past which a client that has not logged in is dropped.
const MAX_ANONYMOUS_OUTPUT: usize = 256 * 1024;

impl Worker {
    /// Logs a new connection in, unless the default user needs a password.
    pub(super) fn admit(&mut self, key: usize) {
        // A password that was set since the last tick counts already.
        let server = &self.cluster.server;
        let newer = (server.epoch() != self.settings.epoch()).then(|| server.settings());
        if newer.as_ref().unwrap_or(&self.settings).users.admit_anyone()
            && let Some(session) = &mut self.connections[key].session
        {
            session.log_in_as(UserId::DEFAULT);
        }
    }

    /// Keeps a client without a password from filling memory with replies that it does not read.
    #[inline]
    pub(super) fn limit_anonymous_output(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        if connection.output.pending().len() > MAX_ANONYMOUS_OUTPUT
            && let Some(session) = &connection.session
            && self.settings.users.standing(session) == Standing::Anonymous
        {
            connection.has_overflowed = true;
        }
    }

    pub(super) fn note_user_changes(&mut self, earlier: &Users) {
        let users = &self.settings.users;
        if !users.differ_from(earlier) {
            return;
        }
        let mut lost = Vec::new();
        for (key, connection) in &self.connections {
            let user = connection.caller.user;
            if matches!(connection.activity, Activity::Retired) {
                continue;
            } else if users.have_lost(user, earlier) {
                lost.push(key);
            } else if connection.session.is_none() || users.have_changed(user, earlier) {
                self.unreviewed.insert(connection.caller.address.id);
            }
        }
        lost.into_iter().for_each(|key| self.expel(key));
    }

    /// A session that is away may come back with another user or more channels, so it waits its turn.
    pub(super) fn review_sessions(&mut self) {
        for client in std::mem::take(&mut self.unreviewed) {
            let Some(&key) = self.by_client_id.get(&client) else {
                continue;
            };
            match &self.connections[key].session {
                None => _ = self.unreviewed.insert(client),
                Some(session) if !self.settings.users.tolerate(session) => self.expel(key),
                Some(_) => {}
            }
        }
    }

    /// Replies so far are still sent, unless messages that it must not see may be among them.
    fn expel(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        connection.is_closing = true;
        if connection.caller.is_subscriber {
            connection.cut_off();
        }
        self.settle(key);
    }
}
