//! When a module's timers and threads may have the shards.
//!
//! Timers and threads wait while data is loading. They run during a pause, since most only read,
//! and the API has a module ask `AvoidReplicaTraffic` before it writes. But after a write during a
//! pause they wait for the pause's end: otherwise replicas would never catch up, and a failover
//! would never finish.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use slotwise_engine::Context;

/// How long a timer or thread that must wait sleeps before its next attempt.
pub(crate) const RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// Whether a timer or thread has written during the current pause. Used only while all shards are
/// held.
static WROTE_IN_PAUSE: AtomicBool = AtomicBool::new(false);

/// Runs a timer's or a thread's `work`, unless the work must wait. Returns whether the work ran.
/// All shards must be held.
pub(crate) fn attempt(engine: &mut Context, work: impl FnOnce(&mut Context)) -> bool {
    let status = engine.status();
    let is_paused = status.is_paused();
    if status.is_loading || (is_paused && WROTE_IN_PAUSE.load(Relaxed)) {
        return false;
    }
    let changes = is_paused.then(|| engine.change_count());
    work(engine);
    WROTE_IN_PAUSE.store(changes.is_some_and(|before| before != engine.change_count()), Relaxed);
    true
}
