//! XTRIM, and the options that XADD shares with it.

use std::borrow::Borrow;
use std::ops::RangeInclusive;

use slotwise_collections::stream::{Id, Interest, Pins, Referrers, Removed, Threshold, Trim};
use slotwise_config::Events;
use slotwise_engine::args::integer;
use slotwise_engine::types::stream::{Group, Groups, Stream};
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::Reply;

use super::delete::References;
use super::id;

#[derive(Default)]
pub(super) struct TrimOptions {
    threshold: Option<Threshold>,
    is_approximate: bool,
    /// The LIMIT option, with zero for no limit.
    limit: Option<usize>,
    references: Option<References>,
}

/// What trimming did, in terms that do not depend on where blocks end.
pub(super) struct Trimmed {
    count: usize,
    reached: Threshold,
    references: References,
}

impl TrimOptions {
    /// If `option` is a trimming option, takes its values off `rest` and returns what follows them.
    #[inline]
    pub(super) fn take<'a>(&mut self, option: &[u8], rest: Args<'a>) -> Outcome<Option<Args<'a>>> {
        let at_least_zero =
            |arg, error| usize::try_from(integer(arg)?).map_err(|_| Error::new(error));
        match (option, rest) {
            (b"MAXLEN" | b"MINID", [_, ..]) if self.threshold.is_some() => Err(Error::new(
                "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
            )),
            (
                b"MAXLEN" | b"MINID",
                [b"~" | b"=", threshold, after @ ..] | [threshold, after @ ..],
            ) => {
                self.is_approximate = rest[0] == b"~";
                self.threshold = Some(match option {
                    b"MAXLEN" => Threshold::MaxLen(at_least_zero(
                        threshold,
                        "ERR The MAXLEN argument must be >= 0.",
                    )?),
                    _ => Threshold::MinId(id::exact(threshold)?),
                });
                Ok(Some(after))
            }
            (b"LIMIT", [limit, after @ ..]) => {
                self.limit = Some(at_least_zero(limit, "ERR The LIMIT argument must be >= 0.")?);
                Ok(Some(after))
            }
            _ if self.references.is_none() => {
                self.references = References::parse(option);
                Ok(self.references.map(|_| rest))
            }
            _ => Ok(None),
        }
    }

    /// Checks the options against each other, and fills in the default limit.
    #[inline]
    pub(super) fn settle(&mut self, ctx: &Context) -> Outcome {
        let settings = ctx.settings();
        match self.limit {
            Some(1..) if self.threshold.is_none() => {
                return Err(Error::new(
                    "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
                ));
            }
            // Redis propagates the exact threshold that it reached, but leaves the limit in the
            // command.
            Some(_) if !self.is_approximate && ctx.is_replaying() => self.limit = None,
            Some(_) if !self.is_approximate => {
                return Err(Error::new(
                    "ERR syntax error, LIMIT cannot be used without the special ~ option",
                ));
            }
            // A hundred blocks, within reason.
            None if self.is_approximate => {
                let block = if settings.stream_node_max_entries == 0 {
                    100
                } else {
                    settings.stream_node_max_entries
                };
                self.limit = Some(100 * block.min(10_000));
            }
            _ => {}
        }
        Ok(())
    }

    #[inline]
    fn trim(&self) -> Option<Trim> {
        let limit = self.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX);
        Some(Trim { threshold: self.threshold?, limit })
    }

    /// Must precede [`apply`](Self::apply), and the `appended` entries that come first.
    pub(super) fn pin(&self, stream: &Stream, appended: usize, pins: &Pins) {
        if let Some(trim) = self.trim() {
            let holders = Holders(self.references.unwrap_or_default(), &stream.groups);
            stream.entries.list.pin_for_trim(trim, appended, &holders, pins);
        }
    }

    #[inline]
    pub(super) fn apply(&self, stream: &mut Stream) -> Option<Trimmed> {
        let (trim, references) = (self.trim()?, self.references.unwrap_or_default());
        let (list, mut count, mut removed) = (&mut stream.entries.list, 0, Removed::default());
        if references == References::Keep {
            count += list.trim_blocks(trim);
        }
        // Entries that groups must be asked about are visited anyway, so they are trimmed exactly.
        if references != References::Keep || !self.is_approximate {
            let holders = &mut Holders(references, &mut stream.groups);
            removed = list.trim_entries(trim, holders, |it, id| it.0.release(it.1, id));
            count += removed.count;
        }
        let reached = match references {
            References::Acked => {
                removed.up_to.successor().map_or(Threshold::MaxLen(0), Threshold::MinId)
            }
            _ => Threshold::MaxLen(list.len()),
        };
        (count > 0).then_some(Trimmed { count, reached, references })
    }
}

