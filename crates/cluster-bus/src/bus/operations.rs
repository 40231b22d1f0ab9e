//! The subcommands of CLUSTER that change a node. The error texts are Redis's.

use std::net::IpAddr;

use slotwise_slots::SlotSet;

use super::Bus;
use super::membership::BAN_SECONDS;
use crate::frame::Address;
use crate::nodes_file::variable;
use crate::{BUS_PORT_OFFSET, Flags, Level, Millis, Node, NodeId, Outcome, Refusal, SetSlot};

impl Bus {
    pub fn meet(&mut self, now: Millis, ip: &[u8], port: i64, bus_port: Option<i64>) -> Outcome {
        self.advance(now);
        let ip = String::from_utf8_lossy(ip);
        let bus_port = bus_port.unwrap_or(port.saturating_add(BUS_PORT_OFFSET.into()));
        let (Ok(parsed), Ok(port @ 1..), Ok(bus_port @ 1..)) =
            (ip.parse::<IpAddr>(), u16::try_from(port), u16::try_from(bus_port))
        else {
            return refuse(format!("Invalid node address specified: {ip}:{port}"));
        };
        let address = Address { ip: parsed.to_string(), ports: [port, 0], bus_port };
        self.start_handshake(&address, Flags::MEET)
    }

    pub fn forget(&mut self, now: Millis, name: &[u8]) -> Outcome {
        self.advance(now);
        let is_banned = NodeId::parse(name).is_some_and(|id| self.bans.contains_key(&id));
        match self.named(name).map(|node| node.id) {
            // Gossip may have done it already.
            Err(_) if is_banned => Ok(()),
            Err(refusal) => Err(refusal),
            Ok(id) if id == self.me => refuse("I tried hard but I can't forget myself..."),
            Ok(id) if self.myself().primary == Some(id) => refuse("Can't forget my master!"),
            Ok(id) => {
                self.ban(id, BAN_SECONDS);
                Ok(())
            }
        }
    }

    /// A replica's keys are dropped, through [`crate::Action::LostSlots`].
    pub fn reset(&mut self, now: Millis, hard: bool, has_keys: bool) -> Outcome {
        self.advance(now);
        let was_replica = self.myself().is_replica();
        if has_keys && !was_replica {
            return refuse("CLUSTER RESET can't be called with master nodes containing keys");
        }
        self.mark_primary(self.me);
        self.assign(&SlotSet::ALL, None);
        for id in self.nodes.keys().copied().filter(|&id| id != self.me).collect::<Vec<_>>() {
            self.remove_node(id);
        }
        self.bans.clear();
        self.start_role();
        if was_replica {
            self.outbox.lost = Some(Box::new(SlotSet::ALL));
        }
        if hard || was_replica {
            self.myself_mut().shard_id = NodeId::random(&mut self.rng);
        }
        if hard {
            let mut myself = self.nodes.remove(&self.me).expect("this node is known");
            self.me = NodeId::random(&mut self.rng);
            (myself.id, myself.config_epoch) = (self.me, 0);
            (self.current_epoch, self.last_vote_epoch) = (0, 0);
            self.nodes.insert(self.me, myself);
        }
        self.log(Level::Notice, format!("Left the cluster, and is node {}", self.me));
        Ok(())
    }

    pub fn add_slots(&mut self, now: Millis, slots: &SlotSet) -> Outcome {
        self.advance(now);
        if let Some(slot) = (slots & &self.assigned()).iter().next() {
            return refuse(format!("Slot {slot} is already busy"));
        }
        // Redis lets a replica take slots, whose writes it then refuses or loses.
        if self.myself().is_replica() {
            return refuse("Please use ADDSLOTS only with masters.");
        }
        self.take_slots(slots);
        Ok(())
    }

    pub fn delete_slots(&mut self, now: Millis, slots: &SlotSet) -> Outcome {
        self.advance(now);
        if let Some(slot) = (slots - &self.assigned()).iter().next() {
            return refuse(format!("Slot {slot} is already unassigned"));
        }
        self.open.importing.retain(|&slot, _| !slots.contains(slot));
        self.assign(slots, None);
        Ok(())
    }

    pub fn flush_slots(&mut self, now: Millis, has_keys: bool) -> Outcome {
        self.advance(now);
        if has_keys {
            return refuse("DB must be empty to perform CLUSTER FLUSHSLOTS.");
        }
        self.assign(&self.myself().slots.clone(), None);
        Ok(())
    }

    /// The first check of CLUSTER SETSLOT, which comes before those of its arguments.
    pub fn require_primary_for_setslot(&self) -> Outcome {
        match self.myself().is_primary() {
            true => Ok(()),
            false => refuse("Please use SETSLOT only with masters."),
        }
    }

    pub fn set_slot(&mut self, now: Millis, slot: usize, change: SetSlot) -> Outcome {
        self.advance(now);
        self.require_primary_for_setslot()?;
        let is_mine = self.myself().slots.contains(slot);
        let other_end = |name| {
            let unknown = || format!("I don't know about node {}", String::from_utf8_lossy(name));
            require_primary(self.node(name).ok_or_else(|| Refusal::new(unknown()))?)
        };
        match change {
            SetSlot::Migrating(_) if !is_mine => {
                return refuse(format!("I'm not the owner of hash slot {slot}"));
            }
            SetSlot::Importing(_) if is_mine => {
                return refuse(format!("I'm already the owner of hash slot {slot}"));
            }
            SetSlot::Migrating(name) => _ = self.open.migrating.insert(slot, other_end(name)?),
            SetSlot::Importing(name) => {
                self.open.importing.insert(slot, other_end(name)?);
                // Without the mark, the keys that arrive would be dropped at the next start.
                self.commit();
            }
            SetSlot::Stable => self.open.retain(|open, _| open != slot),
            SetSlot::Node { name, has_keys } => {
                self.give_slot(slot, require_primary(self.named(name)?)?, has_keys)?;
            }
        }
        self.note_change();
        Ok(())
    }

