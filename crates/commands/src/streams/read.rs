//! XREAD, and the syntax and reply that XREADGROUP shares with it.

use slotwise_collections::stream::{Direction, EntryList, Id, Pins};
use slotwise_engine::args::{deadline_in_millis, integer};
use slotwise_engine::keyspace::Wakes;
use slotwise_engine::types::stream::Stream;
use slotwise_engine::{Args, Context, Error, KeyFlags, Outcome, Wait, keyword};
use slotwise_resp::{Mark, Reply, parse_integer};

use super::id;
use super::range::write_entries;

#[derive(Default)]
pub(super) struct Request<'a> {
    pub(super) group: &'a [u8],
    pub(super) consumer: &'a [u8],
    /// The most entries from each stream.
    pub(super) count: usize,
    pub(super) blocks: bool,
    pub(super) deadline: Option<u64>,
    /// How long a pending entry must have been idle to be claimed.
    pub(super) claim: Option<u64>,
    pub(super) no_ack: bool,
    pub(super) keys: Args<'a>,
    pub(super) ids: Args<'a>,
}

impl<'a> Request<'a> {
    #[inline]
    pub(super) fn parse(args: Args<'a>, now: u64, for_group: bool) -> Outcome<Self> {
        let (mut request, mut has_group) =
            (Request { count: usize::MAX, ..Request::default() }, false);
        let mut rest = &args[1..];
        let streams = loop {
            let [option, after @ ..] = rest else {
                return Err(Error::SYNTAX);
            };
            rest = match (&*keyword(option), after) {
                (b"STREAMS", [_, ..]) => break after,
                (b"COUNT", [count, after @ ..]) => {
                    request.count = usize::try_from(integer(count)?)
                        .ok()
                        .filter(|&count| count > 0)
                        .unwrap_or(usize::MAX);
                    after
                }
                (b"BLOCK", [timeout, after @ ..]) => {
                    (request.blocks, request.deadline) = (true, deadline_in_millis(timeout, now)?);
                    after
                }
                (option @ b"GROUP", [_, _, ..])
                | (option @ b"CLAIM", [_, ..])
                | (option @ b"NOACK", _)
                    if !for_group =>
                {
                    let complaint =
                        b" option is only supported by XREADGROUP. You called XREAD instead.";
                    return Err(Error::join(&[b"ERR The ", option, complaint]));
                }
                (b"GROUP", [group, consumer, after @ ..]) => {
                    (request.group, request.consumer, has_group) = (group, consumer, true);
                    after
                }
                (b"CLAIM", [idle, after @ ..]) => {
                    let idle = parse_integer(idle)
                        .ok_or(Error::new("ERR min-idle-time is not an integer or out of range"))?;
                    let idle = idle
                        .try_into()
                        .map_err(|_| Error::new("ERR min-idle-time must be a positive integer"))?;
                    request.claim = Some(idle);
                    after
                }
                (b"NOACK", _) => {
                    request.no_ack = true;
                    after
                }
                _ => return Err(Error::SYNTAX),
            };
        };
        if !streams.len().is_multiple_of(2) {
            let (name, ids) =
                if for_group { ("xreadgroup", "ID or '>'") } else { ("xread", "ID, '+', or '$'") };
            let advice = format!("for each stream key an {ids} must be specified.");
            return Err(format!("ERR Unbalanced '{name}' list of streams: {advice}").into());
        }
        if for_group && !has_group {
            return Err(Error::new("ERR Missing GROUP option for XREADGROUP"));
        }
        (request.keys, request.ids) = streams.split_at(streams.len() / 2);
        Ok(request)
    }
}

/// Finds the keys as [`Request::parse`] does, since the value of an option may be `STREAMS` too.
pub(super) fn find_keys(args: Args, visit: &mut dyn FnMut(usize, KeyFlags)) {
    let mut at = 1;
    while let Some(option) = args.get(at) {
        at += 1;
        let is = |name: &str| option.eq_ignore_ascii_case(name.as_bytes());
        if is("STREAMS") {
            let keys = (at..).take((args.len() - at) / 2);
            return keys.for_each(|index| visit(index, super::READS));
        } else if is("GROUP") {
            at += 2;
        } else if is("COUNT") || is("BLOCK") || is("CLAIM") {
            at += 1;
        }
    }
}

