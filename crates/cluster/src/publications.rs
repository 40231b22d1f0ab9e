//! PUBLISH and SPUBLISH between nodes.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use slotwise_dispatch::Sink;
use slotwise_engine::{Context, Marker, ShardSet};

use crate::membership::Membership;

/// With so many bytes undelivered, a link that brings more is not read for a while.
const MAX_WAITING: usize = 16 << 20;
/// What a publication is counted as beyond its own bytes: the header of the frame that it keeps alive.
const OVERHEAD: usize = 2304;
/// The most publications that one job delivers.
const BATCH: usize = 512;

/// The effect log's sink, which gives the bus what clients publish, and hands each entry on to `next`.
pub(crate) fn sink(mut next: Sink) -> Sink {
    Box::new(move |shards, mut entry| {
        let is_publication = |marker: &mut Marker| matches!(marker, Marker::Published(_));
        if entry.markers.iter_mut().any(is_publication)
            && let Some(membership) = Membership::of(shards.server())
        {
            membership.drive(|state, now| {
                for marker in entry.markers.extract_if(.., is_publication) {
                    if let Marker::Published(it) = marker {
                        state.bus.publish(now, &it.channel, &it.message, it.is_sharded);
                    }
                }
            });
        }
        next(shards, entry);
    })
}

/// Other nodes' publications, in order of arrival. One job at a time delivers them.
#[derive(Default)]
pub(crate) struct Arrivals {
    waiting: VecDeque<Arrival>,
    size: usize,
    is_posted: bool,
    /// How many there have ever been.
    pub(crate) count: u64,
}

struct Arrival {
    is_sharded: bool,
    channel: Bytes,
    message: Bytes,
}

impl Arrival {
    fn size(&self) -> usize {
        OVERHEAD + self.channel.len() + self.message.len()
    }
}

impl Arrivals {
    pub(crate) fn add(
        &mut self,
        membership: &Arc<Membership>,
        is_sharded: bool,
        channel: Bytes,
        message: Bytes,
    ) {
        let arrival = Arrival { is_sharded, channel, message };
        (self.size, self.count) = (self.size + arrival.size(), self.count + 1);
        self.waiting.push_back(arrival);
        self.post(membership);
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn is_full(&self) -> bool {
        self.size >= MAX_WAITING
    }

    fn post(&mut self, membership: &Arc<Membership>) {
        if !self.waiting.is_empty() && !std::mem::replace(&mut self.is_posted, true) {
            let this = Arc::clone(membership);
            membership.shards().post(ShardSet::only(0), move |ctx| deliver(ctx, &this));
        }
    }
}

fn deliver(ctx: &mut Context, membership: &Arc<Membership>) {
    let mut state = membership.state.lock();
    let arrivals = &mut state.arrivals;
    let batch: Vec<_> = arrivals.waiting.drain(..arrivals.waiting.len().min(BATCH)).collect();
    arrivals.size -= batch.iter().map(Arrival::size).sum::<usize>();
    arrivals.is_posted = false;
    arrivals.post(membership);
    drop(state);
    for Arrival { is_sharded, channel, message } in batch {
        ctx.deliver(is_sharded, &channel, &message);
    }
}
