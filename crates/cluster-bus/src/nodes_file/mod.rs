//! nodes.conf, in Redis's format, so that either server can take the other's place. It has a line
//! for each node, much as in CLUSTER NODES, and then the epochs:
//!
//! ```text
//! <id> <ip>:<port>@<bus port>,<host name>,tls-port=0,shard-id=<id> <flags> <primary or -> <ping> <pong> <epoch> <link> <slots>
//! vars currentEpoch 6 lastVoteEpoch 6
//! ```
//!
//! Redis will not start from a file in which a node has a field that it does not know, so none may be
//! added. It does skip an unknown variable, such as the `handover` that follows the epochs during one.

#[cfg(test)]
mod tests;
mod writing;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use slotwise_slots::{SLOTS, SlotSet};

pub(crate) use writing::{Form, Line};

use crate::node::is_plain;
use crate::{BUS_PORT_OFFSET, Flags, MAX_NODES, Node, NodeId};

const FLAG_NAMES: [(Flags, &str); 8] = [
    (Flags::MYSELF, "myself"),
    (Flags::PRIMARY, "master"),
    (Flags::REPLICA, "slave"),
    (Flags::SUSPECTED, "fail?"),
    (Flags::FAILED, "fail"),
    (Flags::HANDSHAKE, "handshake"),
    (Flags::NO_ADDRESS, "noaddr"),
    (Flags::NO_FAILOVER, "nofailover"),
];

/// One of its nodes is this one, and no two have an ID or a slot in common.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodesFile {
    pub nodes: Vec<Node>,
    pub current_epoch: u64,
    pub last_vote_epoch: u64,
    pub(crate) open: OpenSlots,
    pub(crate) handover: Option<String>,
}

/// `text`, if it can be a variable's value in a file that Redis reads too.
pub(crate) fn variable(text: &str) -> Option<String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b":,-".contains(&byte);
    (!text.is_empty() && text.bytes().all(is_allowed)).then(|| text.into())
}

/// The slots whose keys are moving one by one, each with the node at the other end.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct OpenSlots {
    pub(crate) migrating: BTreeMap<usize, NodeId>,
    pub(crate) importing: BTreeMap<usize, NodeId>,
}

