//! The destination's side of a task.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use slotwise_buffers::Buffer;
use slotwise_dispatch::Shards;
use slotwise_engine::{
    Address, Client, Endpoints, GlobalContext, Peer, Server, SharedState, SlotMap,
};

use super::applier::{Applier, Part};
use super::catch_up::CatchUp;
use super::channel::{Channel, ask_for_stage, syncslots};
use super::task::{Attempt, Operation, Plan, Stage};
use super::{Migrations, State, lifecycle, trim};

const MAIN: &str = "Main channel";
const SNAPSHOT: &str = "RDB channel";
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Short reads are joined up to this, so that the backlog is applied in batches.
const MIN_PIECE_LEN: usize = 128 * 1024;
/// How often the replicas are reminded of the task. One that restarts from its AOF has forgotten it.
const REMINDER_INTERVAL: Duration = Duration::from_secs(5);
/// How long the source's confirmation holds. A source that restarts takes no writes for twice as long.
const CONFIRMATION_LIFETIME: Duration = Duration::from_secs(1);

fn is_ready(shared: &SharedState) -> bool {
    shared.slots.as_ref().is_some_and(|map| map.is_up)
        && !shared.status.is_paused()
        && !shared.status.is_loading
}

/// Begins an attempt at the current import, unless it must wait or has been cancelled.
pub(super) fn begin(shards: &Shards) -> Option<Arc<Attempt>> {
    is_ready(&shards.server().shared()).then_some(())?;
    shards.run_global(|ctx| {
        let (map, mut state) = (ctx.shared().slots.clone()?, State::of(ctx.server()));
        let is_free = state.trims.is_empty() && is_ready(ctx.shared());
        let task = state.task.as_mut().filter(|task| is_free && task.is(Operation::Import))?;
        let source = lifecycle::owner_of(&map, &task.plan.slots).ok()??.into();
        task.plan = Arc::new(Plan { source, ..Plan::clone(&task.plan) });
        let slots = task.plan.slots.clone();
        // Whatever keys the slots have here are stale, and must not mix with the source's.
        if trim::count_keys(ctx, &slots) > 0 {
            let stale = trim::Trim::after(Arc::clone(&task.plan), Stage::Failed);
            state.trims.push_back(stale);
            return None;
        }
        Some(state.begin_attempt(Stage::Connecting, ctx.now()))
    })
}

pub(super) fn run(shards: &Arc<Shards>, attempt: &Arc<Attempt>) -> Result<()> {
    let server = shards.server();
    let mut main = open_main(server, attempt).context(MAIN)?;
    attempt.reach(server, Stage::OpeningSnapshot, Stage::SnapshotRequested)?;
    let snapshot = open_snapshot(server, attempt).context(SNAPSHOT)?;
    let its_attempt = Arc::clone(attempt);
    let client = shards.run_global(move |ctx| admit(ctx, &its_attempt))?;
    let backlog = load_snapshot(shards, attempt, &client, snapshot, &mut main)?;

    attempt.reach(server, Stage::ApplyingBacklog, Stage::Completed)?;
    let applier = Applier::new(shards, attempt, &client, Part::Stream);
    let deadline = CatchUp::new(shards, attempt, &mut main, applier).run(backlog).context(MAIN)?;
    let confirmed_until =
        confirm(server, attempt).context("The source may have resumed its writes")?;
    let deadline = deadline.map_or(confirmed_until, |it| it.min(confirmed_until));
    let attempt = Arc::clone(attempt);
    shards.run_global(move |ctx| take_over(ctx, &attempt, deadline))
}

/// The stream's end may have been sent long ago, by a source that has since restarted or cancelled.
/// So this asks whether the source still waits, and returns the time until which a claim may rely on that.
fn confirm(server: &Server, attempt: &Arc<Attempt>) -> Result<Instant> {
    let asked_at = Instant::now();
    let stage = ask_for_stage(server, &attempt.plan.source, attempt)?;
    ensure!(stage.as_deref() == Some(Stage::StreamEnded.name()), "it no longer waits for a claim");
    Ok(asked_at + CONFIRMATION_LIFETIME)
}

