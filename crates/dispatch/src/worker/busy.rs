//! BUSY for the commands that were queued before a script passed `busy-reply-threshold`.
//!
//! Their runs are taken back and planned again, and planning then refuses them like new ones. WATCH and
//! the commands that end a watch are not refused. They are answered at once, and tasks tell the shards.

use ahash::HashMap;

use super::Worker;
use crate::dispatch::Task;

impl Worker {
    #[cold]
    pub(super) fn send_watch_changes(&mut self, key: usize) {
        for change in std::mem::take(&mut self.connections[key].watch_changes) {
            let (shards, if_overtaken) = (change.shards(), change.if_overtaken());
            let task = Task::job(shards, Box::new(|ctx| ctx.change_watch(change)));
            if self.send_alone(task).is_some() {
                if_overtaken();
            }
        }
    }

    #[cold]
    pub(super) fn retract_waiting_runs(&mut self) {
        self.busy_spells = self.shards.server.busy_spells();
        // The other workers may have nothing else to wake them.
        self.shards.mailboxes.iter().for_each(|mailbox| mailbox.ring());

        let (mut frozen, mut first_waiting) = (self.shards.freeze(), HashMap::default());
        frozen.for_each_waiting(|part| {
            if part.origin.worker == self.home {
                first_waiting.insert((part.origin.dispatch, part.origin.lane), part.unit);
            }
        });
        // For each lane, the retracted runs, each as its units and its index in `ends`.
        let (mut ends, mut by_lane) = (Vec::new(), HashMap::<_, Vec<_>>::default());
        for (id, dispatch) in &mut self.in_flight {
            for mut run in dispatch.retract(|lane| first_waiting.get(&(id, lane)).copied()) {
                for lane in run.lanes() {
                    by_lane.entry((id, lane)).or_default().push((run.units(), ends.len()));
                }
                ends.push(run.unexecuted());
            }
        }
        frozen.for_each_waiting(|mut part| {
            let lane = (part.origin.dispatch, part.origin.lane);
            let runs = (part.origin.worker == self.home).then(|| by_lane.remove(&lane)).flatten();
            for (units, end) in runs.into_iter().flatten() {
                part.retracted.push(units);
                if let Some(session) = part.session.as_mut().and_then(|session| session.take()) {
                    ends[end].session = Some(session);
                }
            }
        });
        drop(frozen);

        for end in ends {
            let replies_start = self.connections[end.connection].output.rope.end();
            self.end_run(end, replies_start);
        }
        // A pause cannot end before the script does, so it must now let SCRIPT KILL through.
        self.plan_paused_again();
    }
}
