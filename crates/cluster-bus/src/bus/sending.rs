//! Making frames from this node's state.

use bytes::Bytes;

use super::Bus;
use crate::frame::{Address, Beat, Body, Extension, Gossip, Header, Marks};
use crate::{Action, Flags, Level, LinkId, Millis, Node, NodeId};

/// Gossip covers a tenth of the nodes, but at least this many.
const MIN_GOSSIP: usize = 3;
/// Each round pings whichever of so many random nodes has gone longest without answering.
const PING_SAMPLE: usize = 5;

impl Bus {
    /// Passes a publication to all other nodes, or to those of this shard.
    pub fn publish(&mut self, now: Millis, channel: &[u8], message: &[u8], is_sharded: bool) {
        self.advance(now);
        let shard_id = self.myself().shard_id;
        let links = self.links_to(|node| !is_sharded || node.shard_id == shard_id);
        if links.is_empty() {
            return;
        }
        let kind =
            Body::Publish { channel: Bytes::new(), message: Bytes::new(), is_sharded }.kind();
        match self.header().encode_publication(kind, channel, message) {
            Some(frame) => self.queue_frame(&links, kind, &frame),
            None => {
                self.log(Level::Warning, "A publication of over 4 GB stays on this node".into())
            }
        }
    }

    pub(super) fn ping(&mut self, id: NodeId) {
        let (now, node) = (self.now, self.node_mut(id));
        let Some(link) = node.watch.outgoing.filter(|_| node.is_connected) else { return };
        if node.ping_sent == 0 {
            node.ping_sent = now;
        }
        // MEET waits for the first pong, or a Valkey node would admit this one before it is refused.
        let is_meeting = node.is(Flags::MEET) && !node.is(Flags::HANDSHAKE);
        self.send_heartbeat(link, if is_meeting { Beat::Meet } else { Beat::Ping });
    }

    pub(super) fn ping_at_random(&mut self) {
        let idle = self.peers().filter(|node| node.is_connected && node.ping_sent == 0);
        let idle: Vec<_> = idle.map(|node| (node.pong_received, node.id)).collect();
        if let Some((_, id)) = self.rng.choose_multiple(idle, PING_SAMPLE).into_iter().min() {
            self.ping(id);
        }
    }

    /// A pong that nobody asked for spreads news, and needs no answer.
    pub(super) fn pong_all(&mut self, wanted: impl Fn(&Node) -> bool) {
        for link in self.links_to(wanted) {
            self.send_heartbeat(link, Beat::Pong);
        }
    }

    /// Gossip and the secret go only over a link on which a member has spoken. Valkey would dial
    /// the nodes that it heard of, and would take the secret for an address to give its clients.
    pub(super) fn send_heartbeat(&mut self, id: LinkId, beat: Beat) {
        let Some(link) = self.links.open.get(&id) else { return };
        let (receiver, is_confirmed) = (link.node, link.is_confirmed);
        let understands = receiver.is_some_and(|node| self.nodes[&node].is(Flags::EXTENSIONS));
        let extensions = if understands { self.extensions(is_confirmed) } else { Vec::new() };
        let gossip = receiver.filter(|_| is_confirmed).map_or(Vec::new(), |node| self.gossip(node));
        self.send(&[id], &Body::Heartbeat { beat, gossip, extensions });
    }

    pub(super) fn send_all(&mut self, wanted: impl Fn(&Node) -> bool, body: &Body) {
        self.send(&self.links_to(wanted), body);
    }

    pub(super) fn send(&mut self, links: &[LinkId], body: &Body) {
        let mut header = self.header();
        let is_forced = *body == Body::VoteRequest && self.manual_failover.is_some();
        header.marks.set(Marks::FORCED, is_forced);
        let frame = header.encode(body).expect("only a publication can be too long");
        self.queue_frame(links, body.kind(), &frame);
    }

    fn queue_frame(&mut self, links: &[LinkId], kind: u16, frame: &Bytes) {
        for &link in links.iter().filter(|link| self.links.open.contains_key(link)) {
            self.statistics.sent[usize::from(kind)] += 1;
            self.outbox.queue.push(Action::Send { link, frame: frame.clone() });
        }
    }

    fn links_to(&self, wanted: impl Fn(&Node) -> bool) -> Vec<LinkId> {
        let nodes = self.peers().filter(|node| node.is_connected && wanted(node));
        nodes.filter_map(|node| node.watch.outgoing).collect()
    }

    fn header(&self) -> Header {
        let myself = self.myself();
        let (head, paused_at) = (self.head_of(myself), self.paused_offset());
        let mut marks = Marks::EXTENSIONS;
        marks.set(Marks::PAUSED, paused_at.is_some());
        Header {
            sender: self.me,
            primary: myself.primary,
            current_epoch: self.current_epoch,
            config_epoch: head.config_epoch,
            slots: self.claimed_by(head),
            offset: paused_at.unwrap_or(myself.offset),
            address: Address { ip: self.config.announced_ip.clone(), ..self.address_of(myself) },
            flags: myself.flags,
            is_down: !self.state.is_up,
            marks,
        }
    }

    fn address_of(&self, node: &Node) -> Address {
        let ports = [node.port(self.config.uses_tls), node.port(!self.config.uses_tls)];
        Address { ip: node.endpoint.ip.clone(), ports, bus_port: node.bus_port }
    }

    /// Some nodes at random, and all that are suspected, so that a majority soon hears of those.
    fn gossip(&mut self, receiver: NodeId) -> Vec<Gossip> {
        let (mut chosen, mut others) = (Vec::new(), Vec::new());
        for node in self.peers().filter(|node| node.id != receiver) {
            if node.is(Flags::SUSPECTED) {
                chosen.push(node.id);
            } else if node.is_connected || !node.slots.is_empty() || node.has_failed() {
                others.push(node.id);
            }
        }
        chosen.extend(self.rng.choose_multiple(others, MIN_GOSSIP.max(self.nodes.len() / 10)));
        let entry = |node: &Node| Gossip {
            id: node.id,
            ping_sent: (node.ping_sent / 1000) as u32,
            pong_received: (node.pong_received / 1000) as u32,
            address: self.address_of(node),
            flags: node.flags.difference(Flags::MEET),
        };
        chosen.iter().map(|id| entry(&self.nodes[id])).collect()
    }

    fn extensions(&self, is_confirmed: bool) -> Vec<Extension> {
        let Node { endpoint, name, shard_id, .. } = self.myself();
        let mut extensions = Vec::new();
        if !endpoint.hostname.is_empty() {
            extensions.push(Extension::Hostname(endpoint.hostname.clone()));
        }
        if !name.is_empty() {
            extensions.push(Extension::Name(name.clone()));
        }
        for (&id, until) in &self.bans {
            let seconds = until.saturating_sub(self.now) / 1000;
            extensions.extend((seconds > 0).then_some(Extension::Forgotten(id, seconds)));
        }
        extensions.push(Extension::ShardId(*shard_id));
        extensions.extend(is_confirmed.then_some(Extension::Secret(self.secret)));
        extensions
    }
}
