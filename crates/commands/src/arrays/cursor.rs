//! The cursor, which is the index after the latest insertion, and rings.
//!
//! An array does not remember that it is a ring, nor of what size. ARRING infers a change of size
//! from the array's length and cursor, and then lays the newest elements out again from index 0.

use slotwise_collections::array::{Array, ArrayLimits, MAX_INDEX};
use slotwise_config::Events;
use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::{Reply, parse_integer};

use super::index::{parse_cursor, reply_content, reply_index};
use super::{get_or_create, limits};

/// `None` once the cursor has passed the highest index.
pub(super) fn next_index(array: &Array) -> Option<u64> {
    (array.cursor <= MAX_INDEX).then_some(array.cursor)
}

pub(super) fn arnext(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    match ctx.get(args[1])?.map_or(Some(0), next_index) {
        Some(index) => reply_index(reply, index),
        None => reply.null(),
    }
    Ok(())
}

pub(super) fn arseek(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let cursor = parse_cursor(args[2])?;
    let array = ctx.get_mut::<Array>(args[1])?;
    reply.flag(array.is_some());
    if let Some(array) = array {
        array.cursor = cursor;
        ctx.changed(args[1], Events::ARRAY, "arseek");
    }
    Ok(())
}

pub(super) fn arinsert(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (values, limits) = (&args[2..], limits(ctx));
    let array = get_or_create(ctx, args[1])?;
    if array.cursor.checked_add(values.len() as u64).is_none() {
        return Err(Error::new("ERR insert index overflow"));
    }
    values.iter().for_each(|value| insert(array, value, limits));
    reply_index(reply, array.cursor - 1);
    ctx.changed_elements(args[1], Events::ARRAY, "arinsert", values.len());
    Ok(())
}

pub(super) fn arring(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let size = match parse_integer(args[2]).ok_or(Error::new("ERR invalid size"))? {
        ..=0 => return Err(Error::new("ERR size must be positive")),
        size => size as u64,
    };
    let limits = limits(ctx);
    let array = get_or_create(ctx, args[1])?;
    let len = array.len();
    let has_wrapped = (1..len).contains(&array.cursor);
    if size < len || (size > len && has_wrapped) {
        array.replace(resized_ring(array, size, limits));
    }
    for value in &args[3..] {
        array.cursor %= size;
        insert(array, value, limits);
    }
    reply_index(reply, array.cursor - 1);
    ctx.changed_elements(args[1], Events::ARRAY, "arring", args[3..].len());
    Ok(())
}

pub(super) fn arlastitems(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let count = parse_integer(args[2]).ok_or(Error::new("ERR invalid COUNT"))?;
    if count <= 0 {
        reply.array(0);
        return Ok(());
    }
    let newest_first = match args[3..] {
        [] => false,
        [option] if option.eq_ignore_ascii_case(b"REV") => true,
        [_] => return Err(Error::SYNTAX),
        _ => return Err(Error::wrong_arity("arlastitems")),
    };
    let Some(array) = ctx.get::<Array>(args[1])? else {
        reply.array(0);
        return Ok(());
    };
    let count = array.count().min(count as usize);
    let behind = Behind { cursor: array.cursor, len: array.len() };
    reply.array(count);
    for position in 0..count {
        let age = if newest_first { position } else { count - 1 - position };
        reply_content(reply, array.get(behind.index(age as u64)));
    }
    Ok(())
}

fn insert(array: &mut Array, value: &[u8], limits: ArrayLimits) {
    array.set(array.cursor, value, limits);
    array.cursor += 1;
}

/// The path backwards from a cursor: down to index 0, and on from the array's end.
struct Behind {
    cursor: u64,
    len: u64,
}

impl Behind {
    /// The index that was written `age` insertions before the latest. `age` must be below `len`.
    fn index(&self, age: u64) -> u64 {
        match age.checked_sub(self.cursor) {
            None => self.cursor - 1 - age,
            Some(past_start) => self.len - 1 - past_start,
        }
    }
}

/// Up to `size` of the newest elements, oldest first. Anything older than a gap is dropped.
fn resized_ring(ring: &Array, size: u64, limits: ArrayLimits) -> Array {
    let len = ring.len();
    let behind = Behind { cursor: ring.cursor % len, len };
    let kept: Vec<_> = (0..size.min(len)).map_while(|age| ring.get(behind.index(age))).collect();
    let mut resized = Array::new(ring.slice_size());
    for value in kept.into_iter().rev() {
        value.with_text(|text| insert(&mut resized, text, limits));
    }
    resized
}
