//! Lending the listening sockets to a shard's thread, which then accepts in place of their own.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::task::{Context, Poll};

use super::{Incoming, Sockets};
use crate::executor::{Executor, Watch};

/// While this lives, the sockets' own thread is not woken by them.
pub(crate) struct Lent {
    sockets: Sockets,
    /// The [`changes`](super::Open::changes) at the time of lending.
    changes: u64,
    /// In the order of the listeners. They keep no listener open, so CONFIG SET can reuse its address at once.
    watches: Vec<Box<dyn Watch>>,
    /// The listener to try first, so that they take turns.
    turn: usize,
}

impl Sockets {
    /// Has the running executor watch the sockets. Nothing else may accept from them meanwhile.
    pub(crate) fn lend<E: Executor>(&self) -> io::Result<Lent> {
        let mut lent = Lent { sockets: self.clone(), changes: 0, watches: Vec::new(), turn: 0 };
        // The lock is released first if this fails, since dropping `lent` takes it.
        let mut open = self.lock();
        lent.changes = open.changes;
        for listener in &mut open.listeners {
            lent.watches.push(E::watch(listener.socket.as_fd())?);
            listener.registration = None;
        }
        drop(open);
        Ok(lent)
    }
}

impl Lent {
    /// `None` once the listeners have been changed, and must be given back.
    pub(crate) fn poll_accept(&mut self, cx: &mut Context) -> Poll<Option<io::Result<Incoming>>> {
        let mut open = self.sockets.lock();
        if open.changes != self.changes {
            return Poll::Ready(None);
        }
        for offset in 0..self.watches.len() {
            let index = (self.turn + offset) % self.watches.len();
            if self.watches[index].is_ready(cx) {
                match open.listeners[index].accept() {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {
                        self.watches[index].clear()
                    }
                    accepted => {
                        self.turn = index + 1;
                        return Poll::Ready(Some(accepted));
                    }
                }
            }
        }
        open.acceptor = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        // The listeners that have been closed meanwhile are no longer watched anyway.
        if let Some(watch) = self.watches.first() {
            self.sockets.lock().listeners.iter().for_each(|it| watch.forget(it.socket.as_fd()));
        }
    }
}
