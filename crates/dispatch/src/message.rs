//! What is sent to a worker.

use std::sync::Arc;

use crossbeam_channel::Sender;
use slotwise_buffers::{Blob, Buffer, Bytes, Rope};
use slotwise_collections::stream::Fetch;
use slotwise_engine::{
    Audience, Blocked, Client, EffectKind, Error, Invalidation, Session, Shard, ShardSet,
};
use slotwise_resp::Reply;

use crate::part::{Job, Part};
use crate::replayed::Replayed;
use crate::shards::Feed;
use crate::worker::Arrival;

pub(crate) enum Mail {
    /// A loan that has all its shards, for the worker to run.
    Runnable(Box<Part>),
    /// One of the worker's parts has been executed.
    Executed(Box<Part>),
    /// The shard that the worker's roaming script waits for.
    Lent(Box<Shard>),
    /// One of the worker's sleeping parts has what it was waiting for.
    Alarm,
    /// The effect log has reached a run, whose replies may now leave.
    Released {
        replies: Rope,
        end: RunEnd,
    },
    /// The disk is ready for a connection's postponed commands.
    Fetched {
        connection: usize,
        pages: Box<Fetch>,
    },
    /// The errand of the connection with this key can take its next step.
    Errand(usize),
    /// Another worker has handed over a connection.
    Arrival(Box<Arrival>),
    Job(ShardSet, Job),
    Replay(Replay),
    Wake {
        client: u64,
        reply: Vec<u8>,
        /// When the client was served. Its further commands must not see an earlier time.
        micros: u64,
    },
    Invalidate {
        client: u64,
        is_redirected: bool,
        news: Invalidation,
    },
    Disconnect(u64),
    /// Closes a connection once its output has been sent.
    Dismiss(u64),
    Unsubscribed(u64),
    Output {
        client: u64,
        bytes: Bytes,
    },
    Feed {
        client: u64,
        feed: Feed,
    },
    Message {
        to: Audience,
        frame: Blob,
    },
}

/// How a run has ended, apart from its replies.
pub(crate) struct RunEnd {
    pub(crate) connection: usize,
    pub(crate) client: u64,
    pub(crate) session: Option<Box<Session>>,
    /// Nothing of the run was executed, and it must be planned again.
    pub(crate) is_stale: bool,
    pub(crate) is_global: bool,
    /// The replies outgrew the output limit, and were not kept.
    pub(crate) has_overflowed: bool,
    pub(crate) blocked: Option<Blocked>,
    pub(crate) postponement: Option<Box<Postponement>>,
}

/// The last commands of a run, which were not executed because the first of them has to wait.
pub(crate) struct Postponement {
    pub(crate) commands: usize,
    /// What that command needs from the disk. Without any, it has to block.
    pub(crate) pages: Option<Fetch>,
}

/// See [`Shards::replay`](crate::Shards::replay) and [`apply`](crate::Shards::apply).
pub(crate) struct Replay {
    pub(crate) client: Arc<Client>,
    pub(crate) db: u16,
    pub(crate) commands: Buffer,
    pub(crate) stream_end: Option<u64>,
    pub(crate) done: Sender<Replayed>,
}

/// A place between two transactions of a primary's stream.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct StreamPosition {
    /// The number of bytes before this place.
    pub offset: u64,
    /// The database that is selected there.
    pub db: u16,
}

/// Replies, a wake-up or a message, on the way to a worker.
pub struct Delivery {
    pub(crate) worker: usize,
    pub(crate) mail: Mail,
    /// Whether this tells a client that a write of the same entry has been made.
    pub acknowledges: bool,
}

impl Delivery {
    /// If this has the replies to a run of `client`, which must be one command, makes them `error`.
    pub fn fail(&mut self, client: u64, error: &Error) {
        if let Mail::Released { replies, end } = &mut self.mail
            && end.client == client
        {
            let mut reply = Reply::default();
            reply.error(error);
            *replies = reply.into_rope();
        }
    }
}

/// Turns an effect for clients, made at `micros`, into mail: one for each worker concerned.
pub(crate) fn address(effect: EffectKind, micros: u64, mut post: impl FnMut(usize, Mail)) {
    match effect {
        EffectKind::Write { .. } => {}
        EffectKind::Wake { client, reply } => {
            post(client.worker.into(), Mail::Wake { client: client.id, reply, micros })
        }
        EffectKind::Invalidate { to, is_redirected, news } => {
            post(to.worker.into(), Mail::Invalidate { client: to.id, is_redirected, news })
        }
        EffectKind::Disconnect(client) => post(client.worker.into(), Mail::Disconnect(client.id)),
        EffectKind::Dismiss(client) => post(client.worker.into(), Mail::Dismiss(client.id)),
        EffectKind::Unsubscribed(client) => {
            post(client.worker.into(), Mail::Unsubscribed(client.id))
        }
        EffectKind::Message { to, frame } => {
            for worker in to.workers() {
                post(worker.into(), Mail::Message { to: to.clone(), frame: frame.clone() });
            }
        }
    }
}
