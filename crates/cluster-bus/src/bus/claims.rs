//! Who owns which slots. Every heartbeat claims its sender's slots under a config epoch, and of two
//! claims to a slot, the one with the higher epoch wins.

use slotwise_slots::SlotSet;

use super::Bus;
use crate::frame::{Body, Header};
use crate::{Flags, Level, LinkId, Millis, Node, NodeId};

/// The most corrections that one stale claim is answered with. The next heartbeat draws the rest.
const MAX_UPDATES: usize = 8;

impl Bus {
    /// What a heartbeat says of its sender's role and slots.
    pub(super) fn hear_role(&mut self, link: LinkId, header: &Header) {
        if self.is_overtaken(header) {
            return;
        }
        if header.primary.is_none() {
            self.weigh_claim(header.sender, header.config_epoch, &header.slots);
        } else {
            self.hear_from_replica(header);
        }
        self.correct(link, header);
        if header.primary.is_none() {
            self.settle_collision(header);
        }
        self.leave_replica_chain();
    }

    /// A node's frames come over two links, so one from before its promotion can follow one from
    /// after it. That cannot go on for long, and then the node's word holds, whatever its epoch.
    fn is_overtaken(&self, header: &Header) -> bool {
        let node = &self.nodes[&header.sender];
        header.config_epoch < node.config_epoch
            && node.is_voter()
            && self.since(node.watch.epoch_raised) <= self.patience()
    }

    fn hear_from_replica(&mut self, header: &Header) {
        let (node, primary) = (&self.nodes[&header.sender], self.known_primary(header));
        if node.is_replica() && node.primary == primary {
            return;
        }
        let given_up = node.slots.clone();
        if !given_up.is_empty() {
            self.disowned |= &given_up;
            // The successor's own claim may still be on its way. Its slots need not wait for that.
            if let Some(heir) = primary.and_then(|id| self.peer(id))
                && (header.config_epoch > heir.config_epoch
                    || (header.config_epoch == heir.config_epoch && heir.is_primary()))
            {
                let slots = &header.slots & &(&given_up | &self.claimed_by(heir));
                self.weigh_claim(heir.id, header.config_epoch, &slots);
            }
            self.assign(&self.nodes[&header.sender].slots.clone(), None);
        }
        self.mark_replica(header.sender, primary);
    }

    /// Takes in a peer's claim to exactly these slots, heard from itself or from another.
    pub(super) fn weigh_claim(&mut self, id: NodeId, epoch: u64, claimed: &SlotSet) {
        self.mark_primary(id);
        let (now, node) = (self.now, self.node_mut(id));
        if node.config_epoch != epoch {
            if node.config_epoch < epoch {
                node.watch.epoch_raised = now;
            }
            node.config_epoch = epoch;
            self.current_epoch = self.current_epoch.max(epoch);
            self.commit();
        }
        let held = &self.nodes[&id].slots;
        if held == claimed && self.disowned.is_empty() {
            return;
        }
        let disowned = &(&self.disowned - held) | &(held - claimed);
        let mut won = claimed - held;
        if disowned != self.disowned {
            // The claim may have been overtaken by a larger one in the same epoch. A pong will tell.
            if !(&disowned - &self.disowned).is_empty() {
                self.ping(id);
            }
            self.disowned = disowned;
            self.note_change();
        }
        if won.is_empty() {
            return;
        }
        for rival in self.nodes().filter(|node| node.config_epoch >= epoch && node.is_voter()) {
            won = &won - &self.claimed_by(rival);
        }
        if !won.is_empty() {
            self.yield_slots(id, &won, claimed);
        }
    }

    fn yield_slots(&mut self, id: NodeId, won: &SlotSet, claimed: &SlotSet) {
        let head = self.head_of(self.myself());
        let (head_id, lost) = (head.id, &head.slots & won);
        self.assign(won, Some(id));
        if lost.is_empty() {
            return;
        }
        let (head, winner) = (&self.nodes[&head_id], &self.nodes[&id]);
        let is_failover = winner.shard_id == head.shard_id || lost == *claimed;
        let heir = self.successor_of(head).filter(|_| winner.shard_id != head.shard_id);
        let heir = heir.or((is_failover || self.config.allow_replica_migration).then_some(id));
        if let Some(heir) = heir.filter(|_| self.claimed_by(head).is_empty()) {
            self.introduce_successor(heir);
            self.follow(heir, "which has taken this shard's slots");
        } else if head_id == self.me {
            self.log(Level::Notice, format!("Node {winner} has taken {} slots", lost.len()));
            **self.outbox.lost.get_or_insert_default() |= &lost;
            self.pause.take_if(|pause| pause.replica == id);
        }
    }

