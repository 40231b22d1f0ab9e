//! Acting on other connections.

use std::sync::Arc;

use super::{Context, Unblock};
use crate::{Client, Closing, EffectKind, GlobalContext};

impl Context<'_> {
    /// [Closes](Self::close) connections, and drops their unsent replies.
    pub fn disconnect(&mut self, clients: &[Arc<Client>]) {
        self.close(clients, Closing::Now);
    }

    /// Closes connections on any thread. From here on they run no command, take no element and are
    /// in no count or listing. The connection that is running still gets its reply. All shards must be held.
    pub(crate) fn close(&mut self, clients: &[Arc<Client>], closing: Closing) {
        if clients.is_empty() {
            return;
        }
        for client in clients {
            self.server.clients.close(client, closing);
            // Read afterwards: a connection that moves from here on finds itself closed when it arrives.
            let address = client.address();
            client.release_permit();
            match (&mut self.session, closing) {
                (Some(session), _) if session.client().id == address.id => session.has_quit = true,
                (_, Closing::Now) => self.emit(EffectKind::Disconnect(address)),
                (_, Closing::AfterReplies) => self.emit(EffectKind::Dismiss(address)),
            }
            self.unblock(address.id, Unblock::Disconnection);
            self.remove_tracker(address.id);
        }
        // Each session is with its own thread, which releases it later.
        self.change_subscriptions(|registry| {
            clients.iter().for_each(|client| registry.remove_client(client.address()));
        });
        self.remove_watchers(&clients.iter().map(|client| client.id).collect());
        self.global().advance_epoch();
    }

    /// Shows other threads the session as it is now, in the middle of a run. A change of user needs
    /// this, since the very next command may choose by user which connections to close.
    pub(crate) fn publish_session(&mut self) {
        self.session().caller = self.caller;
        self.session().publish();
    }

    /// How many clients have a command held back by a pause.
    pub(crate) fn paused_clients(&self) -> usize {
        if !self.shared.status.is_paused() {
            return 0;
        }
        let clients = self.server.clients.all();
        let paused = clients.iter().filter(|client| client.traffic.lock().is_paused);
        paused.count()
    }
}

impl GlobalContext<'_, '_> {
    /// Ends a pause whose time is up.
    pub fn end_pause_if_due(&mut self) {
        let now = self.now();
        self.change_status(|status| _ = status.pause.take_if(|pause| pause.until <= now));
    }
}
