//! `oom-score-adj`: how readily Linux kills the process when the machine runs out of memory.

use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use slotwise_config::{OomScoreAdj, Settings};
use slotwise_dispatch::Shards;

const FILE: &str = "/proc/self/oom_score_adj";
const ROLE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The score that the process had before it was adjusted, if it has been.
static ORIGINAL: Mutex<Option<i64>> = Mutex::new(None);

pub(crate) fn adjust(settings: &Settings) -> io::Result<()> {
    let mut original = ORIGINAL.lock().expect("a panic aborts");
    let base = match *original {
        Some(score) => score,
        None if settings.oom_score_adj == OomScoreAdj::No => return Ok(()),
        None => fs::read_to_string(FILE)?.trim().parse().map_err(io::Error::other)?,
    };
    let value = settings.oom_score_adj_values[usize::from(settings.replicaof.is_some())];
    let score = match settings.oom_score_adj {
        OomScoreAdj::No => base,
        OomScoreAdj::Relative => base + value,
        OomScoreAdj::Absolute => value,
    };
    fs::write(FILE, score.clamp(-1000, 1000).to_string())?;
    *original = (settings.oom_score_adj != OomScoreAdj::No).then_some(base);
    Ok(())
}

/// Adjusts the score at the start, and after each change between primary and replica.
pub(crate) async fn follow_role(shards: Arc<Shards>) {
    let mut was_replica = None;
    loop {
        let settings = shards.server().settings();
        let is_replica = settings.replicaof.is_some();
        let role = (settings.oom_score_adj != OomScoreAdj::No).then_some(is_replica);
        if std::mem::replace(&mut was_replica, role) != role
            && let Err(error) = adjust(&settings)
        {
            tracing::warn!(%error, "cannot adjust the OOM score");
        }
        drop(settings);
        tokio::time::sleep(ROLE_CHECK_INTERVAL).await;
    }
}
