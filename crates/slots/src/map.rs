//! Who serves each slot, as far as the routing of commands needs to know.

use std::collections::BTreeMap;

use crate::SlotSet;

/// One node's view of its cluster. The default is that of a new node, which has no slots.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SlotMap {
    /// Whether the cluster's state is `ok`, and not `fail`.
    pub is_up: bool,
    /// The slots that this node owns.
    pub served: SlotSet,
    /// The slots that this node's primary owns.
    pub replicated: SlotSet,
    /// The slots whose keys are arriving one by one.
    pub importing: SlotSet,
    /// The slots whose keys are leaving one by one, with where they go.
    pub migrating: BTreeMap<usize, Endpoint>,
    /// The other nodes that own slots.
    pub owners: Vec<Owner>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Owner {
    /// 40 hexadecimal digits.
    pub id: String,
    pub endpoint: Endpoint,
    pub slots: SlotSet,
}

/// Where clients reach a node. What the node lacks is empty, or 0.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Endpoint {
    pub ip: String,
    pub hostname: String,
    pub port: u16,
    pub tls_port: u16,
}

impl SlotMap {
    /// The other node that owns a slot, if any does.
    pub fn owner(&self, slot: usize) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.slots.contains(slot))
    }

    /// The slots whose keys this node should have, as their owner or as its replica.
    pub fn held(&self) -> SlotSet {
        &self.served | &self.replicated
    }

    /// Whether every command on the slot runs here, whichever of its keys exist.
    #[inline]
    pub fn is_settled(&self, slot: usize) -> bool {
        self.is_up && self.served.contains(slot) && !self.migrating.contains_key(&slot)
    }
}
