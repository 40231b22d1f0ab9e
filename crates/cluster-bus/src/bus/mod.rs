//! The state machine. Each file here adds the methods for one part of the protocol.

mod claims;
mod describing;
mod election;
mod failures;
mod handover;
mod heartbeats;
mod links;
mod membership;
mod operations;
mod outbox;
mod roles;
mod sending;
mod state;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use slotwise_slots::SlotSet;

use crate::nodes_file::OpenSlots;
use crate::{Config, Flags, Level, Millis, Node, NodeId, NodesFile, Secret, Statistics};
use election::Election;
use handover::{ManualFailover, Pause};
use links::Links;
use outbox::Outbox;
use roles::Progress;
use state::State;

/// How often the chores that are in no hurry are done.
const ROUND_INTERVAL: Millis = 1000;

/// One node's part in the cluster. After changing it, carry out [`Bus::take_actions`].
pub struct Bus {
    now: Millis,
    next_round: Millis,
    config: Config,
    rng: fastrand::Rng,
    secret: Secret,

    me: NodeId,
    /// This node is among them. A slot has at most one owner, which is a primary.
    nodes: BTreeMap<NodeId, Box<Node>>,
    /// The highest epoch that this node has heard of.
    current_epoch: u64,
    last_vote_epoch: u64,
    /// Slots that their owners in `nodes` have stopped claiming. Clients are still sent there,
    /// since the owner knows where the slot went, but any claim wins them.
    disowned: SlotSet,
    open: OpenSlots,
    /// What the driver has asked to have saved of a handover of this shard's slots.
    handover: Option<String>,
    /// Forgotten nodes, each with the time until which gossip may not bring it back.
    bans: BTreeMap<NodeId, Millis>,
    valkey_nodes: BTreeSet<NodeId>,

    links: Links,
    state: State,
    progress: Progress,
    election: Option<Election>,
    /// When one of this primary's own replicas last asked for votes.
    challenged: Option<Millis>,
    manual_failover: Option<ManualFailover>,
    pause: Option<Pause>,
    statistics: Statistics,
    outbox: Outbox,
}

