//! How nodes join and leave, and change their addresses.
//!
//! A node is admitted in two ways only: by a handshake, which CLUSTER MEET starts on both sides, or
//! by the gossip of a node that has been admitted.

use std::net::IpAddr;

use super::Bus;
use crate::frame::{Address, Gossip, Header};
use crate::{Flags, Level, LinkId, MAX_NODES, Node, NodeId, Outcome, Refusal};

/// For how many seconds gossip cannot bring back a forgotten node.
pub(super) const BAN_SECONDS: u64 = 60;
/// The most handshakes that may be under way for a stranger to start another.
const MAX_HANDSHAKES: usize = 256;

impl Bus {
    /// Adds a node under a made-up ID, which its first pong will replace.
    pub(super) fn start_handshake(&mut self, address: &Address, flags: Flags) -> Outcome {
        let is_under_way = |node: &&mut Box<Node>| {
            node.is(Flags::HANDSHAKE)
                && (&node.endpoint.ip, node.bus_port) == (&address.ip, address.bus_port)
        };
        if let Some(node) = self.nodes.values_mut().find(is_under_way) {
            node.flags |= flags;
            return Ok(());
        }
        let id = NodeId::random(&mut self.rng);
        self.add_node(id, Flags::HANDSHAKE | flags, address)
    }

    pub(super) fn greet_stranger(&mut self, link: LinkId, header: &Header) {
        let handshakes = self.nodes().filter(|node| node.is(Flags::HANDSHAKE)).count();
        if let Some(ends) = self.links.open.get(&link).and_then(|link| link.accepted)
            && header.sender != self.me
            && handshakes < MAX_HANDSHAKES
        {
            // If the cluster is full, the stranger stays one.
            _ = self.start_handshake(&completed(&header.address, ends.peer), Flags::empty());
        }
    }

    /// Gives a node its real ID. False if that is known already, and the link has been closed.
    pub(super) fn finish_handshake(
        &mut self,
        made_up: NodeId,
        link: LinkId,
        header: &Header,
    ) -> bool {
        let id = header.sender;
        if self.nodes.contains_key(&id) {
            let met = &self.nodes[&made_up];
            let (ip, flags) = (met.endpoint.ip.parse(), met.flags.intersection(Flags::MEET));
            self.remove_node(made_up);
            if self.peer(id).is_some() {
                self.node_mut(id).flags |= flags;
                if let Ok(ip) = ip {
                    self.set_address(id, &header.address, ip);
                }
                self.ping(id);
            }
            return false;
        }
        let mut node = self.nodes.remove(&made_up).expect("the link's node is known");
        (node.id, node.shard_id) = (id, id);
        node.flags.remove(Flags::HANDSHAKE);
        set_ports(&mut node, header.address.ports, self.config.uses_tls);
        self.log(Level::Notice, format!("Met node {node}"));
        self.nodes.insert(id, node);
        self.links.open.entry(link).and_modify(|link| link.node = Some(id));
        self.bans.remove(&id);
        self.commit();
        self.announce();
        true
    }

    pub(super) fn hear_gossip(&mut self, sender: NodeId, entry: &Gossip) {
        let has_address = !entry.flags.intersects(Flags::NO_ADDRESS.union(Flags::HANDSHAKE))
            && !entry.address.ip.is_empty();
        if let Some(node) = self.peer(entry.id).filter(|node| node.id != sender) {
            // A node that others reach and this one does not may have moved.
            let may_have_moved = !node.seems_well() && !node.is_connected && has_address;
            if may_have_moved && !entry.flags.intersects(Flags::SUSPECTED | Flags::FAILED) {
                self.move_node(entry.id, &entry.address);
            }
            self.hear_report(sender, entry);
        } else if has_address
            && !self.nodes.contains_key(&entry.id)
            && !self.bans.contains_key(&entry.id)
            && !self.valkey_nodes.contains(&entry.id)
            && !entry.flags.intersects(Flags::VALKEY)
        {
            let flags = match entry.flags.contains(Flags::REPLICA) {
                true => Flags::REPLICA,
                false => Flags::PRIMARY,
            };
            if self.add_node(entry.id, flags, &entry.address).is_ok() {
                self.commit();
            }
        }
    }

    fn add_node(&mut self, id: NodeId, flags: Flags, address: &Address) -> Outcome {
        if self.nodes.len() >= MAX_NODES {
            return Err(Refusal::new(format!("A cluster may have at most {MAX_NODES} nodes")));
        }
        // Until it names its shard, it is alone in one.
        let mut node = Box::new(Node::new(id, id, flags));
        (node.endpoint.ip, node.bus_port) = (address.ip.clone(), address.bus_port);
        set_ports(&mut node, address.ports, self.config.uses_tls);
        node.watch.added = self.now;
        self.nodes.insert(id, node);
        Ok(())
    }

