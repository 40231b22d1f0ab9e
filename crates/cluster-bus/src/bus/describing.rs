//! Reading the bus's state.

use std::collections::BTreeMap;

use slotwise_slots::{Owner, SlotMap, SlotSet};

use super::Bus;
use crate::nodes_file::{Form, Line};
use crate::{
    Flags, LinkView, Millis, Node, NodeId, NodesFile, Outcome, Refusal, Secret, Shard, SlotRange,
    Summary,
};

impl Bus {
    pub fn myself(&self) -> &Node {
        &self.nodes[&self.me]
    }

    pub fn node(&self, name: &[u8]) -> Option<&Node> {
        self.nodes.get(&NodeId::parse(name)?).map(Box::as_ref)
    }

    /// All nodes in the order of their IDs, with this one and those still in their handshakes.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().map(Box::as_ref)
    }

    pub fn owner(&self, slot: usize) -> Option<&Node> {
        self.nodes().find(|node| node.slots.contains(slot))
    }

    pub fn secret(&self) -> &Secret {
        &self.secret
    }

    pub fn handover(&self) -> Option<&str> {
        self.handover.as_deref()
    }

    pub fn slot_map(&self) -> SlotMap {
        let served = &self.myself().slots;
        let leaving = self.open.migrating.iter().filter(|&(&slot, _)| served.contains(slot));
        let arriving = self.open.importing.keys().copied();
        let owner = |node: &Node| Owner {
            id: node.id.to_string(),
            endpoint: node.endpoint.clone(),
            slots: node.slots.clone(),
        };
        SlotMap {
            is_up: self.state.is_up,
            served: served.clone(),
            replicated: self.my_primary().map_or(SlotSet::EMPTY, |node| node.slots.clone()),
            importing: arriving.filter(|&slot| !served.contains(slot)).collect(),
            migrating: leaving.map(|(&slot, id)| (slot, self.nodes[id].endpoint.clone())).collect(),
            owners: self.peers().filter(|node| node.is_voter()).map(owner).collect(),
        }
    }

    /// Slots that their owner has stopped claiming are left out. After a restart they would pass
    /// for claimed under its newest epoch, and their real owner would be told to give them up.
    pub fn nodes_file(&self) -> NodesFile {
        let saved = |node: &Node| Node {
            config_epoch: self.head_of(node).config_epoch,
            slots: self.claimed_by(node),
            watch: Default::default(),
            ..node.clone()
        };
        NodesFile {
            nodes: self.members().map(saved).collect(),
            current_epoch: self.current_epoch,
            last_vote_epoch: self.last_vote_epoch,
            open: self.open.clone(),
            handover: self.handover.clone(),
        }
    }

    /// CLUSTER NODES, for a client that uses TLS or for one that does not.
    pub fn describe_nodes(&self, tls: bool) -> String {
        self.nodes().map(|node| self.describe(node, tls) + "\n").collect()
    }

    /// CLUSTER REPLICAS.
    pub fn describe_replicas(&self, name: &[u8], tls: bool) -> Outcome<Vec<String>> {
        let primary = self.named(name)?;
        if primary.is_replica() {
            return Err(Refusal::new("The specified node is not a master"));
        }
        Ok(self.replicas_of(primary.id).map(|node| self.describe(node, tls)).collect())
    }

    fn describe(&self, node: &Node, tls: bool) -> String {
        let config_epoch = self.head_of(node).config_epoch;
        Line { node, config_epoch, open: &self.open, form: Form::Shown { tls } }.to_string()
    }

    /// CLUSTER COUNT-FAILURE-REPORTS.
    pub fn failure_reports(&self, now: Millis, name: &[u8]) -> Outcome<usize> {
        Ok(self.count_reports(self.named(name)?, now))
    }

    /// CLUSTER SLOTS, in the order of the slots.
    pub fn slot_ranges(&self) -> Vec<SlotRange<'_>> {
        let mut ranges = Vec::new();
        for owner in self.nodes().filter(|node| node.is_voter()) {
            let replicas = self.replicas_of(owner.id).filter(|node| node.health() == "online");
            let nodes: Vec<_> = [owner].into_iter().chain(replicas).collect();
            ranges.extend(
                owner.slots.ranges().map(|slots| SlotRange { slots, nodes: nodes.clone() }),
            );
        }
        ranges.sort_unstable_by_key(|range| *range.slots.start());
        ranges
    }

    /// CLUSTER SHARDS.
    pub fn shards(&self) -> Vec<Shard<'_>> {
        let mut shards = BTreeMap::new();
        for node in self.members() {
            let new = || Shard { slots: SlotSet::EMPTY, nodes: Vec::new() };
            let shard = shards.entry(node.shard_id).or_insert_with(new);
            shard.slots |= &node.slots;
            shard.nodes.push(node);
        }
        for shard in shards.values_mut() {
            shard.nodes.sort_by_key(|node| (!node.is_voter(), !node.is_primary()));
        }
        shards.into_values().collect()
    }

    /// CLUSTER LINKS.
    pub fn links(&self) -> Vec<LinkView> {
        let ids = self.nodes().flat_map(|node| [node.watch.outgoing, node.watch.incoming]);
        let view = |id| {
            let link = self.links.open.get(&id)?;
            let is_outgoing = link.accepted.is_none();
            Some(LinkView { link: id, node: link.node?, is_outgoing, created: link.created })
        };
        ids.flatten().filter_map(view).collect()
    }

    pub fn summary(&self) -> Summary {
        let mut summary = Summary {
            is_up: self.state.is_up,
            known_nodes: self.nodes.len(),
            current_epoch: self.current_epoch,
            my_epoch: self.head_of(self.myself()).config_epoch,
            statistics: self.statistics.clone(),
            ..Summary::default()
        };
        for node in self.nodes() {
            summary.size += usize::from(node.is_voter());
            if node.has_failed() {
                summary.failed_nodes += 1;
                summary.slots_failed += node.slots.len();
            } else if node.is(Flags::SUSPECTED) {
                summary.suspected_nodes += 1;
                summary.slots_suspected += node.slots.len();
            } else {
                summary.slots_ok += node.slots.len();
            }
        }
        summary
    }

    fn members(&self) -> impl Iterator<Item = &Node> {
        self.nodes().filter(|node| !node.is(Flags::HANDSHAKE))
    }
}
