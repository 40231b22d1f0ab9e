//! VADD, VREM and VSETATTR.

use slotwise_config::Events;
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_hnsw::MAX_LEN;
use slotwise_resp::Reply;

use super::pace::Pace;
use super::{integer_within, parse_ef, vector};
use crate::codec::{Codec, Quantization};
use crate::projection::Projection;
use crate::set::{DEFAULT_M, MAX_M, VectorSet};

const MIN_M: usize = 4;
const DEFAULT_EF: usize = 200;

struct Addition<'a> {
    reduce: Option<usize>,
    values: Vec<f32>,
    name: &'a [u8],
    quantization: Quantization,
    m: usize,
    ef: usize,
    attributes: Option<&'a [u8]>,
    /// Where `CAS` stands, each as the number of arguments after it.
    cas_from_end: Vec<usize>,
}

impl<'a> Addition<'a> {
    fn parse(args: Args<'a>) -> Outcome<Self> {
        let (reduce, args) = match args {
            [word, dimension, rest @ ..] if *keyword(word) == *b"REDUCE" => {
                (Some(vector::parse_dimension(dimension)?), rest)
            }
            _ => (None, args),
        };
        let (values, args) = vector::parse(args)?;
        if reduce.is_some_and(|dimension| dimension > values.len()) {
            return Err(vector::INVALID);
        }
        let [name, options @ ..] = args else { return Err(Error::wrong_arity("VADD")) };

        let (mut quantization, mut m, mut ef) = (Quantization::Q8, DEFAULT_M, DEFAULT_EF);
        let (mut attributes, mut cas_from_end) = (None, Vec::new());
        let mut options = options.iter().copied();
        while let Some(option) = options.next() {
            const INVALID: Error = Error::new("ERR invalid option after element");
            let mut value = || options.next().ok_or(INVALID);
            match &*keyword(option) {
                // Asks Redis to search on another thread, which a shard's thread already is.
                b"CAS" => cas_from_end.push(options.len()),
                b"NOQUANT" => quantization = Quantization::F32,
                b"Q8" => quantization = Quantization::Q8,
                b"BIN" => quantization = Quantization::Binary,
                b"EF" => ef = parse_ef(value()?)?,
                b"M" => m = integer_within(value()?, MIN_M..=MAX_M, "ERR invalid M")?,
                b"SETATTR" => attributes = Some(value()?),
                _ => return Err(INVALID),
            }
        }
        Ok(Self { reduce, values, name, quantization, m, ef, attributes, cas_from_end })
    }

    fn new_set(&self) -> VectorSet {
        let dimension = self.reduce.unwrap_or(self.values.len());
        let projection = self.reduce.map(|_| Projection::new(self.values.len(), dimension));
        VectorSet::new(Codec { quantization: self.quantization, dimension }, self.m, projection)
    }

    fn check_new_set(&self) -> Outcome {
        if self.reduce.unwrap_or(0) * self.values.len() > Projection::MAX_WEIGHTS {
            return Err(Error::new("ERR the projection matrix would take more than 512 MB"));
        }
        Ok(())
    }

    /// Each VADD must repeat the options with which the set was made.
    fn check_against(&self, set: &VectorSet) -> Outcome {
        let Codec { quantization, dimension } = set.codec();
        let stored_dimension =
            if set.projection().is_some() { self.reduce } else { Some(self.values.len()) };
        Err(if self.quantization != quantization {
            Error::new("ERR asked quantization mismatch with existing vector set")
        } else if self.m != set.index().m() {
            Error::new("ERR asked M value mismatch with existing vector set")
        } else if stored_dimension != Some(dimension) {
            vector::dimension_mismatch(self.values.len(), dimension)
        } else if self.reduce.is_some() && set.projection().is_none() {
            Error::new("ERR cannot add projection to existing set without projection")
        } else if set.len() == MAX_LEN {
            Error::new("ERR the vector set is full")
        } else {
            return Ok(());
        })
    }
}

/// The set that a write is about to work on. As in Redis, the key's WATCHes break whether or not
/// the write then changes anything.
fn open<'c>(ctx: &'c mut Context, key: &'c [u8]) -> Outcome<Option<&'c mut VectorSet>> {
    ctx.break_watches(key);
    ctx.value_mut(key)
}

/// Reports a write, for which Redis has no keyspace event.
fn changed(ctx: &mut Context, key: &[u8]) {
    ctx.changed(key, Events::empty(), "");
}

pub(super) fn vadd(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let pace = Pace::begin();
    let (key, addition) = (args[1], Addition::parse(&args[2..])?);
    let set = match open(ctx, key)? {
        Some(set) => addition.check_against(set).map(|()| set)?,
        None => {
            addition.check_new_set()?;
            ctx.value_or_insert_with(key, || addition.new_set())?
        }
    };
    let values = match set.projection() {
        Some(projection) => vector::project(projection, &addition.values)?,
        None => addition.values,
    };
    let (id, is_new) = set.insert(addition.name, values, addition.ef);
    if let Some(text) = addition.attributes {
        // Redis keeps an empty string for a new element, and takes it as a removal otherwise.
        set.set_attributes(id, Some(text).filter(|text| is_new || !text.is_empty()));
    }
    reply.boolean(is_new);
    changed(ctx, key);
    if !addition.cas_from_end.is_empty() {
        // Redis crashes as it loads a log that has CAS.
        let mut skipped =
            addition.cas_from_end.iter().map(|after| args.len() - 1 - after).peekable();
        let kept = (0..args.len()).filter(|at| skipped.next_if_eq(at).is_none());
        let command = Vec::from_iter(kept.map(|at| args[at]));
        ctx.log_as(|log| log.command(&command));
    }
    pace.pause_if_due(ctx);
    Ok(())
}

pub(super) fn vrem(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let found = open(ctx, args[1])?.and_then(|set| Some((set.find(args[2])?, set)));
    reply.boolean(found.is_some());
    if let Some((id, set)) = found {
        let pace = Pace::begin();
        set.remove(id);
        if set.len() == 0 {
            ctx.remove_value(args[1]);
        }
        changed(ctx, args[1]);
        pace.pause_if_due(ctx);
    }
    Ok(())
}

pub(super) fn vsetattr(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let found = open(ctx, args[1])?.and_then(|set| Some((set.find(args[2])?, set)));
    reply.boolean(found.is_some());
    if let Some((id, set)) = found {
        set.set_attributes(id, Some(args[3]).filter(|text| !text.is_empty()));
        changed(ctx, args[1]);
    }
    Ok(())
}
