//! The thread that works on tasks. It does one thing at a time, so an attempt begins only after the
//! previous one's commands have stopped and its keys are gone.

use std::io;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use slotwise_dispatch::Shards;

use super::task::{Operation, Stage};
use super::{Migrations, State, doubt, export, import, lifecycle, trim};

/// How often work that has to wait is looked at again.
const INTERVAL: Duration = Duration::from_millis(20);

/// Call this on a member of a cluster, before its data is loaded.
pub(crate) fn start(shards: &Arc<Shards>) -> io::Result<()> {
    let weak = Arc::downgrade(shards);
    let driver = thread::Builder::new().name("migration".into()).spawn(move || {
        while let Some(is_idle) = weak.upgrade().map(|shards| !work(&shards)) {
            if is_idle { thread::park() } else { thread::park_timeout(INTERVAL) }
        }
    })?;
    Migrations::of(shards.server()).driver.get_or_init(|| driver.thread().clone());
    Ok(())
}

/// False if there is nothing to come back to.
fn work(shards: &Arc<Shards>) -> bool {
    let server = shards.server();
    if trim::is_due(server) {
        let status = server.status();
        if !status.is_paused() && !status.is_loading {
            shards.run_global(trim::step);
        }
        if trim::is_due(server) {
            return true;
        }
    }
    let state = State::of(server);
    let Some(task) = &state.task else { return false };
    let (operation, attempt, retry_at) = (task.plan.operation, task.attempt.clone(), task.retry_at);
    let is_taken_up = task.stage == Stage::StreamEnded;
    drop(state);
    let attempt = match operation {
        Operation::Export => attempt,
        Operation::Import if retry_at.is_some_and(|at| Instant::now() < at) => None,
        Operation::Import => import::begin(shards),
    };
    if let Some(attempt) = attempt {
        let outcome = match operation {
            Operation::Export if is_taken_up => {
                doubt::inquire(shards, &attempt, None);
                Ok(())
            }
            Operation::Export => export::run(shards, &attempt),
            Operation::Import => import::run(shards, &attempt),
        };
        outcome.unwrap_or_else(|error| lifecycle::give_up(shards, &attempt, error));
        // The attempt's own waits may have used up the call that its end made.
        Migrations::wake(server);
    }
    true
}