impl Bus {
    /// Without a file, this is a new node with no slots. The seed makes IDs, which peers see, so
    /// the secret must come from elsewhere.
    pub fn new(
        now: Millis,
        config: Config,
        file: Option<NodesFile>,
        seed: u64,
        secret: Secret,
    ) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let file = file.unwrap_or_else(|| {
            let (id, shard_id) = (NodeId::random(&mut rng), NodeId::random(&mut rng));
            let nodes = vec![Node::new(id, shard_id, Flags::MYSELF | Flags::PRIMARY)];
            NodesFile {
                nodes,
                current_epoch: 0,
                last_vote_epoch: 0,
                open: OpenSlots::default(),
                handover: None,
            }
        });
        let epochs = file.nodes.iter().map(|node| node.config_epoch);
        let mut bus = Self {
            now,
            next_round: now,
            config,
            rng,
            secret,
            me: file.myself().id,
            current_epoch: epochs.fold(file.current_epoch, u64::max),
            last_vote_epoch: file.last_vote_epoch,
            nodes: file.nodes.into_iter().map(|node| (node.id, restored(node, now))).collect(),
            disowned: SlotSet::EMPTY,
            open: file.open,
            handover: file.handover,
            bans: BTreeMap::new(),
            valkey_nodes: BTreeSet::new(),
            links: Links::default(),
            state: State::new(now),
            progress: Progress::default(),
            election: None,
            challenged: None,
            manual_failover: None,
            pause: None,
            statistics: Statistics::default(),
            outbox: Outbox::default(),
        };
        for primary in bus.nodes().filter_map(|node| node.primary).collect::<Vec<_>>() {
            bus.node_mut(primary).flags |= Flags::WANTS_REPLICAS;
        }
        bus.describe_myself();
        bus.commit();
        bus.log(Level::Notice, format!("This is cluster node {}", bus.me));
        bus
    }

    /// Lets time pass. Call it at least every 100 ms.
    pub fn tick(&mut self, now: Millis) {
        self.advance(now);
        self.tend_links();
        self.detect_failures();
        self.tend_handover();
        self.run_election();
        if self.now >= self.next_round {
            self.next_round = self.after(ROUND_INTERVAL);
            self.bans.retain(|_, until| *until > now);
            self.ping_at_random();
            self.consider_migrating();
        }
    }

    pub fn configure(&mut self, now: Millis, config: Config) {
        self.advance(now);
        if config == self.config {
            return;
        }
        if config.announced_ip != self.config.announced_ip {
            self.myself_mut().endpoint.ip.clear();
        }
        self.config = config;
        self.describe_myself();
        self.note_change();
        self.announce();
    }

    fn describe_myself(&mut self) {
        let (config, myself) = (self.config.clone(), self.myself_mut());
        if !config.announced_ip.is_empty() {
            myself.endpoint.ip = config.announced_ip;
        }
        (myself.endpoint.port, myself.endpoint.tls_port) = (config.port, config.tls_port);
        (myself.endpoint.hostname, myself.name) = (config.hostname, config.name);
        myself.bus_port = config.bus_port;
        myself.flags.set(Flags::NO_FAILOVER, config.replica_no_failover);
        myself.flags.remove(Flags::FAILED | Flags::NO_ADDRESS);
        myself.is_connected = true;
    }

    fn advance(&mut self, now: Millis) {
        self.now = self.now.max(now);
    }

    fn since(&self, time: Millis) -> Millis {
        self.now.saturating_sub(time)
    }

    fn after(&self, span: Millis) -> Millis {
        self.now.saturating_add(span)
    }

    /// So many node timeouts.
    fn timeouts(&self, count: u64) -> Millis {
        self.config.node_timeout.saturating_mul(count)
    }

    /// The node timeout, but long enough for an exchange however low that is set.
    fn patience(&self) -> Millis {
        self.config.node_timeout.max(1000)
    }

    /// A node that has finished its handshake, and is not this one.
    fn peer(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id).map(Box::as_ref).filter(|node| is_peer(node))
    }

    fn peers(&self) -> impl Iterator<Item = &Node> {
        self.nodes().filter(|node| is_peer(node))
    }

    fn node_mut(&mut self, id: NodeId) -> &mut Node {
        self.nodes.get_mut(&id).expect("the node is known")
    }

    fn myself_mut(&mut self) -> &mut Node {
        self.node_mut(self.me)
    }

    fn my_primary(&self) -> Option<&Node> {
        self.myself().primary.map(|id| &*self.nodes[&id])
    }

    /// A replica's primary if that is known, or else the node itself.
    fn head_of<'a>(&'a self, node: &'a Node) -> &'a Node {
        node.primary.map_or(node, |id| &self.nodes[&id])
    }

    fn replicas_of(&self, primary: NodeId) -> impl Iterator<Item = &Node> {
        self.nodes().filter(move |node| node.primary == Some(primary))
    }

    /// A majority of the primaries that have slots.
    fn quorum(&self) -> usize {
        self.nodes().filter(|node| node.is_voter()).count() / 2 + 1
    }
}

fn is_peer(node: &Node) -> bool {
    !node.is(Flags::MYSELF.union(Flags::HANDSHAKE))
}

/// A saved node, without what held only while the last process ran.
fn restored(mut node: Node, now: Millis) -> Box<Node> {
    node.flags.remove(Flags::SUSPECTED);
    (node.ping_sent, node.is_connected) = (0, false);
    node.pong_received = node.pong_received.min(now);
    if !node.is_primary() {
        // A replica's line has its primary's epoch.
        (node.config_epoch, node.slots) = (0, SlotSet::EMPTY);
    }
    Box::new(node)
}
