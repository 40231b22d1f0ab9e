//! Putting the parts' replies and effects back into the order that one thread would have given them.

use std::sync::Arc;

use slotwise_engine::{
    ContextInit, DispatchContext, Effect, EffectKind, Effects, Position, Server, SharedState,
};
use slotwise_resp::{Protocol, Reply, parse_integer, take_line, take_reply};

use super::{Dispatch, Run, Step};
use crate::effect_log::Submission;
use crate::entry::Entry;
use crate::execute::reply_limit;
use crate::message::{self, Mail, RunEnd};
use crate::part::{Op, Part};
use crate::writes::Write;

/// Room for the replies to a pipeline of writes, which are stitched a few bytes at a time.
const USUAL_REPLIES_SIZE: usize = 256;

impl Dispatch {
    fn returned(&self, lane: usize) -> &Part {
        self.lanes[lane].as_deref().expect("the run's lanes are back")
    }

    /// Appends an answered run's replies to `out`.
    pub(crate) fn stitch(
        &mut self,
        run: &mut Run,
        server: &Server,
        shared: &Arc<SharedState>,
        out: &mut Vec<u8>,
    ) -> RunEnd {
        if let Some(lane) = run.loan {
            run.session = self.part(lane).session.take();
        }
        let (lane, last_call) = run.last_call;
        if !self.returned(lane).results.has_run(last_call) {
            return run.unexecuted();
        }
        let mut has_overflowed =
            run.lanes().any(|lane| self.returned(lane).results.overflowed.contains(&run.client));
        match self.steps[run.steps.clone()] {
            _ if has_overflowed => {}
            [Step::Reduce(call)] => has_overflowed = self.reduce(run, call, server, shared, out),
            ref steps => self.follow(steps, out),
        }
        let blocked = self.returned(lane).results.blocked(last_call);
        RunEnd { is_stale: false, has_overflowed, blocked, ..run.unexecuted() }
    }

    #[inline]
    fn follow(&self, steps: &[Step], out: &mut Vec<u8>) {
        let replies = |lane, calls| self.returned(lane).results.replies(calls);
        // For each lane, what is left of the array that is being taken apart.
        let (mut total, mut elements) = (0, Vec::new());
        for step in steps {
            match *step {
                Step::Literal(ref bytes) => {
                    out.extend_from_slice(&self.literals.as_bytes()[bytes.clone()])
                }
                Step::Replies { lane, ref calls } => {
                    out.extend_from_slice(replies(lane, calls.clone()))
                }
                Step::Picks(ref picks) => {
                    for &(lane, call) in &self.picks[picks.clone()] {
                        let (lane, call) = (lane as usize, call as usize);
                        out.extend_from_slice(replies(lane, call..call + 1));
                    }
                }
                Step::Array { lane, call } => {
                    elements.resize(self.shard_count, &[][..]);
                    elements[lane] = replies(lane, call..call + 1);
                    take_line(&mut elements[lane]);
                }
                Step::Elements(ref pieces) => {
                    for &lane in &self.piece_lanes[pieces.clone()] {
                        out.extend_from_slice(take_reply(&mut elements[usize::from(lane)]));
                    }
                }
                Step::Addend { lane, call } => {
                    let digits = replies(lane, call..call + 1)[1..].trim_ascii_end();
                    total += parse_integer(digits).expect("a piece never refuses");
                }
                Step::Total => {
                    let mut reply = Reply::appending_to(std::mem::take(out), Protocol::Resp2);
                    reply.integer(std::mem::take(&mut total));
                    *out = reply.into_bytes();
                }
                Step::Reduce(_) => unreachable!("a gather is a run of its own"),
            }
        }
    }

    /// True if the reply has passed the client's hard output limit.
    #[inline(never)]
    fn reduce(
        &mut self,
        run: &mut Run,
        call: usize,
        server: &Server,
        shared: &Arc<SharedState>,
        out: &mut Vec<u8>,
    ) -> bool {
        let unit = self.returned(0).calls[call].position.unit;
        let shares =
            run.lanes().filter_map(|lane| self.part(lane).results.take_share(unit)).collect();
        let part = self.returned(0);
        let Op::Map(command) = part.calls[call].op else { unreachable!("a reduce names its map") };
        let (shards, effects) = (&mut Vec::new(), &mut Effects::default());
        let init = ContextInit::without_shards(server, shared, part.micros, shards, effects);
        let mut ctx = DispatchContext::new(init);
        ctx.attach(run.session.take().expect("a gather has its session"));
        let mut reply = Reply::appending_to(std::mem::take(out), ctx.caller().protocol);
        let start = reply.mark();
        reply.limit(reply_limit(&ctx, ctx.caller()));
        ctx.reduce(
            command,
            &part.requests.slices(part.calls[call].args.clone()),
            shares,
            &mut reply,
        );
        let has_overflowed = reply.take_dropped();
        if has_overflowed {
            reply.rewind(start);
        }
        (*out, run.session) = (reply.into_bytes(), ctx.detach());
        has_overflowed
    }

    /// Merges the effects and replies of a sequenced group that is back.
    pub(crate) fn make_entry(
        &mut self,
        index: usize,
        server: &Server,
        shared: &Arc<SharedState>,
        worker: usize,
    ) -> Submission {
        let mut runs = std::mem::take(&mut self.groups[index].runs);
        let (mut mail, mut applied) = (Vec::with_capacity(runs.len()), None);
        for mut run in runs.drain(..) {
            let mut replies = Vec::with_capacity(USUAL_REPLIES_SIZE);
            let end = self.stitch(&mut run, server, shared, &mut replies);
            if let Some(mut position) = run.applies.filter(|_| !end.is_stale) {
                // A transaction may have selected another database.
                position.db =
                    end.session.as_ref().map_or(position.db, |session| session.caller().db);
                applied = Some(position);
            }
            // A run's replies sort before its effects, as a client sees its reply before its own message.
            let position = Position { unit: run.units.start, call: 0 };
            mail.push((position, worker, Mail::Released { replies, end }));
        }
        self.groups[index].runs = runs;
        let group = &self.groups[index];
        let parts = || group.lanes().map(|lane| self.returned(lane));
        let has_diverged = applied.is_some() && parts().any(Part::has_failed_replay);
        let numbers: Vec<_> = parts().flat_map(|part| &part.numbers).copied().collect();
        let mut writes = Vec::with_capacity(parts().map(|part| part.effects.list.len()).sum());
        let (mut markers, mut rest, mut passed) = (Vec::new(), self.lanes.iter_mut(), 0);
        for lane in group.lanes() {
            let part = rest.nth(lane - passed).and_then(Option::as_mut).expect("the group is back");
            passed = lane + 1;
            markers.append(&mut part.effects.markers);
            for Effect { position, kind } in part.effects.list.drain(..) {
                match kind {
                    EffectKind::Write { db, command, is_expiry, targets } => writes.push(Write {
                        position,
                        db,
                        is_expiry,
                        targets: targets & part.targets,
                        command: &part.effects.commands.as_bytes()[command],
                    }),
                    other => message::address(other, part.micros, |worker, item| {
                        mail.push((position, worker, item))
                    }),
                }
            }
        }
        let mut entry = Entry::new(writes, mail, markers, applied);
        entry.has_diverged = has_diverged;
        Submission { numbers, publishes: group.publishes, entry }
    }
}
