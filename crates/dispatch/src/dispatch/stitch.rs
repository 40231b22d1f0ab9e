//! Putting the parts' replies and effects back into the order that one thread would have given them.

use std::ops::Range;
use std::sync::Arc;

use slotwise_buffers::{Buffer, Rope, Working};
use slotwise_engine::{DispatchContext, Effect, EffectKind, Position, Server, SharedState};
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
        out: &mut Rope,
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
        let mut steps = run.steps.clone();
        while !has_overflowed && let Some(call) = self.follow(&mut steps, out) {
            has_overflowed = self.reduce(run, call, server, shared, out);
        }
        let blocked = self.returned(lane).results.blocked(last_call);
        let postponement = self.part(lane).results.take_postponement(last_call);
        RunEnd { is_stale: false, has_overflowed, blocked, postponement, ..run.unexecuted() }
    }

    /// Takes `steps` until one is a reduce, and returns that one's call.
    #[inline]
    fn follow(&self, steps: &mut Range<usize>, out: &mut Rope) -> Option<usize> {
        let results = |lane| &self.returned(lane).results;
        let copy = |out: &mut Rope, lane, calls| {
            out.extend_from(results(lane).replies.rope(), results(lane).offsets(calls));
        };
        // For each lane, where the next element lies of the array that is being taken apart.
        let (mut total, mut elements) = (0, Vec::new());
        for step in steps {
            match self.steps[step] {
                Step::Literal(ref bytes) => {
                    out.extend_from_slice(&self.literals.as_bytes()[bytes.clone()])
                }
                Step::Replies { lane, ref calls } => copy(out, lane, calls.clone()),
                Step::Picks(ref picks) => {
                    for &(lane, call) in &self.picks[picks.clone()] {
                        copy(out, lane as usize, call as usize..call as usize + 1);
                    }
                }
                Step::Array { lane, call } => {
                    let (rope, offsets) =
                        (results(lane).replies.rope(), results(lane).offsets(call..call + 1));
                    let mut rest = &rope.plain()[offsets.start..];
                    take_line(&mut rest);
                    elements.resize(self.shard_count, (rope, rest));
                    elements[lane] = (rope, rest);
                }
                Step::Elements(ref pieces) => {
                    for &lane in &self.piece_lanes[pieces.clone()] {
                        let (rope, rest) = &mut elements[usize::from(lane)];
                        take_element(rope, rest, out);
                    }
                }
                Step::Addend { lane, call } => {
                    let digits = results(lane).plain_reply(call)[1..].trim_ascii_end();
                    total += parse_integer(digits).expect("a piece never refuses");
                }
                Step::Total => {
                    let mut reply = Reply::appending_to(std::mem::take(out), Protocol::Resp2);
                    reply.integer(std::mem::take(&mut total));
                    *out = reply.into_rope();
                }
                Step::Reduce(call) => return Some(call),
            }
        }
        None
    }

    /// True if the reply has passed the client's hard output limit.
    #[inline(never)]
    fn reduce(
        &mut self,
        run: &mut Run,
        call: usize,
        server: &Server,
        shared: &Arc<SharedState>,
        out: &mut Rope,
    ) -> bool {
        let unit = self.returned(0).calls[call].position.unit;
        let shares =
            run.lanes().filter_map(|lane| self.part(lane).results.take_share(unit)).collect();
        let part = self.returned(0);
        let Op::Map(command) = part.calls[call].op else { unreachable!("a reduce names its map") };
        let args = part.requests.slices(part.calls[call].args.clone());
        DispatchContext::without_shards(server, shared, part.micros, |ctx| {
            match run.session.take() {
                Some(session) => ctx.attach(session),
                None => ctx.set_caller(part.calls[call].caller),
            }
            let mut reply = Reply::appending_to(std::mem::take(out), ctx.caller().protocol);
            let start = reply.mark();
            reply.limit(reply_limit(ctx, ctx.caller()));
            ctx.reduce(command, &args, shares, &mut reply);
            let has_overflowed = reply.take_dropped();
            if has_overflowed {
                reply.rewind(start);
            }
            (*out, run.session) = (reply.into_rope(), ctx.detach());
            has_overflowed
        })
    }

    /// Merges the effects and replies of a sequenced group that is back.
    pub(crate) fn make_entry(
        &mut self,
        index: usize,
        server: &Server,
        shared: &Arc<SharedState>,
        worker: usize,
    ) -> Submission {
        let _working = Working::begin();
        let mut runs = std::mem::take(&mut self.groups[index].runs);
        let (mut mail, mut applied) = (Vec::with_capacity(runs.len()), None);
        for mut run in runs.drain(..) {
            let mut replies = Rope::from(Buffer::with_capacity(USUAL_REPLIES_SIZE));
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
        let mut writes = Buffer::with_capacity(parts().map(|part| part.effects.list.len()).sum());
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
                        source: part.effects.commands.rope(),
                        command,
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

/// Moves a string or a null to `out` from `rest`, which is the end of the plain bytes of `rope`.
#[inline(always)]
fn take_element(rope: &Rope, rest: &mut &[u8], out: &mut Rope) {
    if rope.shared_len() == 0 {
        return out.extend_from_slice(take_reply(rest));
    }
    let (start, mut body) = (rope.end() - rest.len(), *rest);
    take_line(&mut body);
    if rope.has_piece_at(rope.end() - body.len()) {
        *rest = &body[b"\r\n".len()..];
    } else {
        take_reply(rest);
    }
    out.extend_from(rope, start..rope.end() - rest.len());
}
