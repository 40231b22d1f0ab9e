//! Work that other threads have posted. Jobs for the same shards run in the order posted.

use slotwise_engine::ShardSet;

use super::Worker;
use crate::dispatch::Task;
use crate::part::Job;

#[derive(Default)]
pub(super) struct Jobs {
    due: Vec<(ShardSet, Job)>,
    deferred: Vec<DeferredJob>,
}

/// A job that could not be queued at once, and that later ones could therefore overtake.
struct DeferredJob {
    dispatch: usize,
    shards: ShardSet,
    followers: Vec<Job>,
}

impl Jobs {
    pub(super) fn add(&mut self, shards: ShardSet, job: Job) {
        self.due.push((shards, job));
    }

    #[inline]
    pub(super) fn are_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Follows the return of any dispatch.
    #[inline]
    pub(super) fn release_followers_of(&mut self, dispatch: usize) {
        if let Some(index) = self.deferred.iter().position(|job| job.dispatch == dispatch) {
            let DeferredJob { shards, followers, .. } = self.deferred.swap_remove(index);
            self.due.splice(..0, followers.into_iter().map(|job| (shards, job)));
        }
    }
}

impl Worker {
    /// This happens once a tick, so that a stream of jobs leaves the sockets their turn.
    pub(super) fn dispatch_jobs(&mut self) {
        for (shards, job) in std::mem::take(&mut self.jobs.due) {
            if let Some(earlier) = self.jobs.deferred.iter_mut().find(|job| job.shards == shards) {
                earlier.followers.push(job);
            } else if let Some(dispatch) = self.send_alone(Task::job(shards, job)) {
                self.jobs.deferred.push(DeferredJob { dispatch, shards, followers: Vec::new() });
            }
        }
    }
}
