//! A consumer group. Each pending entry must be claimed exactly once: by a consumer, or by the
//! list of those that were handed back.

use slotwise_collections::stream::{Delivery, Id, Owner};

use super::{RAW_ID_LEN, raw};
use crate::rdb::Writer;
use crate::rdb::fault::{Decoded, Fault, ensure};
use crate::rdb::reader::Reader;
use crate::types::stream::{Entries, Group, MAX_DELIVERIES};

/// Stands for a count or a time that is not known.
const UNKNOWN: u64 = u64::MAX;
const TIME_LEN: usize = 8;

pub(super) fn save(group: &Group, out: &mut Writer) {
    let pending = &group.pending;
    out.id(group.last_delivered);
    out.length(group.entries_read.unwrap_or(UNKNOWN));
    out.count(pending.len());
    for delivery in pending.iter_from(Id::MIN, None) {
        out.bytes(&raw(delivery.id));
        out.time(delivery.time);
        out.length(delivery.count);
    }
    out.count(group.consumers().len());
    for owner in group.consumers() {
        let consumer = &pending[owner];
        out.string(&consumer.name);
        out.time(consumer.seen);
        out.time(consumer.active.unwrap_or(UNKNOWN));
        out.count(pending.len_of(Some(owner)));
        pending.iter_from(Id::MIN, Some(owner)).for_each(|delivery| out.bytes(&raw(delivery.id)));
    }
    let unowned = pending.len_of(None);
    out.count(unowned);
    pending.iter_by_time().take(unowned).for_each(|delivery| out.bytes(&raw(delivery.id)));
}

pub(super) fn skip(version: u8, input: &mut Reader) -> Decoded {
    let skip_ids = |input: &mut Reader| input.counted(|input| input.skip(RAW_ID_LEN));
    input.skip_lengths(if version >= 2 { 3 } else { 2 })?;
    input
        .counted(|input| input.skip(RAW_ID_LEN + TIME_LEN).and_then(|()| input.skip_lengths(1)))?;
    input.counted(|input| {
        input.skip_strings(1)?;
        input.skip(if version >= 3 { 2 * TIME_LEN } else { TIME_LEN })?;
        skip_ids(input)
    })?;
    if version >= 5 { skip_ids(input) } else { Ok(()) }
}

pub(super) fn load(entries: &Entries, version: u8, input: &mut Reader) -> Decoded<Group> {
    let last_delivered = input.id()?;
    let entries_read = match version {
        1 if entries.added == 0 => Some(0),
        1 => entries.added_up_to(last_delivered),
        _ => Some(input.length()?).filter(|&read| read != UNKNOWN),
    };
    let mut group = Group::new(last_delivered, entries_read);
    let mut unclaimed = Unclaimed::read(input)?;

    let mut owned = Vec::new();
    input.counted(|input| {
        let owner = load_consumer(&mut group, version, input)?;
        input.counted(|input| {
            owned.push(Delivery { owner: Some(owner), ..unclaimed.claim(input.raw_id()?)? });
            Ok(())
        })
    })?;
    if version >= 5 {
        input.counted(|input| {
            unclaimed.claim(input.raw_id()?).map(|delivery| group.pending.set(delivery))
        })?;
    }
    // In this order, each pending entry goes to the end of the list by time.
    owned.sort_unstable_by_key(|delivery| (delivery.time, delivery.id));
    owned.into_iter().for_each(|delivery| group.pending.set(delivery));
    ensure(group.pending.len() == unclaimed.0.len(), "a pending entry has no consumer")?;
    Ok(group)
}

fn load_consumer(group: &mut Group, version: u8, input: &mut Reader) -> Decoded<Owner> {
    let (name, seen) = (input.string()?, input.time()?);
    let active = if version >= 3 { input.time()? } else { seen };
    let (owner, is_new) = group.touch_consumer(&name, seen.max(0) as u64);
    ensure(is_new, "a group has a consumer twice")?;
    group.pending[owner].active = active.try_into().ok();
    Ok(owner)
}

/// The pending entries in order of ID, each with whether it has been claimed.
struct Unclaimed(Vec<(Delivery, bool)>);

impl Unclaimed {
    fn read(input: &mut Reader) -> Decoded<Self> {
        let mut all = Vec::<(Delivery, bool)>::new();
        input.counted(|input| {
            let (id, time, count) = (input.raw_id()?, input.time()?, input.length()?);
            ensure(
                all.last().is_none_or(|(last, _)| last.id < id),
                "pending entries are out of order",
            )?;
            all.push((
                Delivery {
                    id,
                    owner: None,
                    time: time.max(0) as u64,
                    count: count.min(MAX_DELIVERIES),
                },
                false,
            ));
            Ok(())
        })?;
        Ok(Self(all))
    }

    fn claim(&mut self, id: Id) -> Decoded<Delivery> {
        let found = self.0.binary_search_by_key(&id, |(delivery, _)| delivery.id);
        let index = found.map_err(|_| Fault::Invalid("a claimed entry is not pending"))?;
        let (delivery, is_claimed) = &mut self.0[index];
        ensure(!std::mem::replace(is_claimed, true), "a pending entry is claimed twice")?;
        Ok(*delivery)
    }
}
