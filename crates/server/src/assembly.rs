//! The steps that a start and `--check` have in common.

use std::sync::Arc;

use anyhow::{Context, Result};
use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::{CommandTable, Platform, Server, SharedState};

use crate::problems::Problems;
use crate::{config, debug, hotkeys, info, modules};

/// Makes `dir` the working directory, and an absolute path.
pub(crate) fn enter_dir(settings: &mut Settings) -> Result<()> {
    std::env::set_current_dir(&settings.dir)
        .with_context(|| format!("cannot use dir {:?}", settings.dir))?;
    settings.dir = std::env::current_dir()?.display().to_string();
    Ok(())
}

pub(crate) fn commands(settings: &Settings, problems: &mut Problems) -> CommandTable {
    let mut commands = CommandTable::new(
        slotwise_engine::FAMILIES
            .iter()
            .chain(slotwise_commands::FAMILIES)
            .copied()
            .chain([
                &slotwise_script::FAMILY,
                &slotwise_heap::defrag::FAMILY,
                &info::FAMILY,
                &debug::FAMILY,
                &hotkeys::FAMILY,
            ])
            .chain(settings.is_cluster_member().then_some(&slotwise_fanout::FAMILY))
            .chain(slotwise_cluster::FAMILIES.iter().copied())
            .chain(slotwise_persist::FAMILIES)
            .chain(slotwise_replication::FAMILIES),
    )
    .with_modules(&modules::built_in(settings));
    config::rename(&mut commands, settings, problems);
    commands
}

/// The shards of a server that is loading. Their threads are yet to be started.
pub(crate) fn shards(
    settings: &Settings,
    commands: CommandTable,
    platform: impl Platform + 'static,
) -> Arc<Shards> {
    let shared = SharedState::loading(settings.clone());
    let mut server = Server::new(commands, shared, Box::new(platform));
    if settings.is_cluster_member() {
        crate::fanout::establish(&mut server);
    }
    Shards::new(
        server,
        Some(slotwise_cluster::sink(slotwise_replication::sink(slotwise_persist::aof::sink()))),
    )
}
