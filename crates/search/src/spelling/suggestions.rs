//! FT.SUGADD and its kin: keys that hold texts with scores, to complete what a user has begun to type.

use slotwise_collections::block_size;
use slotwise_engine::module::{Input, Malformed, Output, Type, Value};
use slotwise_engine::{Args, Context, Error, Outcome, float, keyword};
use slotwise_resp::Reply;

use super::lexicon::{Extent, Lexicon, Near, fold};
use crate::arguments::{Arguments, invalid};
use crate::stored::{load_text, save_text};

pub(crate) static TYPE: Type =
    Type::new("trietype0", 2, &Suggestions::load).propagating_copies_whole();

const DEFAULT_COUNT: usize = 5;
/// A prefix must have fewer characters than this, and fewer than twice as many bytes.
const PREFIX_LIMIT: usize = 100;
/// What a text that is the prefix itself scores, whatever it was given.
const EXACT_SCORE: f32 = i32::MAX as f32;
/// TRIM drops what scores less than this share of the best.
const TRIM_SHARE: f32 = 0.1;
/// About a millisecond's work.
const MATCHES_PER_PAUSE: usize = 8192;

#[derive(Clone, Default)]
struct Suggestions(Lexicon<Suggestion>);

#[derive(Clone, Default)]
struct Suggestion {
    score: f32,
    /// Empty for none.
    payload: Box<[u8]>,
}

impl Suggestions {
    fn load(input: &mut Input) -> Result<Self, Malformed> {
        let mut lexicon = Lexicon::default();
        for _ in 0..input.unsigned()? {
            let (text, score) = (load_text(input)?, input.double()? as f32);
            let payload =
                if input.version() >= 1 { load_text(input)?.into() } else { Box::default() };
            if input.version() >= 2 {
                // A count of documents, which only an index's own terms have.
                input.unsigned()?;
            }
            *lexicon.get_or_add(&text).0 = Suggestion { score, payload };
        }
        Ok(Self(lexicon))
    }
}

impl Value for Suggestions {
    fn value_type(&self) -> &'static Type {
        &TYPE
    }

    fn save(&self, out: &mut Output) {
        out.unsigned(self.0.len() as u64);
        for (text, Suggestion { score, payload }) in self.0.iter() {
            save_text(out, text);
            out.double((*score).into());
            save_text(out, payload);
            out.unsigned(0);
        }
    }

    fn memory_usage(&self) -> usize {
        let payloads = self.0.iter().map(|(_, it)| it.payload.len()).filter(|&len| len > 0);
        self.0.heap_size() + payloads.map(block_size).sum::<usize>()
    }

    fn free_effort(&self) -> usize {
        2 * self.0.len()
    }
}

pub(crate) fn add(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 7 {
        return Err(Error::wrong_arity("ft.sugadd"));
    }
    let (key, text) = (args[1], args[2]);
    let (mut increments, mut payload) = (false, &b""[..]);
    let mut options = args[4..].iter();
    while let Some(option) = options.next() {
        match &*keyword(option) {
            b"INCR" => increments = true,
            b"PAYLOAD" => {
                let missing =
                    Error::new("Invalid payload: Expected an argument, but none provided");
                payload = options.next().ok_or(missing)?;
            }
            _ => return Err(Error::join(&[b"Unknown argument `", option, b"`"])),
        }
    }
    let count = ctx.peek_value::<Suggestions>(key)?.map_or(0, |it| it.0.len());
    let score = float(args[3]).map_err(|_| Error::new("ERR invalid score"))? as f32;
    // Redis takes no notice of these.
    if text.is_empty() || score == 0.0 {
        reply.count(count);
        return Ok(());
    }

    // Redis takes a sum of opposite infinities, so a replica must too.
    let takes_nan = ctx.is_replaying();
    let Suggestions(lexicon) = ctx.value_or_insert_with(key, Suggestions::default)?;
    let (suggestion, _) = lexicon.get_or_add(text);
    let score = if increments { suggestion.score + score } else { score };
    if score.is_nan() && !takes_nan {
        return Err(Error::new("ERR resulting score is not a number (NaN)"));
    }
    suggestion.score = score;
    if !payload.is_empty() {
        suggestion.payload = payload.into();
    }
    reply.count(lexicon.len());
    changed(ctx, key);
    Ok(())
}