    /// Any node but this one and its primary.
    pub(super) fn remove_node(&mut self, id: NodeId) {
        let watch = &self.nodes[&id].watch;
        for link in [watch.outgoing, watch.incoming].into_iter().flatten() {
            self.close(link);
        }
        let Some(removed) = self.nodes.remove(&id).filter(|node| !node.is(Flags::HANDSHAKE)) else {
            return;
        };
        self.disowned = &self.disowned - &removed.slots;
        self.open.retain(|_, other| other != id);
        for node in self.nodes.values_mut() {
            node.watch.reports.remove(&id);
            node.primary.take_if(|primary| *primary == id);
        }
        if let Some(primary) = removed.primary {
            self.note_replica_left(primary);
        }
        self.commit();
    }

    pub(super) fn ban(&mut self, id: NodeId, seconds: u64) {
        if self.bans.len() >= MAX_NODES {
            self.bans.pop_first();
        }
        let until = self.after(seconds.min(BAN_SECONDS) * 1000);
        self.bans.insert(id, until);
        self.log(Level::Notice, format!("Forgot node {}", self.nodes[&id]));
        self.remove_node(id);
    }

    pub(super) fn hear_of_ban(&mut self, id: NodeId, seconds: u64) {
        if self.peer(id).is_some() && self.myself().primary != Some(id) {
            self.ban(id, seconds);
        }
    }

    /// Keeps a Valkey node out. True unless it was known to be one.
    ///
    /// A member that has turned into one stays listed if it has slots or replicas, so that it is
    /// seen to fail and is replaced.
    pub(super) fn shun_valkey(&mut self, id: NodeId, dialled: Option<NodeId>) -> bool {
        let Some(dialled) = dialled else { return self.note_valkey(id) };
        let node = &self.nodes[&dialled];
        let is_spare = node.slots.is_empty() && self.replicas_of(dialled).next().is_none();
        if node.is(Flags::HANDSHAKE) || (dialled == id && is_spare) {
            self.remove_node(dialled);
        }
        self.note_valkey(id)
    }

    fn note_valkey(&mut self, id: NodeId) -> bool {
        self.valkey_nodes.len() < MAX_NODES && self.valkey_nodes.insert(id)
    }

    /// Takes a node's word for its address. `seen` is the one that its frame came from.
    pub(super) fn set_address(&mut self, id: NodeId, address: &Address, seen: IpAddr) {
        self.move_node(id, &completed(address, seen));
    }

    fn move_node(&mut self, id: NodeId, address: &Address) {
        let (uses_tls, node) = (self.config.uses_tls, self.node_mut(id));
        let has_moved = (&node.endpoint.ip, node.bus_port) != (&address.ip, address.bus_port)
            || node.is(Flags::NO_ADDRESS);
        if !has_moved && [node.port(uses_tls), node.port(!uses_tls)] == address.ports {
            return;
        }
        (node.endpoint.ip, node.bus_port) = (address.ip.clone(), address.bus_port);
        set_ports(node, address.ports, uses_tls);
        node.flags.remove(Flags::NO_ADDRESS);
        let text =
            format!("Node {id} is now at {}:{}@{}", address.ip, address.ports[0], node.bus_port);
        if let Some(link) = node.watch.outgoing.filter(|_| has_moved) {
            self.close(link);
        }
        self.log(Level::Notice, text);
        self.note_change();
    }

    /// Another node has answered at this one's address.
    pub(super) fn lose_address(&mut self, id: NodeId, answerer: NodeId) {
        self.log(Level::Notice, format!("Node {answerer} answers in place of {}", self.nodes[&id]));
        let node = self.node_mut(id);
        node.flags |= Flags::NO_ADDRESS;
        node.endpoint.ip.clear();
        (node.endpoint.port, node.endpoint.tls_port, node.bus_port) = (0, 0, 0);
        if let Some(link) = node.watch.outgoing {
            self.close(link);
        }
        self.note_change();
    }
}

fn completed(address: &Address, seen: IpAddr) -> Address {
    let ip = if address.ip.is_empty() { seen.to_string() } else { address.ip.clone() };
    Address { ip, ..*address }
}

fn set_ports(node: &mut Node, [first, second]: [u16; 2], uses_tls: bool) {
    (node.endpoint.port, node.endpoint.tls_port) =
        if uses_tls { (second, first) } else { (first, second) };
}