    fn give_slot(&mut self, slot: usize, owner: NodeId, has_keys: bool) -> Outcome {
        let is_leaving = self.myself().slots.contains(slot) && owner != self.me;
        if is_leaving && has_keys {
            return refuse(format!(
                "Can't assign hashslot {slot} to a different node while I still hold keys for this hash slot."
            ));
        }
        if !has_keys {
            self.open.migrating.remove(&slot);
        }
        if !self.nodes[&owner].slots.contains(slot) {
            self.assign(&SlotSet::from_iter([slot]), Some(owner));
        }
        if owner == self.me && self.open.importing.remove(&slot).is_some() {
            self.outrank_all();
            self.announce();
        }
        if is_leaving && self.myself().slots.is_empty() && self.config.allow_replica_migration {
            self.follow(owner, "which has been given this node's last slot");
        }
        Ok(())
    }

    pub fn replicate(&mut self, now: Millis, name: &[u8], has_keys: bool) -> Outcome {
        self.advance(now);
        let (node, myself) = (self.named(name)?, self.myself());
        if node.is_myself() {
            return refuse("Can't replicate myself");
        }
        if !node.is_primary() {
            return refuse("I can only replicate a master, not a replica.");
        }
        if myself.is_primary() && (has_keys || !myself.slots.is_empty()) {
            return refuse("To set a master the node must be empty and without assigned slots.");
        }
        if myself.primary != Some(node.id) {
            self.follow(node.id, "as CLUSTER REPLICATE asks");
        }
        Ok(())
    }

    /// Whether a new epoch was needed, and this node's config epoch.
    pub fn bump_epoch(&mut self, now: Millis) -> (bool, u64) {
        self.advance(now);
        (self.outrank_all(), self.myself().config_epoch)
    }

    pub fn set_config_epoch(&mut self, now: Millis, epoch: i64) -> Outcome {
        self.advance(now);
        let Ok(epoch) = u64::try_from(epoch) else {
            return refuse(format!("Invalid config epoch specified: {epoch}"));
        };
        if self.nodes.len() > 1 {
            return refuse(
                "The user can assign a config epoch only when the node does not know any other node.",
            );
        }
        if self.myself().config_epoch != 0 {
            return refuse("Node config epoch is already non-zero");
        }
        self.myself_mut().config_epoch = epoch;
        self.current_epoch = self.current_epoch.max(epoch);
        self.commit();
        Ok(())
    }

    /// Takes slots from their owner at the end of an atomic migration.
    pub fn claim_imported(&mut self, now: Millis, slots: &SlotSet) -> Outcome {
        self.advance(now);
        if !self.myself().is_primary() {
            return refuse("Only a master can import slots");
        }
        self.open.retain(|slot, _| !slots.contains(slot));
        self.take_slots(slots);
        self.outrank_all();
        Ok(())
    }

    /// Keeps the plan of an atomic migration in nodes.conf. One that is not all letters, digits and
    /// `:,-` counts as none.
    pub fn set_handover(&mut self, plan: Option<&str>) {
        let plan = plan.and_then(variable);
        if plan != self.handover {
            self.handover = plan;
            self.note_change();
        }
    }

    /// Squares a primary's slots with the data that it has loaded. It claims those that it has keys
    /// in and that nobody owns. The result is those that are other nodes', whose keys must go.
    pub fn claim_stored(&mut self, now: Millis, with_keys: &SlotSet) -> SlotSet {
        self.advance(now);
        if !self.myself().is_primary() {
            return SlotSet::EMPTY;
        }
        let importing = self.open.importing.keys().copied().collect();
        let strays = &(with_keys - &self.myself().slots) - &importing;
        let unowned = &strays - &self.assigned();
        if !unowned.is_empty() {
            let text = format!("Claiming {} slots that have keys here and no owner", unowned.len());
            self.log(Level::Notice, text);
            self.take_slots(&unowned);
        }
        &strays - &unowned
    }

    fn take_slots(&mut self, slots: &SlotSet) {
        self.open.importing.retain(|&slot, _| !slots.contains(slot));
        self.assign(slots, Some(self.me));
        self.announce();
    }

    fn assigned(&self) -> SlotSet {
        self.nodes().fold(SlotSet::EMPTY, |slots, node| &slots | &node.slots)
    }

    pub(super) fn named(&self, name: &[u8]) -> Outcome<&Node> {
        let unknown = || Refusal::new(format!("Unknown node {}", String::from_utf8_lossy(name)));
        self.node(name).ok_or_else(unknown)
    }
}

fn require_primary(node: &Node) -> Outcome<NodeId> {
    if node.is_primary() { Ok(node.id) } else { refuse("Target node is not a master") }
}

fn refuse<T>(reason: impl std::fmt::Display) -> Outcome<T> {
    Err(Refusal::new(reason))
}