/// The reply to both commands: each stream that has something to show, with its entries.
pub(super) struct Sections {
    start: Mark,
    len: usize,
}

impl Sections {
    pub(super) fn new(reply: &Reply) -> Sections {
        Sections { start: reply.mark(), len: 0 }
    }

    /// Begins a stream's section. An array of entries must follow.
    #[inline]
    pub(super) fn begin(&mut self, reply: &mut Reply, key: &[u8]) {
        self.len += 1;
        if !reply.is_resp3() {
            reply.array(2);
        }
        reply.bulk(key);
    }

    /// Completes the reply. False if there was nothing to show, and nothing is written.
    #[inline]
    pub(super) fn finish(self, reply: &mut Reply) -> bool {
        if self.len > 0 {
            reply.insert(self.start, |reply| {
                if reply.is_resp3() { reply.map(self.len) } else { reply.array(self.len) }
            });
        }
        self.len > 0
    }
}

pub(super) fn pin(ctx: &Context, args: Args, pins: &Pins) -> Option<()> {
    let Request { count, keys, ids, .. } = Request::parse(args, 0, false).ok()?;
    for (key, id) in keys.iter().zip(ids) {
        if let Some(stream) = ctx.paged_stream(key)
            && let Some(start) = seen_up_to(Some(stream), id, pins).ok()?.successor()
            // `+` has found no entry, and would begin at the start.
            && !(*id == b"+" && pins.lacks_pages())
        {
            stream.entries.list.pin_range(start..=Id::MAX, Direction::Forward, count, pins);
        }
    }
    Some(())
}

pub(super) fn xread(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let Request { count, blocks, deadline, keys, ids, .. } =
        Request::parse(args, ctx.timeout_clock(), false)?;
    let pins = &Pins::new();
    for (key, id) in keys.iter().zip(ids) {
        seen_up_to(ctx.get(key)?, id, pins)?;
    }

    let mut sections = Sections::new(reply);
    for (key, id) in keys.iter().zip(ids) {
        if let Some(stream) = ctx.get::<Stream>(key)?
            && let Some(start) = seen_up_to(Some(stream), id, pins)?.successor()
        {
            let list = &stream.entries.list;
            let mut entries = list.range(start..=Id::MAX, pins).take(count).peekable();
            if entries.peek().is_some() {
                sections.begin(reply, key);
                list.read_ahead(write_entries(reply, entries).1, Direction::Forward);
            }
        }
    }
    pins.check()?;
    if sections.finish(reply) {
        return Ok(());
    }
    if !blocks
        || !ctx.block(Wait {
            keys,
            wakes: Wakes::On("stream"),
            deadline,
            retry_with: resolved(ctx, args, keys, ids),
        })
    {
        reply.null_array();
    }
    Ok(())
}

/// The ID after which a reader wants to go on.
fn seen_up_to(stream: Option<&Stream>, arg: &[u8], pins: &Pins) -> Outcome<Id> {
    let before_last = |list: &EntryList| list.last(pins)?.id.predecessor();
    match arg {
        b"$" => Ok(stream.map_or(Id::MIN, |stream| stream.entries.last_id)),
        b"+" => {
            let id = stream.and_then(|stream| before_last(&stream.entries.list));
            Ok(pins.check().map(|()| id.unwrap_or(Id::MIN))?)
        }
        b">" => Err(Error::new(
            "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.",
        )),
        _ => id::exact(arg),
    }
}

/// The command with each `$` replaced by the ID that it means now.
fn resolved(ctx: &Context, args: Args, keys: Args, ids: Args) -> Option<Vec<Vec<u8>>> {
    let resolve = |(key, arg): (&&[u8], &&[u8])| {
        let stream = ctx.peek(key).and_then(|item| item.get::<Stream>().ok());
        match *arg {
            b"$" => id::text(stream.map_or(Id::MIN, |stream| stream.entries.last_id)).to_vec(),
            _ => arg.to_vec(),
        }
    };
    let before_ids = args[..args.len() - ids.len()].iter().map(|arg| arg.to_vec());
    ids.contains(&&b"$"[..]).then(|| before_ids.chain(keys.iter().zip(ids).map(resolve)).collect())
}
