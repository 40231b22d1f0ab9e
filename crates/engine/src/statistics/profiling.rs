//! Measuring each call by itself for the [`Platform`](crate::Platform), as HOTKEYS needs.

use std::sync::atomic::Ordering::Relaxed;

use slotwise_resp::Reply;

use crate::{Args, Command, Context, Server};

/// How a call has come to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallOrigin {
    /// A client's command, or the first piece of one that is split over shards.
    Client,
    /// A further piece of a split command.
    Piece,
    /// A script or a module in C, whose own call covers this one's time.
    Script,
}

/// What one call has cost.
pub struct CallProfile<'a> {
    pub command: &'a Command,
    pub args: Args<'a>,
    pub origin: CallOrigin,
    /// By [`Platform::nanos`](crate::Platform::nanos).
    pub began: u64,
    pub ended: u64,
    pub reply_len: usize,
}

impl Server {
    /// Starts or stops the calls of [`Platform::profile`](crate::Platform::profile).
    pub fn set_profiling(&self, is_on: bool) {
        self.statistics.is_profiling.0.store(is_on, Relaxed);
    }
}

impl Context<'_> {
    /// As [`call`](Self::call), and measured if the server is profiling.
    #[inline(always)]
    pub fn call_from(
        &mut self,
        origin: CallOrigin,
        command: &Command,
        args: Args,
        reply: &mut Reply,
    ) {
        if self.server().statistics.is_profiling.0.load(Relaxed) {
            self.profiled_call(origin, command, args, reply);
        } else {
            self.call(command, args, reply);
        }
    }

    #[cold]
    #[inline(never)]
    fn profiled_call(
        &mut self,
        origin: CallOrigin,
        command: &Command,
        args: Args,
        reply: &mut Reply,
    ) {
        let server = self.server();
        let (earlier_len, began) = (reply.rope().len(), server.platform.nanos());
        self.call(command, args, reply);
        let (reply_len, ended) = (reply.rope().len() - earlier_len, server.platform.nanos());
        // A call without a reply has blocked, and counts when it runs again.
        if reply_len > 0 && !self.status().is_loading {
            let profile = CallProfile { command, args, origin, began, ended, reply_len };
            server.platform.profile(server, &profile);
        }
    }
}
