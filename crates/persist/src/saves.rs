//! The snapshot file: when it is written, and what follows from success and failure.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use slotwise_config::SavePoint;
use slotwise_dispatch::Shards;
use slotwise_engine::metrics::{Metric, Metrics};
use slotwise_engine::{Context, Counter, Encoding, Error, GlobalContext, Info, InfoValue, Server};

use crate::background::{BackgroundSnapshot, Purpose, RunningSnapshot};
use crate::rdb_file::{Preamble, RdbFile};
use crate::{Draft, Persistence, StoredPosition, held, position};

/// How long a save point waits after a failure before it tries again.
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// Redis gives no reason either. The reason is in the server log.
pub(crate) const SAVE_FAILED: Error = Error::new("ERR");

#[derive(Default)]
pub(crate) struct Saves {
    /// Unix time in seconds of the last save or, before any, of the start.
    pub(crate) last_time: u64,
    /// The change count that the file reflects.
    saved_changes: u64,
    /// Snapshots are numbered as they are taken.
    taken: u64,
    pub(crate) is_scheduled: bool,
    pub(crate) attempts: u64,
    failures_in_a_row: u64,
    last_failure: Option<Instant>,
    last_duration: Option<Duration>,
}

impl Saves {
    pub(crate) fn of(server: &Server) -> MutexGuard<'_, Self> {
        Persistence::of(server).saves.lock()
    }

    /// What has been loaded needs no saving.
    pub(crate) fn note_loaded(&mut self, ctx: &Context) {
        (self.last_time, self.saved_changes) = (ctx.now() / 1000, ctx.change_count());
    }
}

/// The data at one instant, on its way to the file.
pub(crate) struct Snapshot {
    number: u64,
    changes: u64,
    path: PathBuf,
    /// Unix time in milliseconds, and a timer that started then.
    taken_at: (u64, Instant),
}

impl Snapshot {
    pub(crate) fn take(ctx: &Context) -> Self {
        let mut saves = Saves::of(ctx.server());
        saves.taken += 1;
        Self {
            number: saves.taken,
            changes: ctx.change_count(),
            path: ctx.settings().dbfilename.clone().into(),
            taken_at: (ctx.now(), Instant::now()),
        }
    }

    /// Makes `draft` the file, unless a later snapshot has got there first.
    pub(crate) fn publish(&self, server: &Server, draft: Draft) -> io::Result<()> {
        let mut published = Persistence::of(server).published.lock();
        if *published < self.number {
            draft.publish(&self.path)?;
            *published = self.number;
            let ((started, timer), mut saves) = (self.taken_at, Saves::of(server));
            saves.last_time = (started + timer.elapsed().as_millis() as u64) / 1000;
            saves.saved_changes = self.changes;
            (saves.failures_in_a_row, saves.last_failure) = (0, None);
        }
        Ok(())
    }

    fn write_keys(
        &self,
        preamble: Preamble,
        ctx: &mut GlobalContext,
    ) -> io::Result<RdbFile<Draft>> {
        let name = temporary_name(&format!("save-{}", self.number));
        let draft = Draft::create(Persistence::of(ctx.server()).disk(), name)?;
        let mut file = RdbFile::begin(draft, preamble)?;
        ctx.save_all(Encoding::RDB, |chunk| file.add(chunk))?;
        Ok(file)
    }

    fn log_failure(&self, error: &io::Error) {
        tracing::warn!(file = %self.path.display(), %error, "Saving failed");
    }
}

/// Writes the file before anything else happens.
pub(crate) fn save_at(ctx: &mut GlobalContext, position: &StoredPosition) -> io::Result<()> {
    let snapshot = Snapshot::take(ctx);
    (snapshot.write_keys(Preamble::new(ctx, false).at(position), ctx))
        .and_then(|file| snapshot.publish(ctx.server(), file.finish()?))
        .inspect_err(|error| snapshot.log_failure(error))?;
    tracing::info!("DB saved on disk");
    accept_writes(ctx);
    Ok(())
}

