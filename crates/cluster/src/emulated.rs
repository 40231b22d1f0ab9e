//! `cluster-enabled emulated`: a lone node that owns every slot, and has no bus.
//!
//! Its IDs are kept in `cluster-config-file`, in Redis's format, so that a member can take its place.

use anyhow::{Context, Result, bail, ensure};
use slotwise_cluster_bus::NodeId;

use crate::nodes_file::NodesFileStore;

/// The names of the node and of its shard of the cluster.
pub(crate) struct LoneNode {
    pub(crate) id: String,
    pub(crate) shard_id: String,
}

impl LoneNode {
    /// `None` if the file lists no node.
    pub(crate) fn parse(text: &str) -> Result<Option<Self>> {
        let lines = text.trim_start_matches('\u{feff}').lines();
        let lines = lines.map(|line| line.split_whitespace().collect::<Vec<_>>());
        let nodes: Vec<_> = lines.filter(|words| !matches!(words[..], [] | ["vars", ..])).collect();
        let [id, address, flags] = match &nodes[..] {
            [] => return Ok(None),
            [words] => *words.first_chunk().context("it does not describe a node")?,
            _ => bail!(
                "it lists several nodes, so this one's data would be only a part of the whole"
            ),
        };
        // Before 7.2, Redis gave shards no IDs.
        let shard_id =
            address.split(',').find_map(|field| field.strip_prefix("shard-id=")).unwrap_or(id);
        let is_id = |id: &str| id.len() == NodeId::LEN && id.chars().all(|c| c.is_ascii_hexdigit());
        ensure!(
            is_id(id) && is_id(shard_id) && flags.contains("myself"),
            "it does not describe this node"
        );
        Ok(Some(Self { id: id.to_owned(), shard_id: shard_id.to_owned() }))
    }

    pub(crate) fn create(path: &str) -> Result<Self> {
        let [id, shard_id] =
            [(); 2].map(|()| (0..NodeId::LEN).map(|_| fastrand::digit(16)).collect());
        let text = format!(
            "{id} :0@0,,tls-port=0,shard-id={shard_id} myself,master - 0 0 0 connected 0-16383\n\
             vars currentEpoch 0 lastVoteEpoch 0\n"
        );
        NodesFileStore::open(path)?.0.write(1, &text, true, "new").context("cannot write it")?;
        Ok(Self { id, shard_id })
    }
}
