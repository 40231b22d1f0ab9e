//! MIGRATE. It waits for the other server with its keys' shards held, so that nobody can change a
//! key between its being sent and its being deleted. Its thread serves connections and other shards meanwhile.

use std::ops::Range;
use std::time::Duration;

use redis_protocol::resp2::decode::decode_range;
use redis_protocol::resp2::types::RangeFrame;
use slotwise_engine::args::{follows, integer, keyword};
use slotwise_engine::{Answers, Args, Context, Error, Exchange, Interruption, Outcome, rdb};
use slotwise_resp::Reply;

const KEY: usize = 3;
const FIRST_OPTION: usize = 6;
/// In milliseconds, for a timeout that is not positive.
const DEFAULT_TIMEOUT: u64 = 1000;

struct Options<'a> {
    copy: bool,
    replace: bool,
    /// The arguments of AUTH, if there are any.
    credentials: Args<'a>,
    keys: Range<usize>,
}

impl<'a> Options<'a> {
    fn parse(args: Args<'a>) -> Outcome<Self> {
        let mut options =
            Self { copy: false, replace: false, credentials: &[], keys: KEY..KEY + 1 };
        let mut rest = &args[FIRST_OPTION..];
        while let Some(option) = rest.split_off_first() {
            match &*keyword(option) {
                b"COPY" => options.copy = true,
                b"REPLACE" => options.replace = true,
                b"AUTH" => options.credentials = rest.split_off(..1).ok_or(Error::SYNTAX)?,
                b"AUTH2" => options.credentials = rest.split_off(..2).ok_or(Error::SYNTAX)?,
                b"KEYS" if args[KEY].is_empty() => {
                    options.keys = args.len() - rest.len()..args.len();
                    break;
                }
                b"KEYS" => {
                    return Err(Error::new(
                        "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string",
                    ));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }
}

pub(super) fn key_positions(args: Args) -> Range<usize> {
    Options::parse(args).map_or(0..0, |options| options.keys)
}

pub(super) fn migrate(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let options = Options::parse(args)?;
    let timeout = u64::try_from(integer(args[5])?).ok().filter(|&millis| millis > 0);
    integer(args[4])?;

    let mut request = Reply::default();
    let mut preliminaries = 1;
    if !options.credentials.is_empty() {
        request.bulks([&[&b"AUTH"[..]], options.credentials].concat());
        preliminaries += 1;
    }
    request.bulks([b"SELECT", args[4]]);
    let mut keys = Vec::new();
    for &key in &args[options.keys] {
        keys.extend(add_restore(ctx, key, options.replace, &mut request)?.then_some(key));
    }
    if keys.is_empty() {
        reply.status("NOKEY");
        return Ok(());
    }

    let exchange = Exchange {
        host: args[1],
        port: args[2],
        credentials: options.credentials,
        settings: &ctx.shared().settings,
        timeout: Duration::from_millis(timeout.unwrap_or(DEFAULT_TIMEOUT)),
        request: request.into_rope().into_buffer(),
        replies: preliminaries + keys.len(),
    };
    let Answers { lines, interruption } = ctx.wait_for(ctx.server().platform.exchange(exchange));
    let answers: Vec<_> = lines.iter().map(|line| decode_answer(line)).collect();

    // If SELECT failed, the keys may have arrived, but not where they were meant to.
    if !options.copy && answers.iter().take(preliminaries).all(Result::is_ok) {
        let outcomes = keys.into_iter().zip(answers.iter().skip(preliminaries));
        delete(ctx, outcomes.filter_map(|(key, answer)| answer.is_ok().then_some(key)));
    }
    if let Some(text) = answers.iter().find_map(|answer| answer.err()) {
        return Err(Error::join(&[b"ERR Target instance replied with error: ", text]));
    }
    if let Some(interruption) = interruption {
        return Err(Error::new(match interruption {
            Interruption::Addressing => "IOERR error or timeout connecting to the client",
            Interruption::Sending => "IOERR error or timeout writing to target instance",
            Interruption::Receiving => "IOERR error or timeout reading to target instance",
        }));
    }
    reply.ok();
    Ok(())
}

/// A status is success, and any other reply is a refusal with the given text. The decoder recurses
/// without a limit, so it must never get more than one line.
fn decode_answer(line: &[u8]) -> Result<(), &[u8]> {
    match decode_range(line) {
        Ok(Some((RangeFrame::SimpleString(_), _))) => Ok(()),
        Ok(Some((RangeFrame::Error((start, end)), _))) => Err(&line[start..end]),
        _ => Err(line.strip_suffix(b"\r\n").unwrap_or(line)),
    }
}

/// Adds a key's RESTORE to the request. False if the key does not exist.
fn add_restore(ctx: &Context, key: &[u8], replace: bool, request: &mut Reply) -> Outcome<bool> {
    let Some(item) = ctx.read(key) else {
        return Ok(false);
    };
    request.array(4 + usize::from(replace));
    request.bulk(if ctx.settings().in_cluster_mode() { "RESTORE-ASKING" } else { "RESTORE" });
    request.bulk(key);
    request.bulk_integer(item.expiry().map_or(0, |at| at.saturating_sub(ctx.now()).max(1)));
    request.bulk(rdb::dump(item, ctx.settings())?);
    if replace {
        request.bulk("REPLACE");
    }
    Ok(true)
}

fn delete<'k>(ctx: &mut Context, keys: impl Iterator<Item = &'k [u8]>) {
    let mut command = vec![&b"DEL"[..]];
    command.extend(keys.filter(|key| ctx.delete(key)));
    if command.len() > 1 {
        ctx.log_as(|log| log.command(&command));
    }
}

pub(super) fn is_secret(args: Args, index: usize) -> bool {
    index > 6 && (follows(args, index, b"AUTH", 1) || follows(args, index, b"AUTH2", 2))
}
