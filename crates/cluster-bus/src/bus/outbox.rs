//! Gathering actions, and putting them in a safe order.
//!
//! Saving, routing and roles are not queued as they change. They are worked out from the state when
//! the actions are taken, so a batch has at most one of each, and its save precedes all its frames.

use std::mem;

use slotwise_slots::{SlotMap, SlotSet};

use super::Bus;
use crate::{Action, Level, NodeId};

#[derive(Default)]
pub(super) struct Outbox {
    /// Actions on links, deliveries and log lines.
    pub(super) queue: Vec<Action>,
    pub(super) lost: Option<Box<SlotSet>>,
    must_save: bool,
    must_sync: bool,
    must_announce: bool,
    /// Whether the routing map or the cluster's state may have changed.
    must_review: bool,

    // What the driver was last told.
    routed: Option<SlotMap>,
    followed: Option<(NodeId, String, u16)>,
    pause_ticket: Option<u64>,
}

impl Bus {
    /// What must be done, in order, after the calls since the last time.
    pub fn take_actions(&mut self) -> Vec<Action> {
        let mut must_review = mem::take(&mut self.outbox.must_review);
        if must_review {
            self.align_shards();
        }
        if must_review || self.state.is_waiting() {
            must_review |= self.review_state();
        }
        if mem::take(&mut self.outbox.must_announce) {
            self.pong_all(|_| true);
        }
        let mut actions = mem::take(&mut self.outbox.queue);
        if mem::take(&mut self.outbox.must_save) {
            let sync = mem::take(&mut self.outbox.must_sync);
            actions.insert(0, Action::Save { text: self.nodes_file().to_string(), sync });
        }
        if must_review {
            self.add_role_and_route(&mut actions);
        }
        actions.extend(self.outbox.lost.take().map(Action::LostSlots));
        let ticket = self.pause.as_ref().map(|pause| pause.ticket);
        if mem::replace(&mut self.outbox.pause_ticket, ticket) != ticket {
            actions.push(self.pause.as_ref().map_or(Action::ResumeWrites, |pause| pause.action()));
        }
        actions
    }

    /// A node is given slots only once it takes writes, and stops serving them before it replicates.
    fn add_role_and_route(&mut self, actions: &mut Vec<Action>) {
        if self.myself().is_primary() && self.outbox.followed.take().is_some() {
            actions.push(Action::BecomePrimary);
        }
        let map = self.slot_map();
        if self.outbox.routed.as_ref() != Some(&map) {
            self.outbox.routed = Some(map.clone());
            actions.push(Action::Route(Box::new(map)));
        }
        let Some(node) = self.my_primary() else { return };
        let wanted = (node.id, node.endpoint.ip.clone(), node.port(self.config.uses_tls));
        let is_followed = self.outbox.followed.as_ref().is_some_and(|followed| {
            *followed == wanted || (followed.0 == node.id && node.endpoint.ip.is_empty())
        });
        if !is_followed {
            self.outbox.followed = Some(wanted.clone());
            let (primary, host, port) = wanted;
            actions.push(Action::Follow { primary, host, port });
        }
    }

    /// CLUSTER SAVECONFIG.
    pub fn save_config(&mut self) {
        self.commit();
    }

    /// After a change that a crash must not undo: to an epoch, a vote, a role, slots or members.
    pub(super) fn commit(&mut self) {
        self.note_change();
        self.outbox.must_sync = true;
    }

    /// After a change to what is saved, but which would soon be learned again.
    pub(super) fn note_change(&mut self) {
        self.review();
        self.outbox.must_save = true;
    }

    /// After a change that is not saved, but bears on the cluster's state.
    pub(super) fn review(&mut self) {
        self.outbox.must_review = true;
    }

    /// Tells all nodes about this one now, and not at their next pings.
    pub(super) fn announce(&mut self) {
        self.outbox.must_announce = true;
    }

    pub(super) fn log(&mut self, level: Level, text: String) {
        self.outbox.queue.push(Action::Log { level, text });
    }
}
