//! Starting in cluster mode. The node's IDs are kept in `cluster-config-file`, in Redis's format,
//! so that either server can take the other's place.

use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use slotwise_config::Settings;
use slotwise_engine::NodeIds;

const ID_DIGITS: usize = 40;

type Create = fn(&str) -> io::Result<NodeIds>;

pub(crate) fn establish(settings: &mut Settings) -> Result<NodeIds> {
    establish_with(settings, create)
}

/// As [`establish`], but writes nothing.
pub(crate) fn check(settings: &mut Settings) -> Result<NodeIds> {
    establish_with(settings, |path| crate::files::may_write(path).map(|()| NodeIds::default()))
}

fn establish_with(settings: &mut Settings, create: Create) -> Result<NodeIds> {
    if !settings.in_cluster_mode() {
        return Ok(NodeIds::default());
    }
    settings.databases = 1;
    let path = &settings.cluster_config_file;
    read_or_create(path, create).with_context(|| format!("cluster-config-file {path:?}"))
}

fn read_or_create(path: &str, create: Create) -> Result<NodeIds> {
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.context("cannot read it")?,
    };
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let nodes: Vec<_> = lines.filter(|words| !matches!(words[..], [] | ["vars", ..])).collect();
    match &nodes[..] {
        [] => create(path).context("cannot write it"),
        [words] => parse(words),
        _ => bail!("it lists several nodes, so this one's data would be only a part of the whole"),
    }
}

fn parse(words: &[&str]) -> Result<NodeIds> {
    let [node, address, flags, ..] = *words else {
        bail!("it does not describe a node");
    };
    // Before 7.2, Redis gave shards no IDs.
    let shard =
        address.split(',').find_map(|field| field.strip_prefix("shard-id=")).unwrap_or(node);
    let is_id = |id: &str| id.len() == ID_DIGITS && id.chars().all(|c| c.is_ascii_hexdigit());
    ensure!(
        is_id(node) && is_id(shard) && flags.contains("myself"),
        "it does not describe this node"
    );
    Ok(NodeIds { node: node.to_owned(), shard: shard.to_owned() })
}

fn create(path: &str) -> io::Result<NodeIds> {
    let [node, shard] = [(); 2].map(|()| (0..ID_DIGITS).map(|_| fastrand::digit(16)).collect());
    let text = format!(
        "{node} :0@0,,tls-port=0,shard-id={shard} myself,master - 0 0 0 connected 0-16383\n\
         vars currentEpoch 0 lastVoteEpoch 0\n"
    );
    crate::files::replace(path.as_ref(), text.as_bytes())?;
    Ok(NodeIds { node, shard })
}
