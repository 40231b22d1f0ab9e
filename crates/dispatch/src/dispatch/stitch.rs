//! Putting the parts' replies and effects back into the order that one thread would have given them.

use std::ops::Range;

use slotwise_engine::{Blocked, Effect, EffectKind, Position, Session};
use slotwise_resp::{Protocol, Reply, parse_integer, take_line, take_reply};

use super::{Dispatch, Run};
use crate::Shards;
use crate::effect_log::{self, Entry};
use crate::mailbox::Mail;
use crate::writes::Write;

/// Room for the replies to a pipeline of writes, which are stitched a few bytes at a time.
const USUAL_REPLIES_SIZE: usize = 256;

/// How a run has ended, apart from its replies.
pub(crate) struct RunEnd {
    pub(crate) connection: usize,
    pub(crate) client: u64,
    pub(crate) session: Option<Box<Session>>,
    /// Nothing of it was executed, and it must be planned again.
    pub(crate) is_stale: bool,
    pub(crate) is_global: bool,
    /// Its replies outgrew the output limit, and were not kept.
    pub(crate) has_overflowed: bool,
    pub(crate) blocked: Option<Blocked>,
}

/// One piece of a run's replies.
pub(crate) enum Step {
    /// Bytes that planning knew already.
    Literal(Range<usize>),
    Replies {
        lane: usize,
        calls: Range<usize>,
    },
    /// A reply that is an array, from which the lane's next elements are taken.
    Array {
        lane: usize,
        call: usize,
    },
    /// An element from each of these of the pieces' lanes.
    Elements(Range<usize>),
    /// An integer reply, to be added up for the next `Total`.
    Addend {
        lane: usize,
        call: usize,
    },
    Total,
}

impl Dispatch {
    /// Appends an answered run's replies to `out`.
    pub(crate) fn stitch(&mut self, run: &Run, out: &mut Vec<u8>) -> RunEnd {
        let session =
            run.session.and_then(|session| self.part(self.loan_lane()).sessions[session].take());
        let part = |lane: usize| self.lanes[lane].as_deref().expect("the run's lanes are back");
        let (lane, last_call) = run.last_call;
        let is_stale = !part(lane).has_run(last_call);
        let overflowed_in = |lane| part(lane).overflowed.contains(&run.client);
        let has_overflowed = overflowed_in(lane) || run.shards.iter().any(overflowed_in);
        // For each lane, what is left of the array that is being taken apart.
        let (mut total, mut elements) = (0, Vec::new());
        for step in if is_stale || has_overflowed { &[] } else { &self.steps[run.steps.clone()] } {
            match *step {
                Step::Literal(ref bytes) => {
                    out.extend_from_slice(&self.literals.as_bytes()[bytes.clone()])
                }
                Step::Replies { lane, ref calls } => {
                    out.extend_from_slice(part(lane).replies(calls.clone()))
                }
                Step::Array { lane, call } => {
                    elements.resize(self.lanes.len(), &[][..]);
                    elements[lane] = part(lane).replies(call..call + 1);
                    take_line(&mut elements[lane]);
                }
                Step::Elements(ref pieces) => {
                    for &lane in &self.piece_lanes[pieces.clone()] {
                        out.extend_from_slice(take_reply(&mut elements[usize::from(lane)]));
                    }
                }
                Step::Addend { lane, call } => {
                    let digits = part(lane).replies(call..call + 1)[1..].trim_ascii_end();
                    total += parse_integer(digits).expect("a piece never refuses");
                }
                Step::Total => {
                    let mut reply = Reply::appending_to(std::mem::take(out), Protocol::Resp2);
                    reply.integer(std::mem::take(&mut total));
                    *out = reply.into_bytes();
                }
            }
        }
        RunEnd {
            connection: run.connection,
            client: run.client,
            session,
            is_stale,
            is_global: run.is_global,
            has_overflowed,
            blocked: part(lane).blocked(last_call),
        }
    }

    /// Merges the effects and replies of a sequenced dispatch that is back, and hands them to the log.
    pub(crate) fn submit(&mut self, shards: &Shards, worker: usize) {
        // A run's replies sort before its effects, as a client sees its reply before its own message.
        let mut mail = Vec::with_capacity(self.runs.len());
        let (mut runs, mut applied) = (std::mem::take(&mut self.runs), None);
        for run in runs.drain(..) {
            let mut replies = Vec::with_capacity(USUAL_REPLIES_SIZE);
            let end = self.stitch(&run, &mut replies);
            if let Some(mut position) = run.applies.filter(|_| !end.is_stale) {
                // A transaction may have selected another database.
                position.db =
                    end.session.as_ref().map_or(position.db, |session| session.caller().db);
                applied = Some(position);
            }
            mail.push((
                Position { unit: run.first_unit, call: 0 },
                worker,
                Mail::Released { replies, end },
            ));
        }
        self.runs = runs;
        let parts = self.lanes.iter().flatten();
        let mut writes = Vec::with_capacity(parts.map(|part| part.effects.list.len()).sum());
        let has_diverged =
            applied.is_some() && self.lanes.iter().flatten().any(|part| part.has_failed_replay());
        let mut markers = Vec::new();
        for part in self.lanes.iter_mut().flatten() {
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
                    other => effect_log::address(other, part.micros, |worker, item| {
                        mail.push((position, worker, item))
                    }),
                }
            }
        }
        let mut entry = Entry::new(writes, mail, markers, applied);
        entry.has_diverged = has_diverged;
        shards.effect_log.submit(self.sequence_number, entry, shards);
    }
}