/// As [`save_at`], but if only the effect log knows the position, the AOF's thread completes the
/// file. Should that fail, the thread turns the reply that it holds for `client` into an error.
pub(crate) fn save(ctx: &mut GlobalContext, client: Option<u64>) -> io::Result<()> {
    if let Some(position) = StoredPosition::outside_stream(ctx) {
        return save_at(ctx, &position);
    }
    let snapshot = Snapshot::take(ctx);
    let file = (snapshot.write_keys(Preamble::new(ctx, false).awaiting_position(), ctx))
        .inspect_err(|error| snapshot.log_failure(error))?;
    // The client's next write must not be refused, and the AOF's thread cannot wait for the shards.
    let had_failed = ctx.status().save_failed;
    accept_writes(ctx);
    position::with_position(ctx, move |shards, position, mail| {
        let server = shards.server();
        let Err(error) =
            file.finish_at(&position).and_then(|draft| snapshot.publish(server, draft))
        else {
            return tracing::info!("DB saved on disk");
        };
        snapshot.log_failure(&error);
        if let Some(client) = client {
            mail.iter_mut().for_each(|delivery| delivery.fail(client, &SAVE_FAILED));
        }
        if had_failed {
            shards.post_global(|ctx| ctx.change_status(|status| status.save_failed = true));
        }
    });
    Ok(())
}

/// No other background snapshot may be running.
pub(crate) fn start_background_save(ctx: &mut GlobalContext) -> io::Result<()> {
    let shards = Persistence::of(ctx.server()).shards();
    let (snapshot, preamble) = (Snapshot::take(ctx), Preamble::new(ctx, false));
    let position = position::promise(ctx);
    let write = move |background: &mut BackgroundSnapshot| {
        let disk = Persistence::of(shards.server()).disk();
        let draft =
            background.unless_cancelled(|| Draft::create(disk, temporary_name("bgsave")))?;
        let mut file = RdbFile::begin(draft, preamble.at(&position()))?;
        background.copy_to(|chunk| file.add(chunk))?;
        let draft = file.finish()?;
        background.unless_cancelled(|| snapshot.publish(shards.server(), draft))
    };
    let started = Instant::now();
    let conclude = move |ctx: &mut GlobalContext, outcome: io::Result<()>| {
        Saves::of(ctx.server()).last_duration = Some(started.elapsed());
        match outcome {
            Ok(()) => {
                tracing::info!(took = ?started.elapsed(), "Background saving terminated with success");
                accept_writes(ctx);
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                tracing::info!("Background saving was cancelled");
            }
            Err(error) => mark_failed(ctx, &error),
        }
    };
    let mut saves = Saves::of(ctx.server());
    (saves.is_scheduled, saves.attempts) = (false, saves.attempts + 1);
    drop(saves);
    tracing::info!("Background saving started");
    BackgroundSnapshot::start(ctx, Purpose::Snapshot, Encoding::RDB, write, conclude)
        .inspect_err(|error| mark_failed(ctx, error))
}

pub(crate) fn temporary_name(kind: &str) -> PathBuf {
    format!("temp-{kind}-{}.rdb", std::process::id()).into()
}

pub(crate) fn background_save(server: &Server) -> Option<Arc<RunningSnapshot>> {
    RunningSnapshot::of(server).filter(|running| running.purpose == Purpose::Snapshot)
}

/// Keeps a background save from replacing the file with data that is out of date.
pub(crate) fn cancel_background_save(server: &Server) {
    if let Some(running) = background_save(server) {
        running.cancel();
    }
}

/// Removes a background save's temporary files, for a process that is about to exit, whose saving
/// thread will not get to tidy up.
pub(crate) fn discard_background_save(server: &Server) {
    if RunningSnapshot::of(server).is_some() {
        _ = Persistence::of(server).disk().remove(&held::temporary_name());
    }
    if let Some(running) = background_save(server) {
        running.cancel();
        // The temporary file may not have been created yet, or be gone already.
        _ = Persistence::of(server).disk().remove(&temporary_name("bgsave"));
    }
}

/// Accepts writes again, after a save that has succeeded.
fn accept_writes(ctx: &mut GlobalContext) {
    ctx.change_status(|status| status.save_failed = false);
}

