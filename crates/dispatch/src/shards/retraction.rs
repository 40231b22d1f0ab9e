//! Taking back runs that have not begun, so that they can be answered with BUSY.
//!
//! A retracted run's parts keep their places and their numbers. They only skip its calls.

use std::ops::Range;

use parking_lot::MutexGuard;
use slotwise_engine::Session;

use super::Shards;
use super::ordering::Deferred;
use crate::inbox::Queue;
use crate::part::{Origin, Part};

/// Every lock under which a part can wait. No part begins while this lives.
pub(crate) struct Frozen<'a> {
    deferred: MutexGuard<'a, Deferred>,
    queues: Vec<MutexGuard<'a, Queue>>,
}

/// A part that has units which have not begun.
pub(crate) struct Waiting<'a> {
    pub(crate) origin: Origin,
    /// The first of those units.
    pub(crate) unit: u32,
    pub(crate) retracted: &'a mut Vec<Range<u32>>,
    /// `None` if the part has begun.
    pub(crate) session: Option<&'a mut Option<Box<Session>>>,
}

impl Shards {
    pub(crate) fn freeze(&self) -> Frozen<'_> {
        let deferred = self.deferred.lock();
        Frozen { deferred, queues: self.inboxes.iter().map(|inbox| inbox.lock()).collect() }
    }
}

impl Frozen<'_> {
    /// A loan is visited once for each inbox that it waits in.
    pub(crate) fn for_each_waiting(&mut self, mut visit: impl FnMut(Waiting)) {
        fn whole(part: &mut Part) -> Waiting<'_> {
            let Part { origin, retracted, session, .. } = part;
            Waiting { origin: *origin, unit: 0, retracted, session: Some(session) }
        }
        for part in self.deferred.groups().flat_map(|group| &mut group.parts) {
            visit(whole(part));
        }
        for queue in &mut self.queues {
            queue.for_each_part(|part| visit(whole(part)));
            if let Some(pause) = &mut queue.pause {
                let (origin, retracted) = (pause.part, &mut pause.retracted);
                visit(Waiting {
                    origin,
                    unit: pause.unit.saturating_add(1),
                    retracted,
                    session: None,
                });
            }
        }
    }
}
