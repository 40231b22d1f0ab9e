//! What comes back to a worker. Unlike an inbox, a mailbox is drained whatever the shards are doing.

use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use atomic_waker::AtomicWaker;
use parking_lot::Mutex;

use crate::message::Mail;

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Mailbox {
    mail: Mutex<Vec<Mail>>,
    rung: AtomicBool,
    waker: AtomicWaker,
}

impl Mailbox {
    pub(crate) fn post(&self, mail: Mail) {
        self.leave(mail);
        self.ring();
    }

    /// A [`ring`](Self::ring) must follow.
    pub(crate) fn leave(&self, mail: Mail) {
        self.mail.lock().push(mail);
    }

    /// Has the worker look at its mail and its shard's inbox. Only the first ring wakes it.
    pub(crate) fn ring(&self) {
        if !self.rung.swap(true, Ordering::AcqRel) {
            self.waker.wake();
        }
    }

    /// If the mailbox has been rung, moves the mail into `into`, which must be empty.
    pub(crate) fn collect(&self, into: &mut Vec<Mail>) -> bool {
        let rung = self.rung.load(Ordering::Relaxed) && self.rung.swap(false, Ordering::AcqRel);
        if rung {
            std::mem::swap(&mut *self.mail.lock(), into);
        }
        rung
    }

    /// Whether the mailbox has been rung. If not, `waker` is woken when it is.
    pub(crate) fn has_rung(&self, waker: &Waker) -> bool {
        self.waker.register(waker);
        self.rung.load(Ordering::Acquire)
    }
}
