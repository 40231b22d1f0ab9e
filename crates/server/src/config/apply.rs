//! What CONFIG SET changes outside the engine: the working directory, the ports, TLS and the OOM score.

use std::path::Path;

use anyhow::{Result, ensure};
use slotwise_config::{Setting, Settings, Support};
use slotwise_engine::Context;
use slotwise_persist::{aof, full_sync};

use crate::listener::Listeners;
use crate::oom_score;
use crate::tls::{CurrentTlsConfig, LoadedTlsConfig};

/// The name of a setting, and why it cannot have its new value.
type Refusal = (&'static str, String);

/// Puts the `named` settings into force, either all or none.
pub(crate) fn apply(
    ctx: &Context,
    settings: &mut Settings,
    named: &[&Setting],
    listeners: &Listeners,
    tls: &CurrentTlsConfig,
) -> Result<(), Refusal> {
    let with = |support| named.iter().filter(move |it| it.support == support).map(|it| it.name());
    let names: Vec<_> = with(Support::Honoured).collect();
    if names.contains(&"dir") {
        settings.dir = new_dir(ctx, &settings.dir).map_err(|error| ("dir", error.to_string()))?;
    }
    let has_moved = settings.dir != ctx.settings().dir;
    if has_moved {
        anchor_paths(settings, &ctx.settings().dir);
    }
    // Even an unchanged name may stand for a renewed file.
    let concerns_tls = |name: &&&str| name.starts_with("tls-") || (**name == "dir" && has_moved);
    let new_tls = names.iter().find(concerns_tls).map(|&name| {
        LoadedTlsConfig::read(settings)
            .map_err(|error| (name, format!("Unable to update TLS configuration: {error:#}")))
    });
    let new_tls = new_tls.transpose()?;
    if let Err(refusal) = change_process(settings, &names, listeners) {
        if let Err((name, reason)) = change_process(ctx.settings(), &names, listeners) {
            tracing::warn!(name, reason, "Cannot undo a CONFIG SET that has failed");
        }
        return Err(refusal);
    }
    if let Some(loaded) = new_tls {
        tls.replace(loaded);
    }
    super::notice_ignored(with(Support::Ignored));
    Ok(())
}

fn new_dir(ctx: &Context, path: &str) -> Result<String> {
    let dir = std::fs::canonicalize(path)?.display().to_string();
    if dir != ctx.settings().dir {
        // Files that are being written would be looked for in the new directory.
        ensure!(
            !aof::is_in_use(ctx.server()),
            "it cannot change while the AOF is on or being rewritten"
        );
        ensure!(full_sync::can_start(ctx.server()), "it cannot change during a save or a load");
    }
    Ok(dir)
}

/// Only data follows `dir`. These files are used again, or at a start after CONFIG REWRITE.
fn anchor_paths(settings: &mut Settings, old_dir: &str) {
    let has_node_file = settings.in_cluster_mode();
    let paths = [
        &mut settings.aclfile,
        &mut settings.logfile,
        &mut settings.pidfile,
        &mut settings.requirepass_file,
        &mut settings.masterauth_file,
        &mut settings.unixsocket,
        &mut settings.tls_cert_file,
        &mut settings.tls_key_file,
        &mut settings.tls_ca_cert_file,
        &mut settings.tls_ca_cert_dir,
        &mut settings.tls_client_cert_file,
        &mut settings.tls_client_key_file,
    ];
    let node_file = has_node_file.then_some(&mut settings.cluster_config_file);
    for path in paths.into_iter().chain(node_file).filter(|path| !path.is_empty()) {
        *path = Path::new(old_dir).join(&*path).display().to_string();
    }
}

fn change_process(
    settings: &Settings,
    names: &[&'static str],
    listeners: &Listeners,
) -> Result<(), Refusal> {
    let any_of = |wanted: &[&str]| names.iter().copied().find(|name| wanted.contains(name));
    if let Some(name) = any_of(&["dir"]) {
        std::env::set_current_dir(&settings.dir).map_err(|error| (name, error.to_string()))?;
    }
    if let Some(name) = any_of(&["oom-score-adj", "oom-score-adj-values"]) {
        oom_score::adjust(settings)
            .map_err(|error| (name, format!("Failed to set current oom_score_adj: {error}")))?;
    }
    if let Some(name) = any_of(&["bind", "port", "tls-port", "tls-cluster"]) {
        listeners.move_to(settings).map_err(|error| {
            tracing::warn!("{error:#}");
            let reason = match name {
                "bind" => "Failed to bind to specified addresses.",
                _ => "Unable to listen on this port. Check server logs.",
            };
            (name, reason.into())
        })?;
    }
    Ok(())
}
