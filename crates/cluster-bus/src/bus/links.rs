//! Connections. Each pair of nodes has two, since each node opens its own to ping the other on.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::Bus;
use crate::frame::{BadFrame, Reader};
use crate::{Action, Flags, Level, LinkId, Millis, NodeId};

const RECONNECT_INTERVAL: Millis = 100;
/// The wait before connecting again to an address whose frames were refused.
const REFUSED_INTERVAL: Millis = 1000;
/// The least time between two warnings of bad frames.
const WARNING_INTERVAL: Millis = 10_000;
/// The most accepted links on which no member has yet spoken.
const MAX_STRANGERS: usize = 512;
/// How long such a link is safe from being closed to make room for another.
const STRANGER_GRACE: Millis = 1000;
/// How many frames such a link may carry, which bounds the pongs that can pile up on it unread.
const MAX_STRANGER_FRAMES: u64 = 100;

#[derive(Default)]
pub(super) struct Links {
    pub(super) open: BTreeMap<LinkId, Link>,
    /// Whether any member has opened a link to this process.
    pub(super) has_been_dialled: bool,
    last_id: u64,
    next_warning: Millis,
}

pub(super) struct Link {
    /// Who was dialled, or which member has spoken on an accepted link.
    pub(super) node: Option<NodeId>,
    /// The two ends, if the link was accepted.
    pub(super) accepted: Option<Ends>,
    pub(super) created: Millis,
    last_frame: Millis,
    frame_count: u64,
    /// Whether `node` has spoken on it, which shows that the other end is that node, and not Valkey.
    pub(super) is_confirmed: bool,
    reader: Reader,
}

#[derive(Clone, Copy)]
pub(super) struct Ends {
    pub(super) peer: IpAddr,
    pub(super) local: IpAddr,
}

impl Bus {
    /// A connection has come in. `None` if there are too many, and it must be closed.
    pub fn accepted(&mut self, now: Millis, peer: IpAddr, local: IpAddr) -> Option<LinkId> {
        self.advance(now);
        let strangers = || self.links.open.iter().filter(|(_, link)| link.node.is_none());
        if strangers().count() >= MAX_STRANGERS {
            let (&oldest, _) =
                strangers().next().filter(|(_, link)| self.since(link.created) > STRANGER_GRACE)?;
            self.close(oldest);
        }
        let ends = Ends { peer: peer.to_canonical(), local: local.to_canonical() };
        Some(self.add_link(None, Some(ends)))
    }

    /// An [`Action::Connect`] has succeeded.
    pub fn connected(&mut self, now: Millis, link: LinkId) {
        self.advance(now);
        if let Some(&Link { node: Some(id), accepted: None, .. }) = self.links.open.get(&link) {
            self.node_mut(id).is_connected = true;
            self.ping(id);
        }
    }

    /// Bytes have come, which need not be whole frames.
    pub fn received(&mut self, now: Millis, id: LinkId, mut bytes: &[u8]) {
        self.advance(now);
        while !bytes.is_empty()
            && let Some(link) = self.links.open.get_mut(&id)
        {
            // A long publication may hold up a node's pongs, but shows as well that it is alive.
            if let Some(node) = link.node.filter(|_| link.is_confirmed) {
                self.nodes.entry(node).and_modify(|node| node.watch.heard = self.now);
            }
            let is_member = |sender| self.nodes.contains_key(&sender);
            match link.reader.read(&mut bytes, self.config.max_bulk_len, is_member) {
                Ok(Some(_)) if link.node.is_none() && link.frame_count >= MAX_STRANGER_FRAMES => {
                    self.close(id);
                }
                Ok(Some(frame)) => {
                    (link.last_frame, link.frame_count) = (self.now, link.frame_count + 1);
                    self.handle(id, frame);
                }
                Ok(None) => {}
                Err(fault) => self.refuse(id, fault),
            }
        }
        self.run_election();
    }

    /// A link has ended, or could not be opened.
    pub fn closed(&mut self, now: Millis, link: LinkId) {
        self.advance(now);
        self.remove_link(link);
    }

    /// The driver has closed a link for having too much unsent.
    pub fn overflowed(&mut self, now: Millis, link: LinkId) {
        self.advance(now);
        if let Some(other_end) = self.links.open.get(&link).map(|link| self.name_other_end(link)) {
            self.statistics.overflowed_links += 1;
            let text = format!("Closed the bus link of {other_end} for cluster-link-sendbuf-limit");
            self.log(Level::Warning, text);
            self.remove_link(link);
        }
    }

