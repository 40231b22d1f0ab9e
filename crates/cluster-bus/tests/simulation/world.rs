//! The hosts, their network and the clock.

use std::collections::BTreeSet;

use slotwise_cluster_bus::{Action, Bus, Config, Millis, Node, NodeId, Replication};
use slotwise_slots::{SLOTS, SlotSet};

use crate::host::{Host, Process};
use crate::network::{Network, Packet};
use crate::referee::Referee;

pub(crate) const TIMEOUT: Millis = 2000;
const STEP: Millis = 50;
const START: Millis = 1_800_000_000_000;

pub(crate) struct World {
    pub(crate) now: Millis,
    pub(crate) rng: fastrand::Rng,
    pub(crate) hosts: Vec<Host>,
    pub(crate) network: Network,
    pub(crate) referee: Referee,
}

impl World {
    /// Nodes that do not yet know each other.
    pub(crate) fn new(seed: u64, size: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let config = Config { node_timeout: TIMEOUT, ..Config::default() };
        let hosts = (0..size).map(|number| Host::new(number, config.clone())).collect();
        let network = Network::new(rng.fork());
        let mut world = Self { now: START, rng, hosts, network, referee: Referee::default() };
        (0..size).for_each(|host| world.start(host));
        world
    }

    /// Hosts 0 to 2 are primaries, with a third of the slots each. Host `n` replicates `n % 3`.
    pub(crate) fn cluster(seed: u64, size: usize) -> Self {
        let mut world = Self::new(seed, size);
        for host in 0..3 {
            let slots = (host * SLOTS / 3..(host + 1) * SLOTS / 3).collect();
            world.command(host, |bus, now| bus.add_slots(now, &slots)).unwrap();
        }
        (1..size).for_each(|host| world.meet(host, 0));
        world.await_agreement();
        (3..size).for_each(|host| world.replicate(host, host % 3));
        world.await_agreement();
        world
    }

    pub(crate) fn meet(&mut self, host: usize, other: usize) {
        let ip = self.hosts[other].ip.to_string();
        self.command(host, |bus, now| bus.meet(now, ip.as_bytes(), 6379, None)).unwrap();
    }

    pub(crate) fn replicate(&mut self, host: usize, primary: usize) {
        let id = self.id(primary);
        self.command(host, |bus, now| bus.replicate(now, id.as_bytes(), false)).unwrap();
    }

    pub(crate) fn start(&mut self, host: usize) {
        self.hosts[host].start(self.now, &mut self.rng);
        self.carry_out(host);
    }

    pub(crate) fn kill(&mut self, host: usize) {
        self.hosts[host].process = None;
        self.network.drop_host(self.now, host, true);
    }

    pub(crate) fn cut_power(&mut self, number: usize) {
        let host = &mut self.hosts[number];
        (host.process, host.written, host.is_doomed) = (None, host.synced.clone(), false);
        self.network.drop_host(self.now, number, false);
    }

    /// Blocks what goes from a group to the rest, and if `both_ways`, what comes back.
    pub(crate) fn isolate(&mut self, group: &[usize], both_ways: bool) {
        for outside in (0..self.hosts.len()).filter(|host| !group.contains(host)) {
            for &inside in group {
                self.network.blocked.insert((inside, outside));
                self.network.blocked.extend(both_ways.then_some((outside, inside)));
            }
        }
    }

    pub(crate) fn running(&self) -> Vec<usize> {
        (0..self.hosts.len()).filter(|&host| self.hosts[host].process.is_some()).collect()
    }

    pub(crate) fn process(&self, host: usize) -> &Process {
        self.hosts[host].process.as_ref().expect("the host is running")
    }

    pub(crate) fn bus(&self, host: usize) -> &Bus {
        &self.process(host).bus
    }

    pub(crate) fn id(&self, host: usize) -> NodeId {
        self.bus(host).myself().id
    }

    pub(crate) fn command<T>(&mut self, host: usize, run: impl FnOnce(&mut Bus, Millis) -> T) -> T {
        let result = run(&mut self.hosts[host].process.as_mut().unwrap().bus, self.now);
        self.carry_out(host);
        result
    }

    pub(crate) fn run_for(&mut self, span: Millis) {
        (0..span.div_ceil(STEP)).for_each(|_| self.step());
    }

