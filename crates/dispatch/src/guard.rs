//! What planning asks about a connection that is not free to do everything.

use slotwise_engine::{Args, Command, Error, Flags, Occasion, Standing};

use crate::connection::Connection;
use crate::plan::Scene;

impl Scene<'_> {
    /// The connection must have no run in a loan.
    #[inline]
    pub(crate) fn standing(&self, connection: &Connection) -> Standing {
        let session = connection.session.as_deref();
        self.settings.users.standing(session.expect("no run is in flight"))
    }

    /// Whether [`denial`](Self::denial) would find none. This logs nothing.
    pub(crate) fn permits(&self, connection: &Connection, command: &Command, args: Args) -> bool {
        match self.standing(connection) {
            Standing::Anonymous => command.flags.contains(Flags::NO_AUTH),
            _ => self.settings.users.permit(connection.caller.user, command, args),
        }
    }

    #[cold]
    pub(crate) fn denial(
        &self,
        connection: &Connection,
        command: &Command,
        args: Args,
    ) -> Option<Error> {
        if self.standing(connection) == Standing::Anonymous {
            return Some(Error::new("NOAUTH Authentication required."));
        }
        let occasion = match connection.transaction.is_open() {
            true if command.flags.contains(Flags::NO_MULTI) => return None,
            true => Occasion::Queueing,
            false => Occasion::Direct,
        };
        let (caller, now) = (connection.caller, self.micros / 1000);
        self.server.authorize(self.settings, caller, (command, args), occasion, now).err()
    }
}
