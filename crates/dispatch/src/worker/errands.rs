//! Taking the steps of a command that waits for the other nodes of a cluster.

use std::sync::Arc;

use slotwise_engine::DispatchContext;
use slotwise_resp::Reply;

use super::Worker;
use crate::connection::Activity;
use crate::execute::reply_limit;
use crate::message::Mail;

impl Worker {
    /// The connection must have an errand, and no run in flight.
    #[cold]
    pub(super) fn advance_errand(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        let (errand, is_muted) = &mut **connection.errand.as_mut().expect("it has one");
        let (shards, worker) = (Arc::clone(&self.shards), self.home);
        let resume = Box::new(move || shards.mailboxes[worker].post(Mail::Errand(key)));
        let (server, caller) = (&self.shards.server, connection.caller);
        let mut reply = Reply::new(caller.protocol);
        let is_done =
            DispatchContext::without_shards(server, &self.shared, self.command_micros, |ctx| {
                ctx.set_caller(caller);
                reply.limit(reply_limit(ctx, caller));
                ctx.advance(errand, resume, &mut reply)
            });
        if !is_done {
            connection.activity = Activity::Fetching;
            return;
        }
        if reply.take_dropped() {
            connection.has_overflowed = true;
        } else if !*is_muted {
            connection.output.append(reply.into_rope());
        }
        connection.traffic.active_at = self.micros / 1000;
        (connection.activity, connection.errand) = (Activity::Idle, None);
    }
}
