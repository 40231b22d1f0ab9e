//! XADD, and XSETID, which moves the point from which XADD's IDs go on.

use slotwise_collections::stream::{Id, Pins};
use slotwise_config::Events;
use slotwise_engine::args::integer;
use slotwise_engine::types::stream::{Stream, Window};
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::Reply;

use super::id::{self, Wanted};
use super::idempotency::content_token;
use super::trim::TrimOptions;

/// The most bytes in the names and values of one entry.
const MAX_ENTRY_SIZE: usize = 1 << 30;

struct Addition<'a> {
    may_create: bool,
    trim: TrimOptions,
    label: Option<Label<'a>>,
    id: Wanted,
    strings: Args<'a>,
}

#[derive(Clone, Copy)]
struct Label<'a> {
    producer: &'a [u8],
    /// The idempotent ID, which is derived from the entry if absent.
    token: Option<&'a [u8]>,
}

impl<'a> Addition<'a> {
    #[inline]
    fn parse(mut rest: Args<'a>, ctx: &Context) -> Outcome<Self> {
        let (mut may_create, mut trim, mut label) = (true, TrimOptions::default(), None);
        let (id, strings) = loop {
            let [word, after @ ..] = rest else {
                break (Wanted::Any, rest);
            };
            if !word.first().is_some_and(u8::is_ascii_alphabetic) {
                break (Wanted::parse(word)?, after);
            }
            let option = keyword(word);
            rest = match (&*option, after) {
                (b"NOMKSTREAM", _) => {
                    may_create = false;
                    after
                }
                (b"IDMPAUTO", [_, ..]) | (b"IDMP", [_, _, ..]) if label.is_some() => {
                    return Err(Error::new(
                        "ERR syntax error, IDMP/IDMPAUTO specified multiple times",
                    ));
                }
                (b"IDMPAUTO", [b"", ..]) => {
                    return Err(Error::new(
                        "ERR syntax error, IDMPAUTO requires a non-empty producer ID",
                    ));
                }
                (b"IDMP", [b"", _, ..]) => {
                    return Err(Error::new(
                        "ERR syntax error, IDMP requires a non-empty producer ID",
                    ));
                }
                (b"IDMP", [_, b"", ..]) => {
                    return Err(Error::new(
                        "ERR syntax error, IDMP requires a non-empty idempotent ID",
                    ));
                }
                (b"IDMPAUTO", [producer, after @ ..]) => {
                    label = Some(Label { producer, token: None });
                    after
                }
                (b"IDMP", [producer, token, after @ ..]) => {
                    label = Some(Label { producer, token: Some(token) });
                    after
                }
                _ => match trim.take(&option, after)? {
                    Some(after) => after,
                    None => break (Wanted::parse(word)?, after),
                },
            };
        };
        // Redis propagates a labelled entry with the ID that it got.
        if label.is_some() && id != Wanted::Any && !ctx.is_replaying() {
            return Err(Error::new(
                "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
            ));
        }
        trim.settle(ctx)?;
        if strings.is_empty() || !strings.len().is_multiple_of(2) {
            return Err(Error::wrong_arity("xadd"));
        }
        if id == Wanted::Exactly(Id::MIN) {
            return Err(Error::new("ERR The ID specified in XADD must be greater than 0-0"));
        }
        if strings.iter().map(|string| string.len()).sum::<usize>() > MAX_ENTRY_SIZE {
            return Err(Error::new("ERR Elements are too large to be stored"));
        }
        Ok(Addition { may_create, trim, label, id, strings })
    }
}

impl Addition<'_> {
    fn pin(&self, stream: &Stream, pins: &Pins) {
        stream.entries.list.pin_for_append(pins);
        self.trim.pin(stream, 1, pins);
    }
}

/// Without options there is no trimming, and only a stream whose last entries were deleted needs a page.
pub(super) fn has_options(args: Args) -> bool {
    args[2].first().is_some_and(u8::is_ascii_alphabetic)
}

pub(super) fn pin(ctx: &Context, args: Args, pins: &Pins) -> Option<()> {
    let stream = ctx.paged_stream(args[1])?;
    Addition::parse(&args[2..], ctx).ok().map(|addition| addition.pin(stream, pins))
}

