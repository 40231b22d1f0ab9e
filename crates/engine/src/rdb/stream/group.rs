//! A consumer group. Each pending entry must be claimed exactly once: by a consumer, or by the
//! list of those that were handed back.

use slotwise_collections::stream::{Delivery, Id, Order, Owner};

use super::{Part, RAW_ID_LEN, Saving, raw};
use crate::rdb::Writer;
use crate::rdb::fault::{Decoded, Fault, ensure};
use crate::rdb::input::Input;
use crate::rdb::reader::Reader;
use crate::types::stream::{Entries, Group, MAX_DELIVERIES};

/// Stands for a count or a time that is not known.
const UNKNOWN: u64 = u64::MAX;
const TIME_LEN: usize = 8;

pub(super) fn save(name: &[u8], group: &Group, saving: &mut Saving) {
    let pending = &group.pending;
    let list = |saving: &mut Saving, count, order| {
        saving.write().count(count);
        saving.parts.extend((count > 0).then(|| Part::Pending(name.into(), order)));
    };
    let mut out = saving.write();
    out.string(name);
    out.id(group.last_delivered);
    out.length(group.entries_read.unwrap_or(UNKNOWN));
    list(saving, pending.len(), Order::ById);
    saving.write().count(group.consumers().len());
    for owner in group.consumers() {
        let (consumer, mut out) = (&pending[owner], saving.write());
        out.string(&consumer.name);
        out.time(consumer.seen);
        out.time(consumer.active.unwrap_or(UNKNOWN));
        list(saving, pending.len_of(Some(owner)), Order::Of(owner));
    }
    list(saving, pending.len_of(None), Order::Unowned);
}

pub(super) fn save_pending(delivery: Delivery, order: Order, out: &mut Writer) {
    out.bytes(&raw(delivery.id));
    if let Order::ById = order {
        out.time(delivery.time);
        out.length(delivery.count);
    }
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

pub(super) fn load(entries: &Entries, version: u8, input: &mut impl Input) -> Decoded<Group> {
    let last_delivered = input.read(|input| input.id())?;
    let entries_read = match version {
        1 if entries.added == 0 => Some(0),
        1 => entries.added_up_to(last_delivered),
        _ => Some(input.count()?).filter(|&read| read != UNKNOWN),
    };
    let mut group = Group::new(last_delivered, entries_read);
    let mut unclaimed = Unclaimed::read(input)?;

    for _ in 0..input.count()? {
        let owner = input.read(|input| load_consumer(&mut group, version, input))?;
        input.each(|input| unclaimed.claim(input.raw_id()?, Some(owner)).map(drop))?;
    }
    if version >= 5 {
        input.each(|input| {
            unclaimed.claim(input.raw_id()?, None).map(|delivery| group.pending.set(delivery))
        })?;
    }
    let Unclaimed(mut all) = unclaimed;
    ensure(all.iter().all(|&(_, is_claimed)| is_claimed), "a pending entry has no consumer")?;
    all.retain(|(delivery, _)| delivery.owner.is_some());
    // In this order, each pending entry goes to the end of the list by time.
    all.sort_unstable_by_key(|(delivery, _)| (delivery.time, delivery.id));
    all.into_iter().for_each(|(delivery, _)| group.pending.set(delivery));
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
    fn read(input: &mut impl Input) -> Decoded<Self> {
        let mut all = Vec::<(Delivery, bool)>::new();
        input.each(|input| {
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

    fn claim(&mut self, id: Id, owner: Option<Owner>) -> Decoded<Delivery> {
        let found = self.0.binary_search_by_key(&id, |(delivery, _)| delivery.id);
        let index = found.map_err(|_| Fault::Invalid("a claimed entry is not pending"))?;
        let (delivery, is_claimed) = &mut self.0[index];
        ensure(!std::mem::replace(is_claimed, true), "a pending entry is claimed twice")?;
        delivery.owner = owner;
        Ok(*delivery)
    }
}
