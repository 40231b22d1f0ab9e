//! FT.SEARCH.
//!
//! Each map finds its own best hits, up to the end of the page, and writes their fields as the reply
//! will show them. The reduce merges those rows, so no shard is visited twice. A deep page is
//! found with all shards held instead, so that only its own documents are read.

mod cluster;
mod content;
mod excerpts;
pub(super) mod explain;
mod filters;
mod options;
mod rows;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use slotwise_engine::{Args, Context, Outcome, PreparedGather, Reach, Server, SharedState};
use slotwise_resp::{Reply, parse_integer};
use slotwise_search_index::{Explanation, Hit, Meter, Plan, Scorer, Stopped};

use self::content::Layout;
use self::rows::{Matches, Row, Sorting};
use crate::catalog::{Index, Part};
use crate::request::{Frame, Timeout};
use crate::working::{self, MAX_MEMORY};

/// The offset from which a page is deep.
const DEEP_OFFSET: i64 = 256;
/// The work of writing a field, beside that of its bytes.
const FIELD_WORK: usize = 32;
/// Shards tell each other of their fields' bytes in amounts of this size.
const GRAIN: usize = 1 << 20;

/// Either reach gives the same reply, so a glance at the arguments is enough.
pub(super) fn reach(_: &Server, _: &SharedState, args: Args) -> Reach {
    let is_deep = args.windows(2).any(|pair| {
        pair[0].eq_ignore_ascii_case(b"LIMIT") && parse_integer(pair[1]) >= Some(DEEP_OFFSET)
    });
    if is_deep && !args.iter().any(|word| word.eq_ignore_ascii_case(b"NOCONTENT")) {
        Reach::Everything
    } else {
        Reach::Gather
    }
}

pub(super) struct Search {
    index: Arc<Index>,
    plan: Plan,
    timeout: Timeout,
    sorting: Sorting,
    /// Positions among the sorted matches.
    page: Range<usize>,
    layout: Layout,
    has_scores: bool,
    explains_scores: bool,
    /// The bytes of the rows' fields on all shards.
    size: AtomicUsize,
}

#[derive(Default)]
pub(super) struct Share {
    matches: Matches,
    has_timed_out: bool,
}

impl PreparedGather for Search {
    type Plan = Self;
    type Share = Share;

    fn prepare(ctx: &Context, args: Args) -> Outcome<Self> {
        options::read(ctx, args).map(|(search, _)| search)
    }

    fn map(ctx: &mut Context, search: &Self) -> Outcome<Share> {
        search.index.catch_up(ctx);
        let (ctx, mut share) = (&*ctx, Share::default());
        let parts: Vec<_> = search.index.parts(ctx).collect();
        let pace = &mut search.timeout.pace(ctx);
        for (number, part) in parts.iter().enumerate() {
            match search.find(number, part, ctx.expiry_clock(), pace) {
                Ok(matches) => share.matches.add(matches),
                Err(Stopped) => share.has_timed_out = true,
            }
        }
        let rows = if ctx.holds_everything() && ctx.shared().slots.is_none() {
            search.arrange(&mut share.matches)
        } else if search.page.is_empty() {
            &mut []
        } else {
            // Any of them may come to lie on the page.
            &mut share.matches.rows[..]
        };
        for (number, part) in parts.iter().enumerate() {
            let own = rows.iter_mut().filter(|row| row.part == number).collect();
            if search.fill(ctx, part, own).is_err() {
                working::check_size(search.size.load(Relaxed))?;
                return Ok(Share { has_timed_out: true, ..Share::default() });
            }
        }
        Ok(share)
    }

    fn reduce(_: &mut Context, search: &Self, shares: Vec<Share>, reply: &mut Reply) -> Outcome {
        let has_timed_out = shares.iter().any(|share| share.has_timed_out);
        let warnings = &search.timeout.warnings(has_timed_out, &search.plan)?;
        let mut matches = Matches::default();
        shares.into_iter().for_each(|share| matches.add(share.matches));
        let results = search.arrange(&mut matches).len();
        let is_normalized = search.plan.scorer() == Some(Scorer::Bm25StdNorm);
        let best_score = Some(matches.best_score).filter(|&best| is_normalized && best > 0.0);
        let width = 1 + usize::from(search.has_scores) + search.layout.width();
        let expands = search.layout.expands;
        Frame { total: matches.total, results, width, expands, warnings }.write(reply, |reply| {
            for row in matches.rows.iter().skip(search.page.start).take(results) {
                search.write(row, row.hit.score / best_score.unwrap_or(1.0), reply);
            }
        });
        Ok(())
    }
}

impl Search {
    /// Gives the rows of one part all that the reply shows of their documents. Stops for want of time
    /// or memory.
    fn fill(&self, ctx: &Context, part: &Part, mut rows: Vec<&mut Row>) -> Result<(), Stopped> {
        let pace = &mut self.timeout.pace(ctx);
        if self.explains_scores {
            let hits: Vec<Hit> = rows.iter().map(|row| row.hit.clone()).collect();
            let explained = part.partition.explain(&self.plan, &hits, pace)?;
            for (row, explanation) in rows.iter_mut().zip(explained) {
                row.explanation = Some(explanation.into());
            }
        }
        let (mut body, mut meter) = (Reply::new(ctx.caller().protocol), Meter::new(pace));
        let mut uncounted = 0;
        let mut charge = |read: usize, written: usize| {
            uncounted += written;
            if uncounted >= GRAIN {
                let more = std::mem::take(&mut uncounted);
                if self.size.fetch_add(more, Relaxed) + more > MAX_MEMORY {
                    return Err(Stopped);
                }
            }
            meter.charge(FIELD_WORK + read.max(written))
        };
        for row in rows {
            self.layout.write(&self.plan, part, row, ctx.expiry_clock(), &mut charge, &mut body)?;
            row.body = body.as_bytes().into();
            body.clear();
        }
        Ok(())
    }

    fn write(&self, row: &Row, score: f64, reply: &mut Reply) {
        if reply.is_resp3() {
            reply.map(2 + usize::from(self.has_scores) + self.layout.width());
        }
        label(reply, "id");
        reply.bulk(&row.key);
        if self.has_scores {
            label(reply, "score");
            row.explanation.iter().for_each(|_| reply.array(2));
            reply.double(score);
            row.explanation.iter().for_each(|explanation| explain(explanation, reply));
        }
        reply.raw(&row.body);
        if reply.is_resp3() {
            reply.status("values");
            reply.array(0);
        }
    }
}

/// In RESP3 a result is a map, and in RESP2 only its values.
fn label(reply: &mut Reply, name: &str) {
    if reply.is_resp3() {
        reply.status(name);
    }
}

fn explain(explanation: &Explanation, reply: &mut Reply) {
    if explanation.children.is_empty() {
        return reply.status(&explanation.text);
    }
    reply.array(2);
    reply.status(&explanation.text);
    reply.array(explanation.children.len());
    explanation.children.iter().for_each(|child| explain(child, reply));
}
