//! Ending the process. The last snapshot is written with all shards held, and the shards are never
//! given back, so no write can be acknowledged that the file lacks.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use slotwise_config::{Settings, Shutdown};
use slotwise_dispatch::Shards;
use slotwise_engine::{GlobalContext, Server};

use crate::{Persistence, StoredPosition, aof, replicas, saves};

/// Whether the server has been told to stop, and has not had to give up stopping.
pub fn is_stopping(server: &Server) -> bool {
    Persistence::of(server).is_stopping.load(Relaxed)
        || replicas::of(server).is_some_and(|replicas| replicas.is_stopping(server))
}

fn set_stopping(server: &Server, is_stopping: bool) {
    Persistence::of(server).is_stopping.store(is_stopping, Relaxed);
}

/// Does what SHUTDOWN with these options does, and calls `on_failure` if the server stays up.
pub fn shut_down(shards: &Shards, options: Shutdown, on_failure: impl FnOnce() + Send + 'static) {
    let server = shards.server();
    set_stopping(server, true);
    // With nothing to save, a script that holds the shards need not be waited for.
    let settings = server.settings();
    let waits_for_replicas = server.status().has_backlog && server.busy_reason().is_none();
    if !asks_for_save(&settings, options) && !aof::is_incomplete(server) && !waits_for_replicas {
        exit(server, StoredPosition::default());
    }
    shards.post_global(move |ctx| stop(ctx, options, on_failure));
}

/// Exits, at once or when the replicas have caught up.
pub(crate) fn stop(
    ctx: &mut GlobalContext,
    options: Shutdown,
    on_failure: impl FnOnce() + Send + 'static,
) {
    let finish = move |ctx: &mut GlobalContext, position: StoredPosition| {
        set_stopping(ctx.server(), true);
        save_and_exit(ctx, options, position);
        set_stopping(ctx.server(), false);
        on_failure();
    };
    let (status, shutdown_timeout) = (ctx.status(), ctx.settings().shutdown_timeout);
    let timeout = if options.contains(Shutdown::NOW) { 0 } else { shutdown_timeout };
    let waits_for_replicas = status.has_backlog && !status.is_loading;
    match replicas::of(ctx.server()).filter(|_| waits_for_replicas) {
        Some(replicas) => {
            replicas.begin_stop(ctx, Duration::from_secs(timeout), Box::new(finish));
            // The wait for replicas can be aborted, so from here on replication says whether the
            // server is stopping.
            set_stopping(ctx.server(), false);
        }
        None => finish(ctx, StoredPosition::latest(ctx.server()).departed()),
    }
}

/// Returns only if the data could not be saved.
fn save_and_exit(ctx: &mut GlobalContext, options: Shutdown, position: StoredPosition) {
    // Saving a part of the data would replace the file that has all of it.
    if asks_for_save(ctx.settings(), options) && !ctx.status().is_data_partial() {
        saves::cancel_background_save(ctx.server());
        tracing::info!("Saving the final snapshot");
        if saves::save_at(ctx, &position).is_err() && !options.contains(Shutdown::FORCE) {
            return tracing::warn!("Staying up, because the data could not be saved");
        }
    }
    // The AOF is checked after the save, because a user whose SHUTDOWN is refused may kill the
    // process next.
    exit_if_aof_is_complete(ctx.server(), options, position);
}

/// Exits unless the AOF lacks writes. SHUTDOWN NOSAVE does no more than this, and so needs no
/// shard.
pub(crate) fn exit_if_aof_is_complete(
    server: &Server,
    options: Shutdown,
    position: StoredPosition,
) {
    if aof::is_incomplete(server) && !options.contains(Shutdown::FORCE) {
        return tracing::warn!(
            "Staying up, because the append-only log lacks data until it has been rewritten"
        );
    }
    exit(server, position);
}

fn asks_for_save(settings: &Settings, options: Shutdown) -> bool {
    options.contains(Shutdown::SAVE)
        || !(options.contains(Shutdown::NOSAVE) || settings.save.is_empty())
}

fn exit(server: &Server, position: StoredPosition) -> ! {
    saves::discard_background_save(server);
    let stopped = aof::stop(server, position);
    server.leave();
    if let Err(error) = stopped {
        tracing::warn!(%error, "Stopped, but the append-only log could not be completed");
        std::process::exit(1);
    }
    tracing::info!("Stopped");
    std::process::exit(0)
}