/// A stream's groups, and what their references mean to one command.
struct Holders<G>(References, G);

impl<G: Borrow<Groups>> Referrers for Holders<G> {
    #[inline]
    fn keeps(&self, id: Id) -> bool {
        self.0.keep(self.1.borrow(), id)
    }

    fn interest_in(&self, ids: RangeInclusive<Id>) -> Interest {
        let any = |is: &dyn Fn(&Group) -> bool| self.1.borrow().values().any(|it| is(it));
        let has_pending = |group: &Group| {
            group.pending.iter_from(*ids.start(), None).next().is_some_and(|it| it.id <= *ids.end())
        };
        match self.0 {
            References::Keep => Interest::None,
            References::Acked if any(&|it| it.last_delivered < *ids.start()) => Interest::Lasting,
            References::Acked if any(&|it| it.last_delivered < *ids.end()) => Interest::Some,
            _ if any(&has_pending) => Interest::Some,
            _ => Interest::None,
        }
    }
}

impl Trimmed {
    /// Leaves the count of changes to the caller, because XADD is one change whatever it trims.
    pub(super) fn report(&self, ctx: &mut Context, key: &[u8]) {
        ctx.changed_elements(key, Events::STREAM, "xtrim", 0);
        ctx.log_as(|log| {
            let references = self.references.name();
            match self.reached {
                Threshold::MaxLen(len) => {
                    log.command(&[
                        b"XTRIM",
                        key,
                        b"MAXLEN",
                        itoa::Buffer::new().format(len).as_bytes(),
                        references,
                    ]);
                }
                Threshold::MinId(id) => {
                    log.command(&[b"XTRIM", key, b"MINID", &id::text(id), references])
                }
            }
        });
    }
}

fn parse(ctx: &Context, args: Args) -> Outcome<TrimOptions> {
    let (mut rest, mut options) = (&args[2..], TrimOptions::default());
    while let [option, after @ ..] = rest {
        rest = options.take(&keyword(option), after)?.ok_or(Error::SYNTAX)?;
    }
    if options.threshold.is_none() && options.limit.unwrap_or(0) == 0 {
        return Err(Error::new("ERR syntax error, XTRIM must be called with a trimming strategy"));
    }
    options.settle(ctx)?;
    Ok(options)
}

pub(super) fn pin(ctx: &Context, args: Args, pins: &Pins) -> Option<()> {
    let stream = ctx.paged_stream(args[1])?;
    parse(ctx, args).ok().map(|options| options.pin(stream, 0, pins))
}

pub(super) fn xtrim(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, options, _pins) = (args[1], parse(ctx, args)?, ctx.pin(pin, args)?);
    let trimmed = ctx.get_mut::<Stream>(key)?.and_then(|stream| {
        let trimmed = options.apply(stream);
        stream.entries.list.settle();
        trimmed
    });
    reply.count(trimmed.as_ref().map_or(0, |trimmed| trimmed.count));
    if let Some(trimmed) = trimmed {
        ctx.count_changes(trimmed.count);
        trimmed.report(ctx, key);
    }
    Ok(())
}
