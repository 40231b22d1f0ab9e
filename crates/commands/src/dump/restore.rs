//! RESTORE.

use slotwise_config::Events;
use slotwise_engine::args::{integer, keyword};
use slotwise_engine::keyspace::Usage;
use slotwise_engine::rdb::{self, Kind, Payload};
use slotwise_engine::{Args, Context, Error, Outcome, Reach, Server, SharedState, place};
use slotwise_resp::Reply;

#[derive(Default)]
struct Options {
    replace: bool,
    is_absolute: bool,
    idle_seconds: Option<u64>,
    frequency: Option<u8>,
}

impl Options {
    fn parse(args: Args) -> Outcome<Self> {
        let (mut options, mut rest) = (Self::default(), args.iter());
        while let Some(option) = rest.next() {
            match &*keyword(option) {
                b"REPLACE" => options.replace = true,
                b"ABSTTL" => options.is_absolute = true,
                b"IDLETIME" if options.frequency.is_none() => {
                    let seconds = integer(rest.next().ok_or(Error::SYNTAX)?)?.try_into();
                    options.idle_seconds = Some(
                        seconds
                            .map_err(|_| Error::new("ERR Invalid IDLETIME value, must be >= 0"))?,
                    );
                }
                b"FREQ" if options.idle_seconds.is_none() => {
                    let frequency = integer(rest.next().ok_or(Error::SYNTAX)?)?.try_into();
                    options.frequency = Some(frequency.map_err(|_| {
                        Error::new("ERR Invalid FREQ value, must be >= 0 and <= 255")
                    })?);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    fn expiry(&self, ttl: &[u8], ctx: &Context) -> Outcome<Option<u64>> {
        let ttl = integer(ttl)?;
        if ttl < 0 {
            return Err(Error::new("ERR Invalid TTL value, must be >= 0"));
        }
        let at = ttl.checked_add_unsigned(if self.is_absolute || ttl == 0 { 0 } else { ctx.now() });
        let at = at.ok_or(Error::new("ERR invalid expire time in 'restore' command"))?;
        Ok((ttl > 0).then_some(at as u64))
    }
}

/// A module's value may bring links to other keys, which planning must learn of.
pub(super) fn reach(_: &Server, _: &SharedState, args: Args) -> Reach {
    if args[3].starts_with(&[Kind::Module as u8]) { Reach::Everything } else { Reach::Keys }
}

pub(super) fn restore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, options) = (args[1], Options::parse(&args[4..])?);
    if !options.replace && ctx.peek(key).is_some() {
        return Err(Error::new("BUSYKEY Target key name already exists."));
    }
    let expiry = options.expiry(args[2], ctx)?;
    let payload = Payload::open(args[3])?;
    let item = payload.item(ctx, key, expiry)?;
    reply.ok();

    if expiry.is_some_and(|at| at <= ctx.expiry_clock()) {
        ctx.dispose(item);
        if ctx.delete(key) {
            ctx.log_as(|log| log.command(&[b"DEL", key]));
        }
        return Ok(());
    }
    let usage =
        options.idle_seconds.map(Usage::IdleSeconds).or(options.frequency.map(Usage::Frequency));
    let lru = usage.and_then(|usage| ctx.clock().lru_for(usage));
    // What is propagated must stay something that Redis can replay.
    let translated = (payload.is_foreign() && ctx.logs_writes())
        .then(|| rdb::dump(&item, ctx.settings()))
        .transpose()?;
    place(ctx, key, item, |ctx| ctx.changed(key, Events::GENERIC, "restore"));
    if let Some(lru) = lru
        && let Some(item) = ctx.inspect(key)
    {
        item.set_lru(lru);
    }
    ctx.log_as(|log| {
        let (mut command, mut digits) = (args.to_vec(), itoa::Buffer::new());
        if let Some(at) = expiry.filter(|_| !options.is_absolute) {
            command[2] = digits.format(at).as_bytes();
            command.push(b"ABSTTL");
        }
        command[3] = translated.as_deref().unwrap_or(args[3]);
        log.command(&command);
    });
    Ok(())
}
