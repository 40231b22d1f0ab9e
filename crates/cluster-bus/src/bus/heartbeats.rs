//! What is done with a frame that has arrived, and above all with a ping or a pong.

use super::Bus;
use super::links::Link;
use crate::frame::{Beat, Body, Extension, Frame, Gossip, Header, Marks};
use crate::{Action, Flags, Level, LinkId, NodeId};

impl Bus {
    pub(super) fn handle(&mut self, link: LinkId, Frame { header, body }: Frame) {
        if let Some(count) = self.statistics.received.get_mut(usize::from(body.kind())) {
            *count += 1;
        }
        let sender = header.sender;
        self.valkey_nodes.remove(&sender);
        if !self.identify(link, &header) {
            return;
        }
        let is_member = self.peer(sender).is_some();
        let Link { accepted, is_confirmed, .. } = self.links.open[&link];
        if is_member {
            self.hear_header(link, &header);
        }
        match body {
            Body::Heartbeat { beat, gossip, extensions } => {
                self.learn_own_ip(link, beat, is_member);
                if is_member {
                    self.hear_heartbeat(link, &header, beat, &gossip, extensions);
                } else if beat == Beat::Meet {
                    self.greet_stranger(link, &header);
                }
                // The pong comes last, so that a node that was cut off hears what it has lost
                // before it hears that it is back.
                if beat != Beat::Pong {
                    self.send_heartbeat(link, Beat::Pong);
                }
                // The first ping on a link leaves out what only a member may hear.
                if is_member && accepted.is_none() && !is_confirmed {
                    self.ping(sender);
                }
            }
            _ if !is_member => {}
            Body::Fail(failed) => self.hear_of_failure(sender, failed),
            Body::Publish { channel, message, is_sharded } => {
                self.outbox.queue.push(Action::Deliver { channel, message, is_sharded });
            }
            Body::VoteRequest => self.consider_vote(link, &header),
            Body::Vote => self.count_vote(&header),
            Body::Update { owner, config_epoch, slots } => {
                if self.peer(owner).is_some_and(|node| node.config_epoch < config_epoch) {
                    self.weigh_claim(owner, config_epoch, &slots);
                }
            }
            Body::PauseRequest => self.pause_for(&header),
            Body::Skipped(_) => {}
        }
    }

    /// Checks that a frame is from the node that its link belongs to. If not, the link is closed.
    fn identify(&mut self, id: LinkId, header: &Header) -> bool {
        let link = &self.links.open[&id];
        let Some(expected) = link.node.filter(|&node| node != header.sender) else { return true };
        if link.accepted.is_some() {
            self.close(id);
        } else if self.nodes[&expected].is(Flags::HANDSHAKE) {
            return self.finish_handshake(expected, id, header);
        } else {
            self.lose_address(expected, header.sender);
        }
        false
    }

    /// What any frame says of its sender.
    fn hear_header(&mut self, link: LinkId, header: &Header) {
        self.confirm_link(link, header.sender);
        let node = self.node_mut(header.sender);
        node.offset = header.offset;
        if node.watch.incoming == Some(link) {
            // It would not have dialled unless it had admitted this node.
            node.flags.remove(Flags::MEET);
        }
        if header.marks.contains(Marks::EXTENSIONS) {
            node.flags |= Flags::EXTENSIONS;
        }
        if header.current_epoch > self.current_epoch {
            self.current_epoch = header.current_epoch;
            self.commit();
        }
        if header.marks.contains(Marks::PAUSED) {
            self.hear_of_pause(header);
        }
    }

    fn hear_heartbeat(
        &mut self,
        link: LinkId,
        header: &Header,
        beat: Beat,
        gossip: &[Gossip],
        extensions: Vec<Extension>,
    ) {
        let sender = header.sender;
        match self.links.open.get(&link).and_then(|link| link.accepted) {
            Some(ends) => self.set_address(sender, &header.address, ends.peer),
            None if beat == Beat::Pong => self.hear_pong(sender),
            None => {}
        }
        let (node, refrains) = (self.node_mut(sender), header.flags.contains(Flags::NO_FAILOVER));
        if node.is(Flags::NO_FAILOVER) != refrains {
            node.flags.toggle(Flags::NO_FAILOVER);
            self.note_change();
        }
        self.hear_extensions(header, extensions);
        self.hear_role(link, header);
        for entry in gossip {
            self.hear_gossip(sender, entry);
        }
    }

    /// A node learns its own address from the links that others open to it: at each MEET, and
    /// from the first member to ping it, since it may have moved while it was down.
    fn learn_own_ip(&mut self, link: LinkId, beat: Beat, is_member: bool) {
        let Some(ends) = self.links.open.get(&link).and_then(|link| link.accepted) else { return };
        let is_first = is_member && !std::mem::replace(&mut self.links.has_been_dialled, true);
        let known = &self.myself().endpoint.ip;
        if (beat == Beat::Meet || is_first || known.is_empty())
            && self.config.announced_ip.is_empty()
            && let ip = ends.local.to_string()
            && ip != *known
        {
            self.log(Level::Notice, format!("Other nodes reach this one at {ip}"));
            self.myself_mut().endpoint.ip = ip;
            self.note_change();
        }
    }

    fn hear_extensions(&mut self, header: &Header, extensions: Vec<Extension>) {
        // A node sends none until it has heard from this one, which says nothing of its names.
        if extensions.is_empty() {
            return;
        }
        let sender = header.sender;
        let (mut hostname, mut name) = (String::new(), String::new());
        let mut shard_id = self.nodes[&sender].shard_id;
        for extension in extensions {
            match extension {
                Extension::Hostname(text) => hostname = text,
                Extension::Name(text) => name = text,
                Extension::Forgotten(id, seconds) if id != sender => self.hear_of_ban(id, seconds),
                // A replica's shard is whichever its primary is in.
                Extension::ShardId(id) if self.known_primary(header).is_none() => shard_id = id,
                Extension::Secret(secret) => self.secret = self.secret.min(secret),
                Extension::Forgotten(..) | Extension::ShardId(_) => {}
            }
        }
        let node = self.node_mut(sender);
        if (&node.endpoint.hostname, &node.name, node.shard_id) != (&hostname, &name, shard_id) {
            (node.endpoint.hostname, node.name, node.shard_id) = (hostname, name, shard_id);
            self.note_change();
        }
    }

    /// The primary that a header names, if it is a node that this one knows.
    pub(super) fn known_primary(&self, header: &Header) -> Option<NodeId> {
        let is_known = |&id: &NodeId| id == self.me || self.peer(id).is_some();
        header.primary.filter(|id| *id != header.sender && is_known(id))
    }
}
