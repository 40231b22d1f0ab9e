//! Random members, and scans.

use ahash::AHashSet;
use arrayvec::ArrayString;
use slotwise_collections::batch_lens;
use slotwise_collections::sorted_set::{Direction, SortedSet};
use slotwise_engine::{Args, Context, Outcome};
use slotwise_resp::{DoubleText, Reply};

use super::Listing;
use crate::picks::Picks;
use crate::scan::{ScanOptions, Scanned, parse_cursor};

pub(super) fn zrandmember(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let mut rng = ctx.rng();
    let [count, options @ ..] = &args[2..] else {
        let set = ctx.get::<SortedSet>(args[1])?;
        reply.bulk_or_null(set.map(|set| set.at(rng.usize(..set.len())).0));
        return Ok(());
    };
    let (picks, with_scores) = Picks::parse_with(count, options, b"WITHSCORES")?;
    let listing = Listing::new(with_scores, reply);
    match ctx.get::<SortedSet>(args[1])? {
        None => reply.array(0),
        Some(set) if picks.repeats => {
            let draws = batch_lens(picks.count).flat_map(|len| {
                let ranks = (0..len.min(picks.count)).map(|_| rng.usize(..set.len()));
                set.at_each(&ranks.collect::<Vec<_>>())
            });
            picks.reply_with_repeats(reply, listing.width(), draws, |reply, entry| {
                listing.write_entry(entry, reply)
            })?;
        }
        Some(set) if picks.count >= set.len() => {
            listing.write(set.range(0..set.len(), Direction::Descending), reply)
        }
        Some(set) => {
            let ranks = distinct_ranks(set.len(), picks.count, &mut rng);
            listing.write(set.at_each(&ranks).into_iter(), reply);
        }
    }
    Ok(())
}

/// `count` different ranks below `len`, in random order, by Floyd's sampling algorithm.
fn distinct_ranks(len: usize, count: usize, rng: &mut fastrand::Rng) -> Vec<usize> {
    let mut taken = AHashSet::with_capacity(count);
    let pick = |highest| {
        let drawn = rng.usize(..=highest);
        let rank = if taken.contains(&drawn) { highest } else { drawn };
        taken.insert(rank);
        rank
    };
    let mut ranks: Vec<_> = (len - count..len).map(pick).collect();
    rng.shuffle(&mut ranks);
    ranks
}

pub(super) fn zscan(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let cursor = parse_cursor(args[2])?;
    let empty = SortedSet::default();
    let (set, options) = ctx.get(args[1])?.map_or((&empty, &[][..]), |set| (set, &args[3..]));
    let options = ScanOptions::parse(options, Scanned::Members)?;
    // A step's cache misses overlap, but its last members may be more than were asked for.
    let step = (options.count / 4).clamp(4, 32);
    options.reply(cursor, reply, |cursor, page| {
        set.scan(cursor, step, |member, score| {
            // Here alone, Redis prints a large set's scores differently from a small one's, unless
            // they are whole and have fewer than seventeen digits.
            if !options.matches(member) {
                page.visit(false, &[]);
            } else if set.is_packed() || (score.abs() < 1e16 && score as i64 as f64 == score) {
                page.visit(true, &[member, DoubleText::new(score).as_ref()]);
            } else {
                page.visit(true, &[member, seventeen_digits(score).as_bytes()]);
            }
        })
    });
    Ok(())
}

/// What C's `%.17g` prints.
fn seventeen_digits(score: f64) -> ArrayString<32> {
    fn format(arguments: std::fmt::Arguments) -> ArrayString<32> {
        arguments.try_into().expect("seventeen digits and their trimmings fit")
    }
    fn trim(digits: &str) -> &str {
        if digits.contains('.') {
            digits.trim_end_matches('0').trim_end_matches('.')
        } else {
            digits
        }
    }

    let scientific = format(format_args!("{score:.16e}"));
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return scientific;
    };
    match exponent.parse::<i32>().expect("an exponent is an integer") {
        exponent @ -4..17 => {
            // Moving the point is far cheaper than finding the digits again.
            let (lead, fraction) = digits.split_once('.').expect("there are sixteen decimals");
            let (sign, first) = lead.split_at(lead.len() - 1);
            let zeros = &"0.000"[..(1 - exponent.min(0)) as usize];
            let (whole, decimals) = fraction.split_at(exponent.max(0) as usize);
            let parts = match exponent {
                ..0 => [sign, zeros, first, fraction],
                _ => [lead, whole, ".", decimals],
            };
            let mut plain = ArrayString::new();
            parts.into_iter().for_each(|part| plain.push_str(part));
            plain.truncate(trim(&plain).len());
            plain
        }
        exponent => format(format_args!("{}e{exponent:+03}", trim(digits))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seventeen_digits_are_laid_out_as_in_c() {
        for (score, text) in [
            (0.1, "0.10000000000000001"),
            (-1.5, "-1.5"),
            (-0.000_25, "-0.00025000000000000001"),
            (0.000_01, "1.0000000000000001e-05"),
            (1234.1, "1234.0999999999999"),
            (1e16, "10000000000000000"),
            (1e17, "1e+17"),
            (f64::NEG_INFINITY, "-inf"),
        ] {
            assert_eq!(seventeen_digits(score).as_str(), text);
        }
    }

    #[test]
    fn distinct_ranks_are_drawn_evenly_for_every_place() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut counts = [[0; 5]; 3];
        for _ in 0..5_000 {
            let ranks = distinct_ranks(5, 3, &mut rng);
            assert_eq!(ranks.iter().collect::<AHashSet<_>>().len(), 3);
            counts.iter_mut().zip(ranks).for_each(|(place, rank)| place[rank] += 1);
        }
        assert!(
            counts.as_flattened().iter().all(|count| (900..1100).contains(count)),
            "{counts:?}"
        );
    }
}
