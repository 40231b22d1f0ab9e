//! Auxiliary fields that belong to a family of commands.

use crate::Server;

pub struct SnapshotField {
    pub name: &'static str,
    /// Called with all shards held. `None` leaves the field out.
    pub save: fn(&Server) -> Option<String>,
    /// Called on the loading thread, with no shard held.
    pub load: fn(&Server, &[u8]),
}

impl SnapshotField {
    pub fn all(server: &Server) -> impl Iterator<Item = &'static Self> {
        server.commands().families.iter().filter_map(|family| family.snapshot_field)
    }
}
