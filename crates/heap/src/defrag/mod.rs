//! Active defragmentation: a thread that watches for waste, and has the shards move their data out
//! of sparse pages.
//!
//! A page holds blocks of many shards, since an idle shard is run by other threads too. So a pass
//! covers the whole server. It walks the keyspace twice, first for a census of the pages and then
//! to empty the sparsest. The shards take one short step at a time, in turn, and each step takes
//! the pass's state along, so that nothing needs a lock.
//!
//! - `trigger`: when a pass is due, and how hard it works.
//! - `pages`: which blocks move, and where to.
//! - `statistics`: INFO and the metrics.

mod pages;
mod statistics;
mod trigger;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use pages::{Census, Plan};
use slotwise_buffers::Exemption;
use slotwise_collections::defrag::{Defrag, Mover};
use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::keyspace::DefragCursor;
use slotwise_engine::{Counter, ShardSet};
pub use statistics::FAMILY;
use statistics::Statistics;
use trigger::{Reading, Trigger};

use crate::allocator::bytes_in_use;
use crate::lazy_free::{self, ask_for_pages, release_pages_if_asked};

const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// About as many blocks as a step looks at, which takes a fraction of a millisecond.
const STEP_BUDGET: usize = 2000;
/// A thread takes back the blocks that others have freed in its pages all at once, and with a cache
/// miss for each. So the threads are asked to after this many moves.
const MOVES_PER_RELEASE: u64 = 8192;
/// A thread keeps a few empty pages of each class through 32 releases, and the first release may
/// empty pages of threads that have had their turn.
const RELEASES_PER_PURGE: usize = 34;
/// A pass moves no more than resident memory divided by this.
const MOVED_SHARE: usize = 8;

/// Starts the thread. What is resident now counts as the empty server's.
pub fn start(shards: &Arc<Shards>) -> std::io::Result<()> {
    let defragmenter = Defragmenter {
        shards: Arc::clone(shards),
        waste_at_startup: resident().saturating_sub(bytes_in_use()),
        trigger: Trigger::new(),
    };
    thread::Builder::new().name("defrag".into()).spawn(move || defragmenter.run()).map(drop)
}

/// The resident memory that no file is behind, which leaves out the program's code.
fn resident() -> usize {
    crate::resident::resident().anonymous
}

struct Defragmenter {
    shards: Arc<Shards>,
    waste_at_startup: usize,
    trigger: Trigger,
}

/// The two walks of a pass.
trait Walk: Mover + Send + 'static {
    /// Whether the walk's blocks and keys count as hits and misses.
    const MOVES: bool;

    /// Does what a shard should not wait for, and gives the bytes that the walk takes.
    fn prepare_step(&mut self) -> usize;
}

impl Walk for Census {
    const MOVES: bool = false;

    fn prepare_step(&mut self) -> usize {
        self.reserve(STEP_BUDGET);
        self.heap_size()
    }
}

impl Walk for pages::Evacuation {
    const MOVES: bool = true;

    fn prepare_step(&mut self) -> usize {
        self.heap_size()
    }
}

impl Defragmenter {
    fn run(mut self) {
        loop {
            thread::sleep(CHECK_INTERVAL);
            while let Some(settings) = self.settings_if_active()
                && let reading = self.read()
                && self.trigger.check(reading, &settings)
            {
                Statistics::of(self.shards.server()).begin_pass(reading.effort(&settings));
                let has_gained = self.pass(&settings);
                Statistics::of(self.shards.server()).end_pass();
                if has_gained != Some(true) {
                    break;
                }
            }
        }
    }

    fn settings_if_active(&self) -> Option<Arc<Settings>> {
        let server = self.shards.server();
        Some(server.settings()).filter(|it| it.activedefrag && !server.status().is_loading)
    }

    fn read(&self) -> Reading {
        let used = bytes_in_use();
        let waste = resident().saturating_sub(used + self.waste_at_startup);
        Reading { used, waste, changes: self.shards.server().total(Counter::Changes) }
    }