    /// Opens the links that are missing, pings on those that are quiet, and closes those that are dead.
    pub(super) fn tend_links(&mut self) {
        let idle = self.links.open.iter().filter(|(_, link)| {
            link.node.is_none() && self.since(link.last_frame) / 2 > self.patience()
        });
        for link in idle.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.close(link);
        }
        for id in self.nodes.keys().copied().filter(|&id| id != self.me).collect::<Vec<_>>() {
            self.tend_link_to(id);
        }
    }

    fn tend_link_to(&mut self, id: NodeId) {
        let (node, half_timeout) = (&self.nodes[&id], self.config.node_timeout / 2);
        if node.is(Flags::HANDSHAKE) && self.since(node.watch.added) > self.patience() {
            return self.remove_node(id);
        }
        let Some(link) = node.watch.outgoing else { return self.connect(id) };
        if node.ping_sent == 0 {
            if self.since(node.pong_received) > half_timeout {
                self.ping(id);
            }
            return;
        }
        // The fault may be the connection's, so a new one is tried before the node is suspected.
        let Link { created, last_frame, .. } = self.links.open[&link];
        if self.since(created) > self.patience()
            && self.since(node.ping_sent.max(last_frame)) > half_timeout
            && (self.since(node.watch.heard) > half_timeout
                || self.since(node.ping_sent.max(created)) / 4 > self.patience())
        {
            self.close(link);
        }
    }

    fn connect(&mut self, id: NodeId) {
        let (now, node) = (self.now, self.node_mut(id));
        // A node that cannot even be dialled must come to be suspected too.
        if node.ping_sent == 0 && !node.is(Flags::HANDSHAKE) {
            node.ping_sent = now;
        }
        if node.is(Flags::NO_ADDRESS)
            || node.endpoint.ip.is_empty()
            || now < node.watch.next_connect
        {
            return;
        }
        node.watch.next_connect = now + RECONNECT_INTERVAL;
        let (host, port) = (node.endpoint.ip.clone(), node.bus_port);
        let link = self.add_link(Some(id), None);
        self.node_mut(id).watch.outgoing = Some(link);
        self.outbox.queue.push(Action::Connect { link, host, port });
    }

    /// Notes that a member has spoken on a link. An accepted one replaces that member's last.
    pub(super) fn confirm_link(&mut self, id: LinkId, sender: NodeId) {
        let Some(link) = self.links.open.get_mut(&id).filter(|link| !link.is_confirmed) else {
            return;
        };
        (link.node, link.is_confirmed) = (Some(sender), true);
        let (is_accepted, now, node) = (link.accepted.is_some(), self.now, self.node_mut(sender));
        node.watch.heard = now;
        if is_accepted && let Some(older) = node.watch.incoming.replace(id) {
            self.close(older);
        }
        self.review();
    }

    pub(super) fn close(&mut self, link: LinkId) {
        if self.remove_link(link) {
            self.outbox.queue.push(Action::Close { link });
        }
    }

    fn refuse(&mut self, id: LinkId, fault: BadFrame) {
        self.statistics.refused_links += 1;
        let link = &self.links.open[&id];
        let text = format!("Refused the bus link of {}: {fault}", self.name_other_end(link));
        let dialled = link.node.filter(|_| link.accepted.is_none());
        self.close(id);
        if let Some(node) = dialled {
            self.node_mut(node).watch.next_connect = self.after(REFUSED_INTERVAL);
        }
        let is_news = matches!(fault, BadFrame::Valkey(node) if self.shun_valkey(node, dialled));
        if is_news || self.now >= self.links.next_warning {
            self.links.next_warning = self.after(WARNING_INTERVAL);
            self.log(Level::Warning, text);
        }
    }

    fn name_other_end(&self, link: &Link) -> String {
        match (link.accepted, link.node.map(|id| &self.nodes[&id])) {
            (Some(ends), _) => ends.peer.to_string(),
            (_, Some(node)) => format!("{}@{}", node.endpoint.ip, node.bus_port),
            (None, None) => unreachable!("a link is either accepted or dialled"),
        }
    }

    fn add_link(&mut self, node: Option<NodeId>, accepted: Option<Ends>) -> LinkId {
        self.links.last_id += 1;
        let (id, created, reader) = (LinkId(self.links.last_id), self.now, Reader::default());
        let link = Link {
            node,
            accepted,
            created,
            last_frame: created,
            frame_count: 0,
            is_confirmed: false,
            reader,
        };
        self.links.open.insert(id, link);
        id
    }

    fn remove_link(&mut self, id: LinkId) -> bool {
        let Some(link) = self.links.open.remove(&id) else { return false };
        if let Some(node) = link.node.and_then(|node| self.nodes.get_mut(&node)) {
            node.watch.incoming.take_if(|incoming| *incoming == id);
            if node.watch.outgoing.take_if(|outgoing| *outgoing == id).is_some() {
                node.is_connected = false;
            }
        }
        true
    }
}
