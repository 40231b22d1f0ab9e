//! `slotwise --check`: the steps of a start, on a server that can reach nothing and change no file.
//!
//! - `inputs`: telling the given files apart.
//! - `report`: the list of problems.

mod inputs;
mod report;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use inputs::Inputs;
use slotwise_config::{IoBackend, Primary, Settings};
use slotwise_engine::{Endpoints, Info, Platform};
use slotwise_persist::{Data, ReadOnly};
use slotwise_replication::{Network, Socket};

use crate::config::{self, Overrides};
use crate::problems::Problems;
use crate::{
    access, admission, assembly, cluster, files, listener, loadmodule, logging, shard_thread, tls,
};

pub(crate) fn run(files: &[PathBuf], overrides: &Overrides) -> Result<ExitCode> {
    let mut problems = Problems::default();
    let inputs = Inputs::sort(files, &mut problems)?;
    let settings = config::settings(inputs.config.as_deref(), overrides, &mut problems);
    // Whoever names only data or an ACL file does not ask about a `dump.rdb` that happens to be here.
    let is_whole_start = inputs.config.is_some() || files.is_empty();
    rehearse(settings, inputs, is_whole_start, &mut problems)?;
    report::print(problems)
}

/// Follows `serve` step by step.
fn rehearse(
    mut settings: Settings,
    Inputs { acl_files, mut data, .. }: Inputs,
    is_whole_start: bool,
    problems: &mut Problems,
) -> Result<()> {
    let has_dir = problems.note(assembly::enter_dir(&mut settings)).is_some();
    problems.note(logging::start_for_check(&settings));
    problems.note(admission::fit_open_file_limit(&mut settings));
    config::notice_ignored(settings.ignored());
    problems.note(access::read_masterauth(&mut settings));
    tls::check(&settings, problems);
    listener::check(&settings, problems);
    cluster::check(&mut settings, problems);

    // One shard leaves the other cores to a server that runs beside the check.
    settings.shards = 1;
    // A check writes no file, so streams have no disk to go to.
    settings.stream_max_memory = 0;
    let commands = assembly::commands(&settings, problems);
    let shards = assembly::shards(&settings, commands, Isolated);
    problems.note(slotwise_replication::start(&shards, Box::new(Isolated)));
    let packing = Arc::new(shard_thread::Packing::new(1));
    let start_thread = |backend| shard_thread::start(&shards, &packing, 0, backend);
    let _accept_queue = match problems.note(start_thread(settings.io_backend)) {
        Some(queue) => queue,
        None => start_thread(IoBackend::Tokio)?,
    };
    slotwise_persist::prepare(&shards, Arc::new(ReadOnly))?;
    loadmodule::load(&shards, problems);

    let acl_files = acl_files.iter().map(|path| path.display().to_string());
    let mut acl_files: Vec<_> = acl_files.collect();
    if acl_files.is_empty() {
        acl_files.push(settings.aclfile.clone());
    }
    for path in acl_files {
        settings.aclfile = path;
        access::read_users(&settings, shards.server().commands(), problems);
    }

    if data.is_empty() && is_whole_start && has_dir {
        data.push(Data::Configured);
        problems.note(check_aof_folder(&settings));
    }
    for data in &data {
        problems.extend(slotwise_persist::check(&shards, data));
    }
    Ok(())
}

/// A start with the AOF on writes in the AOF's folder, which it creates if need be.
fn check_aof_folder(settings: &Settings) -> Result<()> {
    if !settings.appendonly {
        return Ok(());
    }
    let folder = Path::new(&settings.dir).join(&settings.appenddirname);
    let first_write =
        if folder.exists() { folder.join(&settings.appendfilename) } else { folder.clone() };
    files::may_write(first_write).with_context(|| format!("cannot write in {}", folder.display()))
}

/// A process with no files and no network, whatever a module asks of it.
struct Isolated;

impl Platform for Isolated {
    fn dispose(&self, _: Box<dyn Send>) {}

    fn report(&self, _: &mut Info) {}

    fn reconfigure(&self, _: &Settings) {}
}

impl Network for Isolated {
    fn connect(&self, _: &Primary, _: &Settings) -> Result<(Box<dyn Socket>, Endpoints)> {
        bail!("a check makes no connections")
    }
}