fn open(server: &Server, attempt: &Arc<Attempt>) -> Result<Channel> {
    let timeout = Duration::from_secs(server.settings().repl_timeout);
    Channel::open(server, &attempt.plan.source, attempt, timeout)
}

fn open_main(server: &Server, attempt: &Arc<Attempt>) -> Result<Channel> {
    let (mut main, plan) = (open(server, attempt)?, &attempt.plan);
    main.send(&syncslots(&["CONF", "NODE-ID", &plan.destination]))?;
    main.expect("+OK", "CLUSTER SYNCSLOTS CONF")?;
    attempt.reach(server, Stage::AskingForSlots, Stage::None)?;
    let bounds = plan.slots.ranges().flat_map(|range| <[_; 2]>::from(range.into_inner()));
    let bounds = Vec::from_iter(bounds.map(|slot| slot.to_string()));
    let mut sync = vec!["CLUSTER", "SYNCSLOTS", "SYNC", &plan.id];
    sync.extend(bounds.iter().map(String::as_str));
    loop {
        let reply = main.ask(&sync)?;
        if !reply.starts_with("-NOTREADY") {
            ensure!(
                reply == "+RDBCHANNELSYNCSLOTS",
                "Error reply to CLUSTER SYNCSLOTS SYNC: {reply}"
            );
            return Ok(main);
        }
        thread::park_timeout(5 * POLL_INTERVAL);
        attempt.check(server)?;
    }
}

fn open_snapshot(server: &Server, attempt: &Arc<Attempt>) -> Result<Channel> {
    let mut channel = open(server, attempt)?;
    channel.send(&syncslots(&["RDBCHANNEL", &attempt.plan.id]))?;
    channel.expect("+SLOTSSNAPSHOT", "CLUSTER SYNCSLOTS RDBCHANNEL")?;
    Ok(channel)
}

/// Makes way for the source's keys, and gives the client that is to write them.
fn admit(ctx: &mut GlobalContext, attempt: &Attempt) -> Result<Arc<Client>> {
    let (server, plan) = (ctx.server(), &attempt.plan);
    attempt.check(server)?;
    let source = crate::member(server, plan.source.as_bytes())
        .context("The source has been forgotten")?
        .endpoint;
    let port = if ctx.settings().tls_cluster { source.tls_port } else { source.port };
    let endpoints = Endpoints {
        peer: format!("{}:{port}", source.ip).into(),
        descriptor: -1,
        ..Endpoints::default()
    };
    let address = Address { id: server.clients.new_id(), worker: 0 };
    let client = server.clients.add(address, endpoints, ctx.now());
    client.link_to(Peer::Source);
    attempt.with_task(server, |task| task.clients.push(Arc::clone(&client)))?;
    attempt.reach(server, Stage::Accumulating, Stage::SnapshotUnderWay)?;
    trim::hide_strangers(ctx);
    trim::announce(ctx, &plan.opening_notice());
    Ok(client)
}

/// Applies the snapshot, and returns the writes that have arrived meanwhile.
fn load_snapshot<'a>(
    shards: &'a Shards,
    attempt: &Arc<Attempt>,
    client: &Arc<Client>,
    mut snapshot: Channel,
    main: &mut Channel,
) -> Result<Backlog<'a>> {
    let (server, is_done) = (shards.server(), AtomicBool::new(false));
    thread::scope(|scope| {
        let accumulate = || accumulate(server, main, &is_done).context(MAIN);
        let reader =
            thread::Builder::new().name("import".into()).spawn_scoped(scope, accumulate)?;
        let mut load = || {
            let mut applier = Applier::new(shards, attempt, client, Part::Snapshot);
            let mut reminded = Instant::now();
            while !applier.has_ended && !reader.is_finished() {
                applier.feed(&snapshot.receive()?)?;
                snapshot.ensure_alive()?;
                if reminded.elapsed() >= REMINDER_INTERVAL {
                    remind_replicas(shards, attempt);
                    reminded = Instant::now();
                }
            }
            applier.finish()
        };
        let loaded = load().context(SNAPSHOT);
        is_done.store(true, Relaxed);
        // The reader finishes early only with an error, so a snapshot that was cut short is never taken for whole.
        let backlog = reader.join().expect("a panic aborts");
        loaded.and(backlog)
    })
}

