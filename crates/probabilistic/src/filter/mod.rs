//! What Bloom and cuckoo filters share: sub-filters, one more each time that the last is full.
//!
//! Settings shape a new filter, and a replica or a restarted server may have other settings. So a
//! filter's creation is propagated as the LOADCHUNK of its header, which leaves nothing open.

pub(crate) mod chunks;

use slotwise_engine::module::Value;
use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::Reply;

use crate::common::write_key;
use crate::legacy::{self, Form};

pub(crate) const EXISTS: Error = Error::new("ERR item exists");
pub(crate) const NOT_FOUND: Error = Error::new("ERR not found");
pub(crate) const NO_MEMORY: Error = Error::new("ERR Insufficient memory to create filter");
pub(crate) const MAX_CAPACITY: u64 = 1 << 30;
pub(crate) const MAX_EXPANSION: u64 = 1 << 15;

/// How many copies of an item a command lets the filter have. A Bloom filter has only one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Copies {
    One,
    Many,
}

/// Why a filter does not take an item.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The filter was made not to grow.
    Full,
    /// The filter's parameters allow no further sub-filter.
    Exhausted,
    /// The next sub-filter does not fit in this server, though it may in another.
    NoMemory,
}

pub(crate) trait Filter {
    fn contains(&self, item: &[u8]) -> bool;

    /// False if only one copy is wanted, and the item seems to be there.
    fn add(&mut self, item: &[u8], copies: Copies) -> Result<bool, Refusal>;

    /// The bytes that BF.INFO and CF.INFO show.
    fn size(&self) -> u64;

    /// The first chunk: all of the filter but the bytes of its sub-filters.
    fn header(&self) -> Vec<u8>;

    /// The bytes of each sub-filter, oldest first.
    fn contents(&self) -> Vec<&[u8]>;

    fn contents_mut(&mut self) -> Vec<&mut [u8]>;
}

/// A Bloom or cuckoo filter, as a key holds it.
pub(crate) trait StoredFilter: Value {
    const LOADCHUNK: &[u8];

    fn filter(&self) -> &dyn Filter;

    fn filter_mut(&mut self) -> &mut dyn Filter;
}

/// A filter in Redis's form, with the name of the command that loads its chunks.
pub(crate) trait Chunked: Filter + Value {
    const LOADCHUNK: &[u8];
}

impl<R: Chunked, L: Filter + Value> StoredFilter for Form<R, L> {
    const LOADCHUNK: &[u8] = R::LOADCHUNK;

    fn filter(&self) -> &dyn Filter {
        match self {
            Self::Redis(filter) => filter,
            Self::Legacy(filter) => filter,
        }
    }

    fn filter_mut(&mut self) -> &mut dyn Filter {
        match self {
            Self::Redis(filter) => filter,
            Self::Legacy(filter) => filter,
        }
    }
}

/// Gives a key that does not exist its filter, which had `header` while it was empty.
fn insert<F: StoredFilter>(ctx: &mut Context, key: &[u8], filter: F, header: &[u8]) -> Outcome {
    ctx.value_or_insert_with(key, || filter)?;
    ctx.log_as(|log| log.command(&[F::LOADCHUNK, key, b"1", header]));
    Ok(())
}

pub(crate) fn reserve<F: StoredFilter>(
    ctx: &mut Context,
    key: &[u8],
    event: &str,
    create: impl FnOnce(&Context) -> Outcome<F>,
    reply: &mut Reply,
) -> Outcome {
    write_key(ctx, key, event, |ctx| {
        if ctx.peek_value::<F>(key)?.is_some() {
            return Err(EXISTS);
        }
        let new = create(ctx)?;
        let header = new.filter().header();
        insert(ctx, key, new, &header)?;
        reply.ok();
        Ok(true)
    })
}

/// What became of a command's items.
#[derive(Default)]
pub(crate) struct Additions {
    /// How many items there are up to the last that changed the filter.
    effective: usize,
    lacks_memory: bool,
}