pub(crate) fn delete(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, text) = (args[1], args[2]);
    let found = ctx.peek_value::<Suggestions>(key)?.filter(|it| it.0.contains(text));
    let count = found.map_or(0, |it| it.0.len());
    reply.flag(count > 0);
    match count {
        0 => return Ok(()),
        1 => _ = ctx.remove_value(key),
        _ => _ = ctx.value_mut::<Suggestions>(key)?.map(|it| it.0.remove(text)),
    }
    changed(ctx, key);
    Ok(())
}

/// Redis sends no keyspace event for suggestions.
fn changed(ctx: &mut Context, key: &[u8]) {
    ctx.mark_written();
    ctx.break_watches(key);
}

pub(crate) fn len(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.value::<Suggestions>(args[1])?.map_or(0, |it| it.0.len()));
    Ok(())
}

#[derive(Default)]
struct GetOptions {
    count: usize,
    max_edits: usize,
    trims: bool,
    has_scores: bool,
    has_payloads: bool,
}

impl GetOptions {
    fn read(args: Args) -> Outcome<Self> {
        let mut options = Self { count: DEFAULT_COUNT, ..Self::default() };
        let mut arguments = Arguments::new(args);
        while let Some(option) = arguments.next() {
            match &*keyword(option) {
                b"FUZZY" => options.max_edits = 1,
                b"MAX" => options.count = arguments.integer("MAX", 1..=u32::MAX.into())? as usize,
                b"TRIM" => options.trims = true,
                b"WITHSCORES" => options.has_scores = true,
                b"WITHPAYLOADS" => options.has_payloads = true,
                // It changes nothing in Redis either.
                b"OPTIMIZE" => {}
                _ => return Err(invalid([b"Unrecognized argument: ", option].concat())),
            }
        }
        Ok(options)
    }
}

pub(crate) fn get(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let prefix = args[2];
    if prefix.len() >= 2 * PREFIX_LIMIT {
        return Err(Error::new("Invalid query length"));
    }
    let options = GetOptions::read(&args[3..])?;
    let best = match ctx.value::<Suggestions>(args[1])? {
        Some(Suggestions(lexicon)) => complete(ctx, lexicon, prefix, &options)?,
        None => Vec::new(),
    };
    reply.array(
        best.len() * (1 + usize::from(options.has_scores) + usize::from(options.has_payloads)),
    );
    for (score, Near { text, value, .. }) in best {
        reply.bulk(text);
        if options.has_scores {
            reply.double(score.into());
        }
        if options.has_payloads {
            reply.bulk_or_null(Some(&value.payload).filter(|it| !it.is_empty()));
        }
    }
    Ok(())
}

/// The best completions, with their scores. Ties go in alphabetical order.
fn complete<'a>(
    ctx: &Context,
    lexicon: &'a Lexicon<Suggestion>,
    prefix: &[u8],
    options: &GetOptions,
) -> Outcome<Vec<(f32, Near<'a, Suggestion>)>> {
    let folded = fold(prefix);
    if folded.chars().count() >= PREFIX_LIMIT {
        return Err(Error::new("Invalid query"));
    }
    let keep_best = |found: &mut Vec<(f32, _)>| {
        found.sort_by(|(left, _), (right, _)| right.total_cmp(left));
        found.truncate(options.count);
    };
    let (mut best, mut threshold) = (Vec::new(), None);
    for (seen, near) in (1..).zip(lexicon.near(&folded, options.max_edits, Extent::Beginning)) {
        if seen % MATCHES_PER_PAUSE == 0 {
            ctx.pause();
        }
        let is_exact = near.text == prefix || near.text == folded.as_bytes();
        let score = if is_exact { EXACT_SCORE } else { near.value.score };
        // Discounting brings a score nearer to zero.
        if threshold.is_none_or(|threshold| score.max(0.0) > threshold) {
            best.push((discounted(score, &near, prefix), near));
        }
        if best.len() / 2 > options.count {
            keep_best(&mut best);
            threshold = best.last().map(|&(score, _)| score);
        }
    }
    keep_best(&mut best);
    if let Some(&(top, _)) = best.first().filter(|(top, _)| options.trims && *top > 0.0) {
        best.retain(|&(score, _)| score >= top * TRIM_SHARE);
    }
    Ok(best)
}

/// Redis's formula: a text scores less for each edit, and for being much longer than the prefix.
fn discounted(score: f32, near: &Near<Suggestion>, prefix: &[u8]) -> f32 {
    let extra_length = String::from_utf8_lossy(near.text).chars().count().abs_diff(prefix.len());
    let edited = (f64::from(score) * (-2.0 * near.edits as f64).exp()) as f32;
    (f64::from(edited) / (1.0 + extra_length as f64).sqrt()) as f32
}
