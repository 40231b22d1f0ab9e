//! XCFGSET and XIDMPRECORD, and the token by which XADD recognises an entry from its content.

use slotwise_collections::stream::Pins;
use slotwise_engine::args::integer;
use slotwise_engine::types::stream::{Stream, Window};
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::Reply;
use xxhash_rust::xxh3::Xxh3Default;

use super::id;

pub(super) fn xcfgset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let stream = ctx.get_mut::<Stream>(args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    if args.len() == 2 {
        return Err(Error::new("ERR At least one parameter must be specified"));
    }
    let (mut seconds, mut size) = (None, None);
    for option in args[2..].chunks(2) {
        let (setting, name, max, unit) = match (&*keyword(option[0]), option.len()) {
            (b"IDMP-DURATION", 2) => {
                (&mut seconds, "IDMP-DURATION", Window::MAX.seconds, "seconds")
            }
            (b"IDMP-MAXSIZE", 2) => (&mut size, "IDMP-MAXSIZE", Window::MAX.size, "entries"),
            _ => return Err(Error::SYNTAX),
        };
        if setting.is_some() {
            return Err(format!("ERR {name} specified multiple times").into());
        }
        let value =
            u32::try_from(integer(option[1])?).ok().filter(|value| (1..=max).contains(value));
        *setting =
            Some(value.ok_or_else(|| format!("ERR {name} must be between 1 and {max} {unit}"))?);
    }

    let window = Window {
        seconds: seconds.unwrap_or(stream.window.seconds),
        size: size.unwrap_or(stream.window.size),
    };
    if window != stream.window {
        stream.window = window;
        if let Some(tokens) = &mut stream.tokens {
            tokens.forget_all();
        }
        ctx.mark_written();
    }
    reply.ok();
    Ok(())
}

pub(super) fn pin(ctx: &Context, args: Args, pins: &Pins) -> Option<()> {
    super::pin_ids(ctx, args[1], &args[4..], pins)
}

pub(super) fn xidmprecord(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, producer, token, id, now) =
        (args[1], args[2], args[3], id::exact(args[4])?, ctx.now());
    if producer.is_empty() {
        return Err(Error::new("ERR producer ID must be non-empty"));
    }
    if token.is_empty() {
        return Err(Error::new("ERR idempotent ID must be non-empty"));
    }
    let (is_replayed, expiry_clock) = (ctx.is_replaying(), ctx.expiry_clock());
    let stream = ctx.get_mut::<Stream>(key)?.ok_or(Error::NO_SUCH_KEY)?;
    // A token outlives its entry.
    let pins = Pins::new();
    if !is_replayed && !stream.entries.contains(id, &pins) {
        pins.check()?;
        return Err(Error::new("ERR No such message in stream"));
    }
    match stream.tokens.get_or_insert_default().recall(producer, token, stream.window, now) {
        Some(known) if known == id => {}
        Some(_) if !is_replayed => {
            return Err(Error::new(
                "ERR IID already exists for this producer with a different stream ID",
            ));
        }
        _ => {
            stream.remember(producer, token, id, now, expiry_clock);
            ctx.note_deadline(key, 1);
            ctx.mark_written();
        }
    }
    reply.ok();
    Ok(())
}

/// The token that IDMPAUTO derives from an entry's fields, whatever their order. Tokens travel in
/// snapshots and to replicas, so this is the same function as Redis's.
pub(super) fn content_token(strings: &[&[u8]]) -> [u8; 16] {
    let (mut sums, mut xors) = ([0u64; 2], [0u64; 2]);
    for pair in strings.chunks_exact(2) {
        let mut hasher = Xxh3Default::new();
        hasher.update(pair[0]);
        hasher.update(&(pair[0].len() as u64).to_le_bytes());
        hasher.update(pair[1]);
        let hash = hasher.digest128();
        for (half, value) in [hash as u64, (hash >> 64) as u64].into_iter().enumerate() {
            sums[half] = sums[half].wrapping_add(value);
            xors[half] ^= value;
        }
    }
    let (low, high) = (sums[0] ^ xors[1].rotate_left(1), sums[1] ^ xors[0].rotate_left(1));
    (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
}
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_tokens_are_those_in_redis_snapshots() {
        let token = u128::from_le_bytes(content_token(&[b"ab", b"cde", b"f", b"g"]));
        assert_eq!(token, 0xedd1984660247cb5_419e5be4df2c5a69);
    }
}
