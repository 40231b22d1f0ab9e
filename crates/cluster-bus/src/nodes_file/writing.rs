//! Writing nodes.conf, and the like lines of CLUSTER NODES.

use std::fmt::{self, Write};

use super::{FLAG_NAMES, NodesFile, OpenSlots};
use crate::{Node, NodeId};

impl fmt::Display for NodesFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for node in &self.nodes {
            let (config_epoch, open) = (node.config_epoch, &self.open);
            writeln!(f, "{}", Line { node, config_epoch, open, form: Form::Saved })?;
        }
        let Self { current_epoch, last_vote_epoch, .. } = self;
        write!(f, "vars currentEpoch {current_epoch} lastVoteEpoch {last_vote_epoch}")?;
        match &self.handover {
            Some(plan) => writeln!(f, " handover {plan}"),
            None => writeln!(f),
        }
    }
}

/// A node's line in the file or in CLUSTER NODES, without its end.
pub(crate) struct Line<'a> {
    pub(crate) node: &'a Node,
    /// A replica is shown with its primary's.
    pub(crate) config_epoch: u64,
    pub(crate) open: &'a OpenSlots,
    pub(crate) form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Saved,
    /// For a client, who is given the TLS port if it uses TLS.
    Shown {
        tls: bool,
    },
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { node, config_epoch, open, form } = *self;
        let (endpoint, port) = (&node.endpoint, node.port(form == Form::Shown { tls: true }));
        write!(f, "{} {}:{port}@{}", node.id, endpoint.ip, node.bus_port)?;
        if form == Form::Saved || !endpoint.hostname.is_empty() {
            write!(f, ",{}", endpoint.hostname)?;
        }
        if form == Form::Saved {
            write!(f, ",tls-port={}", endpoint.tls_port)?;
            if !node.name.is_empty() {
                write!(f, ",nodename={}", node.name)?;
            }
            write!(f, ",shard-id={}", node.shard_id)?;
        }
        let set = FLAG_NAMES.iter().filter(|(flag, _)| node.is(*flag));
        let flags = set.map(|(_, name)| *name).collect::<Vec<_>>().join(",");
        let flags = if flags.is_empty() { "noflags" } else { &flags };
        let primary = node.primary.as_ref().map_or("-", NodeId::as_str);
        let link = if node.is_connected { "connected" } else { "disconnected" };
        let Node { ping_sent, pong_received, .. } = node;
        write!(f, " {flags} {primary} {ping_sent} {pong_received} {config_epoch} {link}")?;
        for range in node.slots.ranges() {
            f.write_char(' ')?;
            match range.into_inner() {
                (first, last) if first == last => write!(f, "{first}")?,
                (first, last) => write!(f, "{first}-{last}")?,
            }
        }
        if node.is_myself() {
            let leaving = open.migrating.iter().map(|(slot, other)| (slot, "->-", other));
            let arriving = open.importing.iter().map(|(slot, other)| (slot, "-<-", other));
            let mut marks: Vec<_> = leaving.chain(arriving).collect();
            marks.sort_unstable();
            for (slot, arrow, other) in marks {
                write!(f, " [{slot}{arrow}{other}]")?;
            }
        }
        Ok(())
    }
}