impl OpenSlots {
    pub(crate) fn retain(&mut self, keep: impl Fn(usize, NodeId) -> bool) {
        for marks in [&mut self.migrating, &mut self.importing] {
            marks.retain(|&slot, &mut node| keep(slot, node));
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BadFile(String);

impl fmt::Display for BadFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadFile {}

impl NodesFile {
    /// `None` for a file with nothing in it.
    pub fn parse(text: &str) -> Result<Option<Self>, BadFile> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        if text.trim_ascii().is_empty() {
            return Ok(None);
        }
        let open = OpenSlots::default();
        let mut file =
            Self { nodes: Vec::new(), current_epoch: 0, last_vote_epoch: 0, open, handover: None };
        let mut owned = SlotSet::EMPTY;
        for (index, line) in text.lines().enumerate() {
            let words: Vec<_> = line.split_ascii_whitespace().collect();
            let read = match &words[..] {
                [] => Ok(()),
                ["vars", pairs @ ..] => file.read_variables(pairs),
                words => file.read_node(words, &mut owned),
            };
            read.map_err(|fault| BadFile(format!("line {}: {fault}", index + 1)))?;
        }
        file.check_references().map_err(|fault| BadFile(fault.into()))?;
        Ok(Some(file))
    }

    pub fn myself(&self) -> &Node {
        self.nodes.iter().find(|node| node.is_myself()).expect("a file describes its own node")
    }

    fn read_variables(&mut self, pairs: &[&str]) -> Result<(), String> {
        for pair in pairs.chunks(2) {
            match pair {
                ["currentEpoch", epoch] => self.current_epoch = number(epoch)?,
                ["lastVoteEpoch", epoch] => self.last_vote_epoch = number(epoch)?,
                ["handover", plan] => self.handover = variable(plan),
                [_, _] => {}
                _ => return Err("a variable has no value".into()),
            }
        }
        Ok(())
    }

    fn read_node(&mut self, words: &[&str], owned: &mut SlotSet) -> Result<(), String> {
        let [name, address, flags, primary, ping, pong, epoch, link, slots @ ..] = words else {
            return Err("it does not describe a node".into());
        };
        // Before 7.2, Redis gave shards no IDs.
        let mut node = Node::new(id(name)?, id(name)?, Flags::empty());
        read_address(&mut node, address)?;
        for name in flags.split(',').filter(|&name| name != "noflags") {
            let flag = FLAG_NAMES.iter().find(|(_, known)| *known == name);
            node.flags |= flag.ok_or_else(|| format!("{name:?} is not a flag"))?.0;
        }
        node.primary = (*primary != "-").then(|| id(primary)).transpose()?;
        (node.ping_sent, node.pong_received) = (number(ping)?, number(pong)?);
        node.config_epoch = number(epoch)?;
        node.is_connected = *link == "connected";
        if node.primary == Some(node.id)
            || (node.primary.is_some() && !node.is_replica())
            || (node.is_primary() && node.is_replica())
        {
            return Err("the node's role contradicts itself".into());
        }
        if node.is(Flags::HANDSHAKE) {
            return Ok(());
        }
        for word in slots {
            self.read_slots(&mut node, word, owned)?;
        }
        if self.nodes.iter().any(|known| known.id == node.id) {
            return Err(format!("node {} is listed twice", node.id));
        }
        if self.nodes.len() == MAX_NODES {
            return Err(format!("a cluster may have at most {MAX_NODES} nodes"));
        }
        self.nodes.push(node);
        Ok(())
    }

    fn read_slots(
        &mut self,
        node: &mut Node,
        word: &str,
        owned: &mut SlotSet,
    ) -> Result<(), String> {
        if let Some(mark) = word.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let (marks, (number, other)) = match (mark.split_once("->-"), mark.split_once("-<-")) {
                (Some(parts), _) => (&mut self.open.migrating, parts),
                (_, Some(parts)) => (&mut self.open.importing, parts),
                _ => return Err(format!("{word:?} is not an open slot")),
            };
            marks.insert(slot(number)?, id(other)?);
            return Ok(());
        }
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let range = slot(first)?..=slot(last)?;
        if range.is_empty() {
            return Err(format!("{word:?} is not a range of slots"));
        }
        if let Some(taken) = range.clone().find(|&slot| !owned.insert(slot)) {
            return Err(format!("slot {taken} is listed twice"));
        }
        node.slots.extend(range);
        Ok(())
    }

    /// Drops mentions of nodes that are not listed, unless this node cannot do without one.
    fn check_references(&mut self) -> Result<(), &'static str> {
        if self.nodes.iter().filter(|node| node.is_myself()).count() != 1 {
            return Err("exactly one of its nodes must be marked \"myself\"");
        }
        let ids: Vec<_> = self.nodes.iter().map(|node| node.id).collect();
        for node in &mut self.nodes {
            node.primary = node.primary.filter(|primary| ids.contains(primary));
        }
        self.open.retain(|_, node| ids.contains(&node));
        match self.myself() {
            myself if myself.is_primary() || myself.primary.is_some() => Ok(()),
            _ => Err("this node is not a primary, and its primary is not listed"),
        }
    }
}

fn read_address(node: &mut Node, address: &str) -> Result<(), String> {
    let mut fields = address.split(',');
    let socket = fields.next().unwrap_or_default();
    let (ip, ports) = socket.rsplit_once(':').ok_or_else(|| format!("{socket:?} has no port"))?;
    let (port, bus_port) = match ports.split_once('@') {
        Some((port, bus_port)) => (number(port)?, number(bus_port)?),
        None => number(ports).map(|port: u16| (port, port.saturating_add(BUS_PORT_OFFSET)))?,
    };
    (node.endpoint.ip, node.endpoint.port, node.bus_port) = (plain(ip)?, port, bus_port);
    node.endpoint.hostname = plain(fields.next().unwrap_or_default())?;
    for field in fields {
        match field.split_once('=').ok_or_else(|| format!("{field:?} has no value"))? {
            ("shard-id", shard) => node.shard_id = id(shard)?,
            ("nodename", name) => node.name = plain(name).unwrap_or_default(),
            ("tls-port", other) => node.endpoint.tls_port = number(other)?,
            ("tcp-port", other) => {
                (node.endpoint.port, node.endpoint.tls_port) = (number(other)?, port);
            }
            _ => {}
        }
    }
    Ok(())
}

fn id(word: &str) -> Result<NodeId, String> {
    NodeId::parse(word.as_bytes()).ok_or_else(|| format!("{word:?} is not an ID"))
}

fn number<T: FromStr>(word: &str) -> Result<T, String> {
    word.parse().map_err(|_| format!("{word:?} is not a number, or is too large"))
}

fn slot(word: &str) -> Result<usize, String> {
    word.parse().ok().filter(|&slot| slot < SLOTS).ok_or_else(|| format!("{word:?} is not a slot"))
}

fn plain(text: &str) -> Result<String, String> {
    is_plain(text.as_bytes()).then(|| text.into()).ok_or_else(|| format!("{text:?} is not a host"))
}
