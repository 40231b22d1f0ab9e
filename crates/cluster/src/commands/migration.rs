//! What the primary of another cluster sends its replicas, and writes to its log, as slots move.
//!
//! An import's keys arrive as ordinary writes, and `CLUSTER SYNCSLOTS` only reports its progress.
//! Keys that have moved away, or whose import has failed, are removed by slot.

use slotwise_resp::Reply;

use super::slots::parse_slot;
use super::{refuse, require_cluster_mode};
use slotwise_engine::keyspace::Item;
use slotwise_engine::{Args, Context, Error, Outcome, ShardSet, integer};
use slotwise_engine::{SLOTS, slot_of};

/// The most keys in one logged command.
const KEYS_PER_UNLINK: usize = 1024;

pub(super) fn syncslots(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if !ctx.caller().is_replay() {
        return require_cluster_mode(ctx).and_then(|()| refuse(ctx, args, reply));
    }
    reply.ok();
    Ok(())
}

pub(super) fn trimslots(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if !ctx.caller().is_replay() {
        require_cluster_mode(ctx)?;
        let first = parse_ranges(args)?.slots().next().expect("a range has a slot");
        return Err(format!("ERR the slot {first} is served by this node").into());
    }
    remove_keys(ctx, &parse_ranges(args)?);
    reply.ok();
    Ok(())
}

/// Valkey's command. Clients get the answer of Redis, which lacks it.
pub(super) fn flushslot(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if !ctx.caller().is_replay() {
        return Err(Error::join(&[b"ERR unknown subcommand '", args[1], b"'. Try CLUSTER HELP."]));
    }
    let mut chosen = SlotSet::empty();
    chosen.insert(parse_slot(args.get(2).ok_or(Error::SYNTAX)?)?);
    remove_keys(ctx, &chosen);
    reply.ok();
    Ok(())
}

struct SlotSet(Vec<bool>);

impl SlotSet {
    fn empty() -> Self {
        Self(vec![false; SLOTS])
    }

    /// False if the slot was in the set already.
    fn insert(&mut self, slot: usize) -> bool {
        !std::mem::replace(&mut self.0[slot], true)
    }

    fn contains(&self, slot: usize) -> bool {
        self.0[slot]
    }

    fn slots(&self) -> impl Iterator<Item = usize> {
        (0..SLOTS).filter(|&slot| self.contains(slot))
    }
}

/// Reads `RANGES count first last [first last ...]`.
fn parse_ranges(args: Args) -> Outcome<SlotSet> {
    if !args[1].eq_ignore_ascii_case(b"RANGES") {
        return Err(Error::new("ERR missing ranges argument"));
    }
    let (ranges, rest) = args[3..].as_chunks();
    if usize::try_from(integer(args[2])?) != Ok(ranges.len()) || !rest.is_empty() {
        return Err(Error::new("ERR invalid number of ranges"));
    }
    let mut chosen = SlotSet::empty();
    for [first, last] in ranges {
        let (first, last) = (parse_slot(first)?, parse_slot(last)?);
        if first > last {
            let text = format!("start slot number {first} is greater than end slot number {last}");
            return Err(format!("ERR {text}").into());
        }
        if let Some(slot) = (first..=last).find(|&slot| !chosen.insert(slot)) {
            return Err(format!("ERR Slot {slot} specified multiple times").into());
        }
    }
    Ok(chosen)
}

/// Logs the keys and not the slots, so that a Redis outside cluster mode can load the log too.
fn remove_keys(ctx: &mut Context, chosen: &SlotSet) {
    let shards: ShardSet = chosen.slots().map(|slot| ctx.server().shard_of_slot(slot)).collect();
    for db in 0..ctx.settings().databases {
        ctx.in_database(db, |ctx| {
            let tables = ctx.key_tables().enumerate().filter(|&(shard, _)| shards.contains(shard));
            let keys = tables.flat_map(|(_, table)| table.iter().map(Item::key));
            let doomed: Vec<Box<[u8]>> =
                keys.filter(|key| chosen.contains(slot_of(key))).map(Box::from).collect();
            for batch in doomed.chunks(KEYS_PER_UNLINK) {
                let keys: Vec<&[u8]> = batch.iter().map(|key| &**key).collect();
                keys.iter().for_each(|key| _ = ctx.delete(key));
                ctx.log_as(|log| log.joined(&[b"UNLINK"], &keys));
            }
        });
    }
}