    /// The node of a primary's own shard that has replaced it. A primary that missed a slot's move
    /// learns of that failover with the slot left over. The higher epoch keeps two from following each other.
    fn successor_of(&self, primary: &Node) -> Option<NodeId> {
        let successors = self.peers().filter(|node| {
            node.shard_id == primary.shard_id
                && node.config_epoch > primary.config_epoch
                && !self.claimed_by(node).is_empty()
        });
        successors.max_by_key(|node| node.config_epoch).map(|node| node.id)
    }

    /// Tells this primary's replicas who has replaced it, on both links and before it steps down.
    /// A Redis replica that first hears of that from the demoted primary goes on replicating it.
    fn introduce_successor(&mut self, id: NodeId) {
        let replicas = self.replicas_of(self.me);
        let links = replicas.flat_map(|node| {
            [node.watch.outgoing.filter(|_| node.is_connected), node.watch.incoming]
        });
        let links: Vec<_> = links.flatten().collect();
        self.send(&links, &self.update_about(&self.nodes[&id]));
    }

    fn update_about(&self, owner: &Node) -> Body {
        let slots = Box::new(self.claimed_by(owner));
        Body::Update { owner: owner.id, config_epoch: owner.config_epoch, slots }
    }

    /// Tells a sender whose claim has been superseded who owns those slots now. That also lets a
    /// replica learn its dead primary's last epoch, without which it would get no votes.
    pub(super) fn correct(&mut self, link: LinkId, header: &Header) {
        let update = |owner| self.update_about(owner);
        let others = self.outranking(header).filter(|owner| owner.id != header.sender);
        for update in others.take(MAX_UPDATES).map(update).collect::<Vec<_>>() {
            self.send(&[link], &update);
        }
    }

    /// The nodes that have a newer claim to some of a header's slots.
    pub(super) fn outranking(&self, header: &Header) -> impl Iterator<Item = &Node> {
        let head = self.nodes.get(&header.primary.unwrap_or(header.sender));
        let is_current = head.is_some_and(|head| {
            head.config_epoch == header.config_epoch && head.slots == header.slots
        });
        self.nodes().filter(move |node| {
            !is_current
                && node.config_epoch > header.config_epoch
                && !(&self.claimed_by(node) & &header.slots).is_empty()
        })
    }

    /// Epochs that are taken without a vote can be equal. Then the smaller ID takes a new one.
    fn settle_collision(&mut self, header: &Header) {
        let myself = self.myself();
        if myself.is_primary()
            && myself.config_epoch == header.config_epoch
            && self.me < header.sender
        {
            self.take_new_epoch();
        }
    }

    /// Makes sure that this node's claim outranks all that it knows. False if it did already.
    pub(super) fn outrank_all(&mut self) -> bool {
        let epoch = self.myself().config_epoch;
        let is_needed = epoch == 0
            || epoch < self.current_epoch
            || self.peers().any(|node| node.is_primary() && node.config_epoch == epoch);
        if is_needed {
            self.take_new_epoch();
        }
        is_needed
    }

    /// Keeps these slots from a failed node that may have claimed them, under an epoch that it has told
    /// nobody. A node in a minority does nothing, since it may have been replaced itself.
    pub fn outrank_unheard_claim(&mut self, now: Millis, slots: &SlotSet) {
        self.advance(now);
        if (slots - &self.myself().slots).is_empty() && !self.state.in_minority {
            self.current_epoch = self.current_epoch.saturating_add(1);
            self.take_new_epoch();
        }
    }

    fn take_new_epoch(&mut self) {
        self.current_epoch = self.current_epoch.saturating_add(1);
        self.myself_mut().config_epoch = self.current_epoch;
        self.log(Level::Notice, format!("This node's config epoch is now {}", self.current_epoch));
        self.commit();
        if self.myself().is_voter() {
            self.announce();
        }
    }

    /// A node's slots, but for those that it has stopped claiming.
    pub(super) fn claimed_by(&self, node: &Node) -> SlotSet {
        if self.disowned.is_empty() { node.slots.clone() } else { &node.slots - &self.disowned }
    }

    /// Takes slots from whoever has them, and gives them to a primary, or to nobody.
    pub(super) fn assign(&mut self, slots: &SlotSet, owner: Option<NodeId>) {
        let replicas_are_usual = self.nodes().any(|node| node.primary.is_some());
        for node in self.nodes.values_mut() {
            if Some(node.id) == owner {
                if node.slots.is_empty() && replicas_are_usual {
                    node.flags |= Flags::WANTS_REPLICAS;
                }
                node.slots |= slots;
            } else if !node.slots.is_empty() {
                node.slots = &node.slots - slots;
            }
        }
        self.disowned = &self.disowned - slots;
        if owner == Some(self.me) {
            self.outbox.lost = self.outbox.lost.take().map(|lost| Box::new(&*lost - slots));
        }
        self.commit();
    }
}
