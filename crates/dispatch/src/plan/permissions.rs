//! Checking a command against its connection's login and permissions.

use slotwise_engine::{AclContext, Args, AuthState, Command, Error, Flags};

use super::PlanContext;
use crate::connection::Connection;

impl PlanContext<'_> {
    /// The connection must have no run in flight.
    #[inline]
    pub(super) fn auth_state(&self, connection: &Connection) -> AuthState {
        let session = connection.session.as_deref();
        self.shared.users.auth_state(session.expect("no run is in flight"))
    }

    /// Whether [`denial`](Self::denial) would find none. This logs nothing.
    pub(super) fn permits(&self, connection: &Connection, command: &Command, args: Args) -> bool {
        match self.auth_state(connection) {
            AuthState::Anonymous => command.flags.contains(Flags::NO_AUTH),
            _ => self.shared.users.permit(connection.caller.user, command, args),
        }
    }

    #[cold]
    pub(super) fn denial(
        &self,
        connection: &Connection,
        command: &Command,
        args: Args,
    ) -> Option<Error> {
        if self.auth_state(connection) == AuthState::Anonymous {
            return Some(Error::new("NOAUTH Authentication required."));
        }
        let acl_context = match connection.transaction.is_open() {
            true if command.flags.contains(Flags::NO_MULTI) => return None,
            true => AclContext::Queueing,
            false => AclContext::Direct,
        };
        let (caller, now) = (connection.caller, self.micros / 1000);
        self.server.authorize(self.shared, caller, (command, args), acl_context, now).err()
    }
}