fn mark_failed(ctx: &mut GlobalContext, error: &io::Error) {
    tracing::warn!(file = ctx.settings().dbfilename, %error, "Background saving failed");
    let mut saves = Saves::of(ctx.server());
    saves.failures_in_a_row += 1;
    saves.last_failure = Some(Instant::now());
    ctx.change_status(|status| status.save_failed = true);
}

/// With save points, the file is emptied too, so that a crash cannot bring the data back.
pub(crate) fn after_flushall(ctx: &mut GlobalContext) {
    cancel_background_save(ctx.server());
    if !ctx.settings().save.is_empty() && !ctx.status().is_loading {
        // The save waits for the end of the call, or the file would have half of a transaction. A
        // failure is only logged, since the flush has happened either way.
        ctx.finally(|ctx| _ = save(ctx, None));
    }
}

/// Starts a background save if one is scheduled or a save point is reached.
pub(crate) fn start_if_due(shards: &Shards, now: u64) {
    let server = shards.server();
    if is_due(server, now) {
        shards.run_global(|ctx| {
            if is_due(ctx.server(), ctx.now()) {
                // A failure is logged, and the save is tried again.
                _ = start_background_save(ctx);
            }
        });
    }
}

fn is_due(server: &Server, now: u64) -> bool {
    let (settings, is_free) = (server.settings(), RunningSnapshot::can_start(server));
    let points = if server.status().is_data_partial() { &[][..] } else { &settings.save };
    let saves = Saves::of(server);
    let age = (now / 1000).saturating_sub(saves.last_time);
    let changes = server.total(Counter::Changes).saturating_sub(saves.saved_changes);
    let is_reached = |point: &SavePoint| age > point.seconds && changes >= point.changes;
    is_free
        && saves.last_failure.is_none_or(|at| at.elapsed() > RETRY_DELAY)
        && (saves.is_scheduled || points.iter().any(is_reached))
}

pub(crate) fn report(ctx: &Context, info: &mut Info) {
    let (snapshot, bgsave) = (RunningSnapshot::of(ctx.server()), background_save(ctx.server()));
    let saves = Saves::of(ctx.server());
    let seconds =
        |duration: Option<Duration>| duration.map_or(-1, |duration| duration.as_secs() as i64);
    let mut field = |name, value: &dyn InfoValue| info.field("Persistence", name, value);
    let (saved, total) =
        snapshot.map_or((0, 0), |running| (running.keys_saved.load(Relaxed), running.keys));
    field("current_fork_perc", &format_args!("{:.2}", 100.0 * saved as f64 / total.max(1) as f64));
    field("current_save_keys_processed", &saved);
    field("current_save_keys_total", &total);
    field("rdb_changes_since_last_save", &(ctx.change_count() - saves.saved_changes));
    field("rdb_bgsave_in_progress", &u8::from(bgsave.is_some()));
    field("rdb_last_save_time", &saves.last_time);
    field("rdb_last_bgsave_status", &if ctx.status().save_failed { "err" } else { "ok" });
    field("rdb_last_bgsave_time_sec", &seconds(saves.last_duration));
    field("rdb_current_bgsave_time_sec", &seconds(bgsave.map(|running| running.started.elapsed())));
    field("rdb_saves", &saves.attempts);
    field("rdb_saves_consecutive_failures", &saves.failures_in_a_row);
}

pub(crate) fn report_metrics(server: &Server, metrics: &mut Metrics) {
    metrics.set(Metric::SnapshotInProgress, background_save(server).is_some());
    metrics.set(Metric::SnapshotFailing, server.status().save_failed);
    let saves = Saves::of(server);
    let changes = server.total(Counter::Changes).saturating_sub(saves.saved_changes);
    metrics.set(Metric::UnsavedChanges, changes);
    metrics.set(Metric::SnapshotTime, saves.last_time);
    metrics.set(Metric::Snapshots, saves.attempts);
    if let Some(duration) = saves.last_duration {
        metrics.set(Metric::SnapshotDuration, duration);
    }
}
