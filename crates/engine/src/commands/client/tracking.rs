//! The commands of client-side caching.

use std::sync::atomic::Ordering;

use slotwise_resp::Reply;

use super::choice;
use crate::args::{integer, keyword};
use crate::tracking::{Prefixes, Style, Tracker};
use crate::{Args, Context, Error, Gather, Modes, Outcome, Reach, Server, SharedState};

#[derive(Default)]
struct Options<'a> {
    tracker: Tracker,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    prefixes: Vec<&'a [u8]>,
}

/// The first tracker changes how every write runs, and BCAST begins on all shards at one instant.
pub(super) fn reach(_: &Server, shared: &SharedState, args: Args) -> Reach {
    let broadcasts = args[3..].iter().any(|arg| arg.eq_ignore_ascii_case(b"BCAST"));
    match (choice(args[2], "on", "off"), shared.status.has_trackers) {
        (Ok(true), true) if !broadcasts => Reach::AnyShard,
        (Ok(false), true) if args.len() == 3 => Reach::Gather,
        (Ok(false), false) | (Err(_), _) => Reach::AnyShard,
        _ => Reach::Everything,
    }
}

/// Only a plain OFF is routed as a gather. Any other call has a single map.
pub(super) struct Tracking;

impl Gather for Tracking {
    /// The caller's modes from now on.
    type Share = Modes;

    fn map(ctx: &mut Context, args: Args) -> Outcome<Modes> {
        let (options, id) = (Options::parse(ctx, &args[3..])?, ctx.caller().address.id);
        if choice(args[2], "on", "off")? {
            let tracker = options.check(ctx.server().trackers.read().get(id))?;
            ctx.start_tracking(tracker);
        } else {
            ctx.stop_tracking();
        }
        Ok(ctx.caller().modes)
    }

    fn reduce(ctx: &mut Context, _: Args, modes: Vec<Modes>, reply: &mut Reply) -> Outcome {
        *ctx.modes() = modes[0];
        reply.ok();
        Ok(())
    }
}

impl<'a> Options<'a> {
    fn parse(ctx: &Context, mut args: Args<'a>) -> Outcome<Self> {
        let mut options = Self::default();
        options.tracker.address = ctx.caller().address;
        while let [option, rest @ ..] = args {
            args = rest;
            match (&*keyword(option), rest) {
                (b"BCAST", _) => options.broadcast = true,
                (b"OPTIN", _) => options.opt_in = true,
                (b"OPTOUT", _) => options.opt_out = true,
                (b"NOLOOP", _) => options.tracker.skips_own = true,
                (b"PREFIX", [prefix, rest @ ..]) => {
                    options.prefixes.push(prefix);
                    args = rest;
                }
                (b"REDIRECT", [_, ..]) if options.tracker.redirect.is_some() => {
                    return Err(Error::new(
                        "ERR A client can only redirect to a single other client",
                    ));
                }
                (b"REDIRECT", [id, rest @ ..]) => {
                    let target = ctx.server().clients.get(integer(id)? as u64);
                    let missing =
                        Error::new("ERR The client ID you want redirect to does not exist");
                    options.tracker.redirect = Some(target.inspect(|it| it.pin()).ok_or(missing)?);
                    args = rest;
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    /// The tracker that the options describe, if they agree with each other and with the `current` one.
    fn check(self, current: Option<&Tracker>) -> Outcome<Tracker> {
        let was = |style| current.is_some_and(|tracker| tracker.style == style);
        let objections = [
            (
                !self.broadcast && !self.prefixes.is_empty(),
                "ERR PREFIX option requires BCAST mode to be enabled",
            ),
            (
                current.is_some() && was(Style::Broadcast) != self.broadcast,
                "ERR You can't switch BCAST mode on/off before disabling tracking for this client, \
                 and then re-enabling it with a different mode.",
            ),
            (
                self.broadcast && (self.opt_in || self.opt_out),
                "ERR OPTIN and OPTOUT are not compatible with BCAST",
            ),
            (self.opt_in && self.opt_out, "ERR You can't specify both OPTIN mode and OPTOUT mode"),
            (
                (self.opt_in && was(Style::OptOut)) || (self.opt_out && was(Style::OptIn)),
                "ERR You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, \
                 and then re-enabling it with a different mode.",
            ),
        ];
        if let Some((_, objection)) = objections.into_iter().find(|(applies, _)| *applies) {
            return Err(Error::new(objection));
        }
        let mut prefixes = Prefixes::default();
        for prefix in self.prefixes {
            if let Some(existing) = current.and_then(|tracker| tracker.prefixes.overlapping(prefix))
            {
                return Err(overlap(prefix, b"an existing", existing));
            } else if let Some(earlier) = prefixes.overlapping(prefix) {
                return Err(overlap(earlier, b"another provided", prefix));
            }
            prefixes.0.insert(prefix.into());
        }
        if self.broadcast && prefixes.0.is_empty() {
            prefixes.0.insert(Box::default());
        }
        let style = match (self.broadcast, self.opt_in, self.opt_out) {
            (true, ..) => Style::Broadcast,
            (_, true, _) => Style::OptIn,
            (.., true) => Style::OptOut,
            _ => Style::Reads,
        };
        Ok(Tracker { style, prefixes, ..self.tracker })
    }
}

fn overlap(prefix: &[u8], kind: &[u8], other: &[u8]) -> Error {
    let rule = b"'. Prefixes for a single client must not overlap.";
    Error::join(&[b"ERR Prefix '", prefix, b"' overlaps with ", kind, b" prefix '", other, rule])
}

pub(super) fn caching(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let trackers = ctx.server().trackers.read();
    let tracker = trackers.get(ctx.caller().address.id).ok_or(Error::new(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled",
    ))?;
    match (choice(args[2], "yes", "no")?, tracker.style) {
        (true, Style::OptIn) | (false, Style::OptOut) => {
            ctx.modes().insert(Modes::CACHING);
            reply.ok();
            Ok(())
        }
        (true, _) => Err(Error::new(
            "ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.",
        )),
        (false, _) => Err(Error::new(
            "ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.",
        )),
    }
}

pub(super) fn getredir(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.integer(ctx.server().trackers.read().redirect(ctx.caller().address.id));
    Ok(())
}

pub(super) fn trackinginfo(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let (trackers, id) = (ctx.server().trackers.read(), ctx.caller().address.id);
    let tracker = trackers.get(id);
    let is = |style| tracker.is_some_and(|tracker| tracker.style == style);
    let is_caching = ctx.caller().modes.contains(Modes::CACHING);
    let flags = [
        (tracker.is_none(), "off"),
        (tracker.is_some(), "on"),
        (is(Style::Broadcast), "bcast"),
        (is(Style::OptIn), "optin"),
        (is(Style::OptIn) && is_caching, "caching-yes"),
        (is(Style::OptOut), "optout"),
        (is(Style::OptOut) && is_caching, "caching-no"),
        (tracker.is_some_and(|tracker| tracker.skips_own), "noloop"),
        (
            tracker.is_some_and(|tracker| tracker.is_broken.load(Ordering::Relaxed)),
            "broken_redirect",
        ),
    ];
    let flags = flags.iter().filter(|(applies, _)| *applies);
    reply.map(3);
    reply.bulk("flags");
    reply.set(flags.clone().count());
    flags.for_each(|(_, name)| reply.bulk(name));
    reply.bulk("redirect");
    reply.integer(trackers.redirect(id));
    reply.bulk("prefixes");
    reply.bulks(Vec::from_iter(tracker.iter().flat_map(|tracker| &tracker.prefixes.0)));
    Ok(())
}