/// Adds the items, and tells `answer` of each.
pub(crate) fn add_each(
    filter: &mut dyn Filter,
    items: Args,
    copies: Copies,
    mut answer: impl FnMut(Result<bool, Refusal>),
) -> Additions {
    let mut additions = Additions::default();
    for (count, item) in (1..).zip(items) {
        // No later item is added either, since a replica might find room for the refused one.
        let added =
            if additions.lacks_memory { Err(Refusal::NoMemory) } else { filter.add(item, copies) };
        match added {
            Ok(true) => additions.effective = count,
            Err(Refusal::NoMemory) => additions.lacks_memory = true,
            _ => {}
        }
        answer(added);
    }
    additions
}

/// Has `add` add `items`, which end `args`, to the key's filter, or else to what `create` gives.
pub(crate) fn add_to<F: StoredFilter>(
    ctx: &mut Context,
    (args, items): (Args, Args),
    event: &str,
    create: impl FnOnce(&Context) -> Outcome<F>,
    add: impl FnOnce(&mut F) -> Outcome<Additions>,
) -> Outcome {
    let (key, mut lacks_memory) = (args[1], false);
    write_key(ctx, key, event, |ctx| {
        let (additions, is_new) = match ctx.value_mut(key)? {
            Some(old) => (add(old)?, false),
            None => {
                let mut new = create(ctx)?;
                let header = new.filter().header();
                let additions = add(&mut new)?;
                insert(ctx, key, new, &header)?;
                (additions, true)
            }
        };
        lacks_memory = additions.lacks_memory;
        // A replica could refuse an INSERT's options, and the items that were refused here.
        let head = [args[0], key, b"ITEMS"];
        let head = &head[..head.len().min(args.len() - items.len())];
        let tail = &items[..additions.effective];
        if !tail.is_empty() && (is_new || head.len() + tail.len() < args.len()) {
            ctx.log_as(|log| log.joined(head, tail));
        }
        Ok(is_new || !tail.is_empty())
    })?;
    // Only an error as the whole reply tells a replica that it has diverged.
    if lacks_memory && ctx.is_replaying() { Err(NO_MEMORY) } else { Ok(()) }
}

/// As in Redis, a key of another type contains nothing.
pub(crate) fn exists<F: StoredFilter>(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let filter = ctx.value::<F>(args[1]).ok().flatten().map(F::filter);
    for item in &args[2..] {
        reply.boolean(filter.is_some_and(|filter| filter.contains(item)));
    }
    Ok(())
}

pub(crate) fn mexists<F: StoredFilter>(
    ctx: &mut Context,
    args: Args,
    reply: &mut Reply,
) -> Outcome {
    reply.array(args.len() - 2);
    exists::<F>(ctx, args, reply)
}

/// The words among which a RESERVE's options are found. As in Redis, unknown ones are passed over.
#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    words: Args<'a>,
    last_wins: bool,
}

impl<'a> Options<'a> {
    /// The options begin at `args[first]`.
    pub(crate) fn of(ctx: &Context, args: Args<'a>, first: usize) -> Self {
        let is_legacy = legacy::is_in_force(ctx);
        // Only Redis propagates a RESERVE, and it takes a key called `nonscaling` for that option.
        let first = if ctx.is_replaying() && !is_legacy { 1 } else { first };
        Self { words: &args[first..], last_wins: is_legacy }
    }

    /// What follows `name`: `Some(None)` if nothing does.
    pub(crate) fn get(self, name: &str) -> Option<Option<&'a [u8]>> {
        let is_name = |word: &&[u8]| word.eq_ignore_ascii_case(name.as_bytes());
        let mut words = self.words.iter();
        let at = if self.last_wins { words.rposition(is_name) } else { words.position(is_name) }?;
        Some(self.words.get(at + 1).copied())
    }
}