    /// How long it takes for a condition to hold.
    pub(crate) fn run_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) -> Millis {
        let started = self.now;
        while !holds(self) {
            assert!(self.now - started < 30 * TIMEOUT, "never: {what}\n{}", self.describe());
            self.step();
        }
        self.now - started
    }

    pub(crate) fn await_agreement(&mut self) {
        self.run_until("all nodes agree", Self::agrees);
    }

    /// Whether each running node sees each as it sees itself, and has put that into effect.
    fn agrees(&self) -> bool {
        let running = self.running();
        let is_settled = |&host: &usize| {
            let Process { bus, map, pending, primary, in_sync_at, is_paused, .. } =
                self.process(host);
            let followed = primary.as_ref().map(|(id, _)| *id);
            (map.is_up && pending.is_empty() && !is_paused && followed == bus.myself().primary)
                && (primary.is_none() || *in_sync_at == Some(self.now))
                && bus.nodes().count() == running.len()
                && bus.secret() == self.bus(running[0]).secret()
        };
        let is_alike = |seen: &Node, own: &Node| {
            (seen.primary, seen.flags.bits() & 15, seen.shard_id, &seen.endpoint, &seen.slots)
                == (own.primary, own.flags.bits() & 15, own.shard_id, &own.endpoint, &own.slots)
                && (own.is_replica() || seen.config_epoch == own.config_epoch)
                && seen.is_connected
        };
        let own = || running.iter().map(|&host| self.bus(host).myself());
        let sees_all = |&host: &usize| {
            let bus = self.bus(host);
            own().all(|own| bus.node(own.id.as_bytes()).is_some_and(|seen| is_alike(seen, own)))
        };
        let mut epochs = BTreeSet::new();
        running.iter().all(is_settled)
            && running.iter().all(sees_all)
            && own().filter(|node| node.is_primary()).all(|node| epochs.insert(node.config_epoch))
            && own().fold(SlotSet::EMPTY, |all, node| &all | &node.slots) == SlotSet::ALL
            && running.iter().all(|&host| self.process(host).map == self.bus(host).slot_map())
    }

    fn describe(&self) -> String {
        let describe = |host: usize| {
            let log = &self.hosts[host].log;
            let log = log[log.len().saturating_sub(12)..].join("\n");
            format!("host {host}:\n{}{log}\n\n", self.bus(host).describe_nodes(false))
        };
        self.running().into_iter().map(describe).collect()
    }

    fn step(&mut self) {
        self.now += STEP;
        let mut ends: Vec<_> = (0..self.network.connections.len() * 2).collect();
        self.rng.shuffle(&mut ends);
        for (connection, side) in ends.into_iter().map(|end| (end / 2, end % 2)) {
            while let Some(packet) = self.network.arrival(self.now, connection, side) {
                self.deliver(connection, side, packet);
            }
        }
        self.network.sweep();
        for host in self.running() {
            self.hosts[host].apply_pending(self.now);
            let replication = self.replicate_data(host);
            self.command(host, |bus, now| {
                bus.set_replication(now, replication);
                bus.tick(now);
            });
        }
    }

    /// A primary takes a write in each step. Its replicas catch up now and then.
    fn replicate_data(&mut self, host: usize) -> Replication {
        self.hosts[host].offset += u64::from(self.hosts[host].takes_writes());
        let followed = self.process(host).primary.clone();
        let source = followed.as_ref().and_then(|(id, ip)| {
            let source = self.running().into_iter().find(|&other| self.id(other) == *id)?;
            let is_there = self.hosts[source].ip.to_string() == *ip;
            (is_there && self.network.joins(host, source)).then_some(source)
        });
        if let Some(source) = source.filter(|&source| self.process(source).primary.is_none()) {
            let catches_up = !self.hosts[host].is_lagging && self.rng.u8(..3) == 0;
            if catches_up || self.process(host).in_sync_at.is_none() {
                self.hosts[host].offset = self.hosts[source].offset;
            }
            self.hosts[host].process.as_mut().unwrap().in_sync_at = Some(self.now);
        }
        Replication {
            primary: followed.map(|(id, _)| id),
            offset: self.hosts[host].offset,
            silent_for: self.process(host).in_sync_at.map(|time| self.now - time),
        }
    }

    fn deliver(&mut self, connection: usize, side: usize, packet: Packet) {
        let ends = &self.network.connections[connection];
        let (host, link, from) = (ends[side].host, ends[side].link, ends[1 - side].host);
        let (local, peer, now) = (self.hosts[host].ip, self.hosts[from].ip, self.now);
        match (packet, link) {
            (Packet::Open, _) if self.hosts[host].process.is_some() => {
                let link = self.command(host, |bus, now| bus.accepted(now, peer, local));
                self.network.connections[connection][side].link = link;
                self.network.post(now, connection, 0, Packet::Opened);
            }
            (Packet::Close, None) => {}
            (_, None) => self.network.post(now, connection, 1 - side, Packet::Close),
            (Packet::Close, Some(link)) => {
                self.network.connections[connection][side].link = None;
                self.command(host, |bus, now| bus.closed(now, link));
            }
            (Packet::Data(frame), Some(link)) => {
                let (first, rest) = frame.split_at(self.rng.usize(..frame.len()));
                self.command(host, |bus, now| {
                    bus.received(now, link, first);
                    bus.received(now, link, rest);
                });
            }
            (_, Some(link)) => self.command(host, |bus, now| bus.connected(now, link)),
        }
    }

    fn carry_out(&mut self, host: usize) {
        let mut actions = self.hosts[host].process.as_mut().unwrap().bus.take_actions();
        let dies = self.hosts[host].is_doomed && matches!(actions[..], [Action::Save { .. }, ..]);
        if dies {
            actions.truncate(self.rng.usize(..=actions.len()));
        }
        actions.into_iter().for_each(|action| self.act(host, action));
        if dies {
            self.cut_power(host);
        }
    }

    fn act(&mut self, number: usize, action: Action) {
        let (now, host) = (self.now, &mut self.hosts[number]);
        let process = host.process.as_mut().unwrap();
        match action {
            Action::Save { text, sync } => {
                if sync {
                    self.referee.synced(&text);
                    host.synced.clone_from(&text);
                }
                host.written = text;
            }
            Action::Connect { link, host, .. } => {
                // A host that has moved leaves nothing at its old address, so the attempt fails.
                match self.hosts.iter().position(|other| other.ip.to_string() == host) {
                    Some(to) => self.network.dial(now, number, link, to),
                    None => self.hosts[number].process.as_mut().unwrap().bus.closed(now, link),
                }
            }
            Action::Send { link, frame } => {
                let view = || process.bus.links().into_iter().find(|view| view.link == link);
                self.referee.sent(&frame, || view().map(|view| view.node));
                self.network.send(now, number, link, Packet::Data(frame));
            }
            Action::Close { link } => self.network.send(now, number, link, Packet::Close),
            Action::Deliver { channel, message, is_sharded } => {
                process.delivered.push((channel, message, is_sharded));
            }
            Action::Log { text, .. } => host.log.push(format!("{:>6} {text}", now - START)),
            change => process.pending.push_back((now + self.rng.u64(..=2 * STEP), change)),
        }
    }
}
