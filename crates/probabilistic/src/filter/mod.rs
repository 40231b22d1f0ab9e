//! What Bloom and cuckoo filters share: layers of bytes, one more each time that the last is full.
//!
//! The size of each layer follows from a few numbers, the filter's [`Shape`], and any bytes of that
//! size make a valid layer. So a filter is stored, and sent in `chunks`, as its shape, its number
//! of layers and their bytes.

pub(crate) mod chunks;

use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};
use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::Reply;

use crate::common::{BYTES_PER_EFFORT, MAX_BYTES, TOO_LARGE};
use crate::hash::Hash;

pub(crate) const EXISTS: Error = Error::new("ERR item exists");
pub(crate) const NOT_FOUND: Error = Error::new("ERR not found");
pub(crate) const MAX_CAPACITY: u64 = 1 << 30;
pub(crate) const MAX_EXPANSION: u64 = 1 << 15;

/// All of a filter but its layers.
pub(crate) trait Shape: Copy + Send + 'static {
    const TYPE: &'static Type;
    /// The bytes that start the first chunk, and name its layout.
    const SIGNATURE: &'static [u8];
    /// The data that comes with the end of the chunks.
    const LAST_CHUNK: Option<&'static [u8]>;

    /// The numbers that are stored.
    fn numbers(&self) -> impl Iterator<Item = u64>;

    /// `None` if the numbers run out, or one is out of range.
    fn from_numbers(next: impl FnMut() -> Option<u64>) -> Option<Self>;

    /// A layer's size in bytes, which is never zero. `None` if the filter may not have so many
    /// layers.
    fn layer_size(&self, index: usize) -> Option<u64>;

    fn layer_contains(&self, index: usize, layer: &[u8], hash: Hash) -> bool;

    /// The size of each of `count` layers, if they are within all limits.
    fn layer_sizes(&self, count: u64) -> Option<Vec<usize>> {
        let mut room = MAX_BYTES as u64;
        let size = |index| {
            let size = self.layer_size(index as usize)?;
            room = room.checked_sub(size)?;
            Some(size as usize)
        };
        (0..count).map(size).collect::<Option<_>>().filter(|_| count > 0)
    }

    /// Checks a shape that a client has asked for against the limits.
    fn checked(self) -> Outcome<Self> {
        let fits = self.layer_size(0).is_some_and(|size| size <= MAX_BYTES as u64);
        if fits { Ok(self) } else { Err(TOO_LARGE) }
    }
}

#[derive(Clone)]
pub(crate) struct Filter<S> {
    pub(crate) shape: S,
    /// The layers, oldest first. There is at least one layer.
    pub(crate) layers: Vec<Box<[u8]>>,
}

impl<S: Shape> Filter<S> {
    /// The shape must have been [checked](Shape::checked).
    pub(crate) fn new(shape: S) -> Self {
        let mut filter = Self { shape, layers: Vec::with_capacity(1) };
        assert!(filter.grow(), "the first layer is within the limits");
        filter
    }

    /// Adds an empty layer, unless that would pass a limit.
    pub(crate) fn grow(&mut self) -> bool {
        let room = MAX_BYTES - self.layers.iter().map(|layer| layer.len()).sum::<usize>();
        let size = self.shape.layer_size(self.layers.len()).filter(|&size| size <= room as u64);
        size.map(|size| self.layers.push(vec![0; size as usize].into())).is_some()
    }

    pub(crate) fn contains(&self, hash: Hash) -> bool {
        // The newest layer is the largest, so the likeliest to have the item.
        let mut layers = self.layers.iter().enumerate().rev();
        layers.any(|(index, layer)| self.shape.layer_contains(index, layer, hash))
    }

    /// The filter's size, as BF.INFO and CF.INFO show it.
    pub(crate) fn size(&self) -> u64 {
        (size_of::<Self>() + self.memory_usage()) as u64
    }

    fn header(&self) -> impl Iterator<Item = u64> {
        self.shape.numbers().chain([self.layers.len() as u64])
    }

    /// The shape and the layers' sizes.
    fn read_header(mut next: impl FnMut() -> Option<u64>) -> Option<(S, Vec<usize>)> {
        let shape = S::from_numbers(&mut next)?;
        Some((shape, shape.layer_sizes(next()?)?))
    }

    pub(crate) fn load(input: &mut Input) -> Result<Self, Malformed> {
        let (shape, sizes) = Self::read_header(|| input.unsigned().ok())
            .ok_or(Malformed("a filter's parameters are out of range"))?;
        let layers = sizes.into_iter().map(|size| match input.bytes()? {
            layer if layer.len() == size => Ok(layer.into()),
            _ => Err(Malformed("a filter's layer has the wrong size")),
        });
        Ok(Self { shape, layers: layers.collect::<Result<_, _>>()? })
    }
}

impl<S: Shape> Value for Filter<S> {
    fn value_type(&self) -> &'static Type {
        S::TYPE
    }

    fn save(&self, out: &mut Output) {
        self.header().for_each(|number| out.unsigned(number));
        self.layers.iter().for_each(|layer| out.bytes(layer));
    }

    fn memory_usage(&self) -> usize {
        let layers = self.layers.iter().map(|layer| block_size(layer.len()));
        block_size(size_of_val(&self.layers[..])) + layers.sum::<usize>()
    }

    fn free_effort(&self) -> usize {
        self.layers.len() + self.memory_usage() / BYTES_PER_EFFORT
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.vec(&mut self.layers);
        defrag.each_leaf(&mut self.layers, |defrag, layer| defrag.slice(layer))
    }
}

/// Has `add` work on the filter at `key` and say whether the filter changed. A missing filter gets
/// `shape`, and is an error if there is no `shape`.
pub(crate) fn add_to<S: Shape>(
    ctx: &mut Context,
    key: &[u8],
    event: &str,
    shape: Option<S>,
    add: impl FnOnce(&mut Filter<S>) -> bool,
) -> Outcome {
    let filter = match shape {
        Some(shape) => ctx.value_or_insert_with(key, || Filter::new(shape))?,
        None => ctx.value_mut(key)?.ok_or(NOT_FOUND)?,
    };
    // A new filter takes its first item, so its creation is always reported.
    if add(filter) {
        ctx.value_changed(key, event);
    }
    Ok(())
}

/// As in Redis, a key of another type contains nothing.
pub(crate) fn exists<S: Shape>(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let filter = ctx.value::<Filter<S>>(args[1]).ok().flatten();
    for item in &args[2..] {
        reply.boolean(filter.is_some_and(|filter| filter.contains(Hash::of(item))));
    }
    Ok(())
}

pub(crate) fn mexists<S: Shape>(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.array(args.len() - 2);
    exists::<S>(ctx, args, reply)
}