fn remind_replicas(shards: &Shards, attempt: &Arc<Attempt>) {
    let attempt = Arc::clone(attempt);
    shards.post_global(move |ctx| {
        if attempt.check(ctx.server()).is_ok() {
            trim::announce(ctx, &attempt.plan.opening_notice());
        }
    });
}

/// The writes that wait for the snapshot to be applied.
pub(super) struct Backlog<'a> {
    migrations: &'a Migrations,
    pieces: VecDeque<Buffer>,
}

impl Backlog<'_> {
    pub(super) fn size(&self) -> usize {
        self.migrations.input.load(Relaxed)
    }

    fn push(&mut self, piece: Buffer) {
        let size = self.migrations.input.fetch_add(piece.len(), Relaxed) + piece.len();
        self.migrations.input_peak.fetch_max(size, Relaxed);
        match self.pieces.back_mut() {
            Some(last) if last.len() < MIN_PIECE_LEN => last.extend_from_slice(&piece),
            _ => self.pieces.push_back(piece),
        }
    }

    pub(super) fn pop(&mut self) -> Option<Buffer> {
        self.pieces
            .pop_front()
            .inspect(|piece| _ = self.migrations.input.fetch_sub(piece.len(), Relaxed))
    }
}

impl Drop for Backlog<'_> {
    fn drop(&mut self) {
        self.migrations.input.store(0, Relaxed);
    }
}

/// Reads the stream until `is_done`. Past the limit for a replica, the rest is left to wait at the source.
fn accumulate<'a>(
    server: &'a Server,
    main: &mut Channel,
    is_done: &AtomicBool,
) -> Result<Backlog<'a>> {
    let mut backlog = Backlog { migrations: Migrations::of(server), pieces: VecDeque::new() };
    while !is_done.load(Relaxed) {
        let limit = server.settings().replica_output_limit().hard;
        if limit > 0 && backlog.size() as u64 >= limit {
            thread::sleep(POLL_INTERVAL);
        } else {
            backlog.push(main.receive()?);
        }
    }
    Ok(backlog)
}

fn take_over(ctx: &mut GlobalContext, attempt: &Attempt, deadline: Instant) -> Result<()> {
    attempt.check(ctx.server())?;
    ensure!(
        Instant::now() < deadline,
        "The source may have resumed its writes, since its confirmation is old or cluster-slot-migration-write-pause-timeout has nearly passed"
    );
    // The bus may know more than the shards have been told.
    let source = crate::member(ctx.server(), attempt.plan.source.as_bytes());
    ensure!(
        source.is_some_and(|it| (&attempt.plan.slots - &it.slots).is_empty()),
        "The slots have a new owner"
    );
    attempt.reach(ctx.server(), Stage::TakingOver, Stage::Completed)?;
    let refusal = crate::claim_slots(ctx, &attempt.plan.slots).err();
    // The claim stands even if nodes.conf could not be written, so only the map can tell.
    let serves_them = |map: &Arc<SlotMap>| (&attempt.plan.slots - &map.served).is_empty();
    if !attempt.is_over() && ctx.shared().slots.as_ref().is_some_and(serves_them) {
        lifecycle::complete(ctx);
    } else if !attempt.is_over() {
        let reason = refusal.as_ref().map_or(&b"The claim has had no effect"[..], AsRef::as_ref);
        lifecycle::fail(ctx, &String::from_utf8_lossy(reason));
    }
    Ok(())
}
