//! What comes back to a worker. Unlike an inbox, a mailbox is drained whatever the shards are doing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use atomic_waker::AtomicWaker;
use parking_lot::Mutex;
use slotwise_engine::{Invalidation, Shard, ShardSet};

use crate::dispatch::RunEnd;
use crate::part::Part;
use crate::shards::Job;
use crate::worker::Replay;

pub(crate) enum Mail {
    /// One of the worker's parts has been executed.
    Executed(Box<Part>),
    #[expect(clippy::vec_box, reason = "shards travel between threads as boxes")]
    Lent {
        dispatch: usize,
        shards: Vec<Box<Shard>>,
    },
    /// The log has reached a run, whose replies may now leave.
    Released {
        replies: Vec<u8>,
        end: RunEnd,
    },
    Job(ShardSet, Job),
    Replay(Replay),
    Wake {
        client: u64,
        reply: Vec<u8>,
        /// When it was served. The commands pipelined behind it must not see an earlier time.
        micros: u64,
    },
    Invalidate {
        client: u64,
        is_redirected: bool,
        news: Invalidation,
    },
    Disconnect(u64),
    Dismiss(u64),
    Output {
        client: u64,
        bytes: Arc<[u8]>,
    },
    Message {
        clients: Vec<u64>,
        frame: Arc<[u8]>,
    },
}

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

    /// If the bell has rung, moves the mail into `into`, which must be empty.
    pub(crate) fn collect(&self, into: &mut Vec<Mail>) -> bool {
        let rung = self.rung.load(Ordering::Relaxed) && self.rung.swap(false, Ordering::AcqRel);
        if rung {
            std::mem::swap(&mut *self.mail.lock(), into);
        }
        rung
    }

    /// Whether the bell has rung. If not, `waker` is woken when it does.
    pub(crate) fn has_rung(&self, waker: &Waker) -> bool {
        self.waker.register(waker);
        self.rung.load(Ordering::Acquire)
    }
}