    /// Whether the pass has freed memory by moving data, or `None` if it was switched off.
    fn pass(&mut self, settings: &Settings) -> Option<bool> {
        let start = self.purge();
        let tolerance = start.tolerance(settings);
        if start.waste <= tolerance {
            self.trigger.give_up(start, 0);
            return Some(false);
        }
        let census = self.walk(Census::default(), start)?;
        // The census misses some of the data that arrives meanwhile, and takes its place for free.
        let growth = bytes_in_use().saturating_sub(start.used);
        let Plan { removable, expected, evacuation } = census.plan(resident() / MOVED_SHARE);
        let removable = removable.saturating_sub(growth);
        if removable <= tolerance / 2 {
            self.trigger.give_up(start, start.waste.saturating_sub(removable));
            return Some(false);
        }
        #[cfg(target_os = "linux")]
        crate::huge_pages::keep_holes_open();
        self.walk(evacuation, start)?;
        let end = self.purge();
        let has_gained = start.waste.saturating_sub(end.waste) > expected / 4;
        if has_gained {
            self.trigger.go_on();
        } else {
            self.trigger.give_up(start, start.waste.min(end.waste));
        }
        Some(has_gained)
    }

    /// Shows every block of the keyspace to `walk`. `None` if defragmentation was switched off.
    fn walk<W: Walk>(&self, mut walk: W, start: Reading) -> Option<W> {
        let server = self.shards.server();
        let mut unfinished: Vec<_> =
            server.all_shards().iter().map(|shard| (shard, DefragCursor::default())).collect();
        let (mut reading, mut read_at) = (start, Instant::now());
        let (mut exemption, mut moves) = (Exemption::default(), 0);
        while !unfinished.is_empty() {
            let (round_began, mut longest) = (Instant::now(), Duration::ZERO);
            if read_at.elapsed() > CHECK_INTERVAL {
                (reading, read_at) = (self.read(), round_began);
            }
            let settings = self.settings_if_active()?;
            // As in Redis, the effort may rise during a pass, but does not ease off.
            let effort = reading.effort(&settings).max(start.effort(&settings));
            Statistics::of(server).effort = effort;
            for (shard, cursor) in std::mem::take(&mut unfinished) {
                exemption.set(walk.prepare_step());
                let step;
                (walk, step) = self.step(shard, cursor, walk);
                unfinished.extend(step.rest.map(|cursor| (shard, cursor)));
                longest = longest.max(step.time);
                moves += step.hits;
                if moves >= MOVES_PER_RELEASE {
                    self.release_pages();
                    moves = 0;
                }
            }
            thread::sleep((longest * 100 / effort as u32).saturating_sub(round_began.elapsed()));
        }
        Some(walk)
    }

    fn step<W: Walk>(&self, shard: usize, mut cursor: DefragCursor, mut walk: W) -> (W, Step) {
        self.shards.run(ShardSet::only(shard), move |ctx| {
            let began = Instant::now();
            let mut defrag = Defrag::new(&mut walk, STEP_BUDGET);
            let progress = ctx.defrag_step(shard, &mut cursor, &mut defrag);
            let (hits, time) = (defrag.hits, began.elapsed());
            let totals = &mut Statistics::of(ctx.server()).totals;
            totals.busy_time += time;
            if W::MOVES {
                totals.hits += hits;
                totals.misses += defrag.misses;
                totals.key_hits += std::mem::take(&mut cursor.key_hits);
                totals.key_misses += std::mem::take(&mut cursor.key_misses);
            }
            (walk, Step { rest: progress.err().map(|_| cursor), hits, time })
        })
    }

    /// Has each shard's thread let go of its empty pages, and hand in the frees that it has batched.
    fn release_pages(&self) {
        ask_for_pages();
        let (done, all_done) = crossbeam_channel::unbounded();
        for shard in self.shards.server().all_shards().iter() {
            let done = done.clone();
            self.shards.post(ShardSet::only(shard), move |_| {
                release_pages_if_asked();
                _ = done.send(());
            });
        }
        drop(done);
        all_done.iter().for_each(drop);
    }

    /// Gives every empty page back to the system, and reads what is left.
    fn purge(&self) -> Reading {
        mimalloc::collect(false);
        (0..RELEASES_PER_PURGE).for_each(|_| self.release_pages());
        lazy_free::purge();
        self.read()
    }
}

struct Step {
    /// Where the shard goes on, unless it has finished.
    rest: Option<DefragCursor>,
    hits: u64,
    time: Duration,
}
