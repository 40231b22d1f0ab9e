//! Connections that behave like TCP's: in order, late, and held up by a partition but not cut.

use std::collections::{BTreeSet, VecDeque};

use bytes::Bytes;
use slotwise_cluster_bus::{LinkId, Millis};

pub(crate) enum Packet {
    Open,
    Opened,
    Data(Bytes),
    Close,
}

pub(crate) struct End {
    pub(crate) host: usize,
    /// `None` before it is accepted, and once it is closed.
    pub(crate) link: Option<LinkId>,
    /// What is on its way to this end, with the earliest time of arrival.
    inbound: VecDeque<(Millis, Packet)>,
}

/// The end that dialled, and the one that was dialled.
pub(crate) type Connection = [End; 2];

pub(crate) struct Network {
    pub(crate) connections: Vec<Connection>,
    /// The directions, from host to host, in which nothing gets through.
    pub(crate) blocked: BTreeSet<(usize, usize)>,
    pub(crate) longest_delay: Millis,
    rng: fastrand::Rng,
}

impl Network {
    pub(crate) fn new(rng: fastrand::Rng) -> Self {
        Self { connections: Vec::new(), blocked: BTreeSet::new(), longest_delay: 40, rng }
    }

    pub(crate) fn dial(&mut self, now: Millis, from: usize, link: LinkId, to: usize) {
        let end = |host, link| End { host, link, inbound: VecDeque::new() };
        self.connections.push([end(from, Some(link)), end(to, None)]);
        self.post(now, self.connections.len() - 1, 1, Packet::Open);
    }

    /// Sends from a host's end of a link. That end must be open.
    pub(crate) fn send(&mut self, now: Millis, host: usize, link: LinkId, packet: Packet) {
        let is_it = |end: &End| (end.host, end.link) == (host, Some(link));
        let mut connections = self.connections.iter().enumerate();
        let found =
            connections.find_map(|(index, ends)| Some((index, ends.iter().position(is_it)?)));
        let (index, side) = found.expect("the bus uses only links that are open");
        if let Packet::Close = packet {
            self.connections[index][side].link = None;
        }
        self.post(now, index, 1 - side, packet);
    }

    pub(crate) fn post(&mut self, now: Millis, connection: usize, side: usize, packet: Packet) {
        let due = now + self.rng.u64(..=self.longest_delay);
        self.connections[connection][side].inbound.push_back((due, packet));
    }

    pub(crate) fn arrival(
        &mut self,
        now: Millis,
        connection: usize,
        side: usize,
    ) -> Option<Packet> {
        let ends = &mut self.connections[connection];
        let way = (ends[1 - side].host, ends[side].host);
        let has_come =
            |(due, _): &mut (Millis, Packet)| *due <= now && !self.blocked.contains(&way);
        ends[side].inbound.pop_front_if(has_come).map(|(_, packet)| packet)
    }

    /// A killed process's connections are closed for it. After a power cut, nobody is told.
    pub(crate) fn drop_host(&mut self, now: Millis, host: usize, tells_peers: bool) {
        for index in 0..self.connections.len() {
            for side in 0..2 {
                let end = &mut self.connections[index][side];
                if end.host == host && end.link.take().is_some() && tells_peers {
                    self.post(now, index, 1 - side, Packet::Close);
                }
            }
        }
    }

    pub(crate) fn sweep(&mut self) {
        let is_in_use = |end: &End| {
            end.link.is_some() || matches!(end.inbound.front(), Some((_, Packet::Open)))
        };
        self.connections.retain(|ends| ends.iter().any(is_in_use));
    }

    pub(crate) fn joins(&self, a: usize, b: usize) -> bool {
        !self.blocked.contains(&(a, b)) && !self.blocked.contains(&(b, a))
    }
}