pub(super) fn xadd(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, settings) = (args[1], ctx.settings());
    let addition = Addition::parse(&args[2..], ctx)?;
    let Addition { may_create, ref trim, label, id, strings } = addition;
    let (limits, spill) = (super::block_limits(settings), ctx.server().spill());
    let (window, is_replayed) = (Window::configured(settings), ctx.is_replaying());
    let needs_time = id == Wanted::Any || label.is_some();
    let (now, expiry_clock) = if needs_time { (ctx.now(), ctx.expiry_clock()) } else { (0, 0) };

    let entry = ctx.entry(key);
    if !may_create && entry.item().is_none() {
        reply.null();
        return Ok(());
    }
    let stream = entry.or_insert_with(|| Stream::new(window, spill))?;

    let derived;
    let label = match label {
        Some(Label { producer, token: None }) => {
            derived = content_token(strings);
            Some((producer, &derived[..]))
        }
        given => given.and_then(|label| Some((label.producer, label.token?))),
    };
    // In Redis's AOF a new entry has its ID, and only a duplicate still asks for one.
    if is_replayed && label.is_some() && id == Wanted::Any {
        stream.tokens.get_or_insert_default().duplicates += 1;
        reply.null();
        return Ok(());
    }
    if let Some((producer, token)) = label
        && !is_replayed
        && let Some(tokens) = &mut stream.tokens
        && let Some(original) = tokens.recall(producer, token, stream.window, now)
    {
        tokens.duplicates = tokens.duplicates.wrapping_add(1);
        id::write(reply, original);
        // Only the count of duplicates has changed, which snapshots keep and the AOF does not.
        ctx.mark_written();
        ctx.log_as(|_| {});
        return Ok(());
    }

    let id = id.after(stream.entries.last_id, now)?;
    let pins = stream.entries.list.has_pages().then(Pins::new);
    if let Some(pins) = &pins {
        addition.pin(stream, pins);
        pins.check()?;
    }
    stream.entries.append(id, strings, limits);
    let trimmed = trim.apply(stream);
    stream.entries.list.settle();
    if let Some((producer, token)) = label {
        stream.remember(producer, token, id, now, expiry_clock);
        ctx.note_deadline(key, 1);
    }

    id::write(reply, id);
    ctx.changed(key, Events::STREAM, "xadd");
    ctx.log_as(|log| {
        let id = id::text(id);
        log.joined(&[b"XADD", key, &id], strings);
        if let Some((producer, token)) = label {
            log.command(&[b"XIDMPRECORD", key, producer, token, &id]);
        }
    });
    if let Some(trimmed) = trimmed {
        trimmed.report(ctx, key);
    }
    ctx.signal_ready(key);
    Ok(())
}

pub(super) fn pin_last(ctx: &Context, args: Args, pins: &Pins) -> Option<()> {
    ctx.paged_stream(args[1])?.entries.list.last(pins).map(drop)
}

pub(super) fn xsetid(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let too_small =
        |what: &str| Err(format!("ERR The ID specified in XSETID is smaller than {what}").into());
    let (key, last_id) = (args[1], id::exact(args[2])?);
    let (mut added, mut max_deleted) = (None, Id::MIN);
    for option in args[3..].chunks(2) {
        match (&*keyword(option[0]), option) {
            (b"ENTRIESADDED", [_, count]) => {
                let count = u64::try_from(integer(count)?);
                added = Some(count.map_err(|_| Error::new("ERR entries_added must be positive"))?);
            }
            (b"MAXDELETEDID", [_, id]) => max_deleted = id::exact(id)?,
            _ => return Err(Error::SYNTAX),
        }
        if last_id < max_deleted {
            return too_small("the provided max_deleted_entry_id");
        }
    }

    let (is_loading, pins) = (ctx.status().is_loading, ctx.pin(pin_last, args)?);
    let entries = &mut ctx.get_mut::<Stream>(key)?.ok_or(Error::NO_SUCH_KEY)?.entries;
    if last_id < entries.max_deleted {
        if !is_loading {
            return too_small("current max_deleted_entry_id");
        }
        // A base file of version 0.1.0 adds and deletes placeholders for pending entries, and
        // their IDs can be above the stream's last.
        entries.max_deleted = max_deleted;
    }
    if entries.list.last(&pins).is_some_and(|top| last_id < top.id) {
        return too_small("the target stream top item");
    }
    if added.is_some_and(|added| added < entries.list.len() as u64) {
        return Err(Error::new(
            "ERR The entries_added specified in XSETID is smaller than the target stream length",
        ));
    }
    entries.last_id = last_id;
    entries.added = added.unwrap_or(entries.added);
    if max_deleted != Id::MIN {
        entries.max_deleted = max_deleted;
    }
    super::changed_quietly(ctx, key, "xsetid");
    reply.ok();
    Ok(())
}
