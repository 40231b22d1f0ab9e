//! SORT: the elements of a list, set or sorted set, ordered by themselves or by other keys.
//!
//! The keys that BY and GET patterns name depend on the data, so a call with such a pattern holds
//! every shard. Text is ordered by its bytes, as in the C locale.

use std::cmp::Ordering;
use std::ops::Range;

use memchr::{memchr, memmem};
use slotwise_collections::list::{End, List};
use slotwise_collections::sorted_set::{self, Direction, SortedSet};
use slotwise_collections::{Map, Set};
use slotwise_config::Events;
use slotwise_engine::keyspace::Item;
use slotwise_engine::slots::slot_of_pattern;
use slotwise_engine::types::{hash, list};
use slotwise_engine::{
    Args, Command, Context, Error, Family, KeyFlags, KeySpec, Outcome, Reach, Server, SharedState,
    args, flags, keyword, slot_of,
};
use slotwise_resp::Reply;

pub(crate) static FAMILY: Family =
    Family::new("generic", flags!(Acl: SET | SORTEDSET | LIST | DANGEROUS), COMMANDS);

const READ: KeyFlags = flags!(KeyFlags: RO | ACCESS);
const OVERWRITE: KeyFlags = flags!(KeyFlags: OW | UPDATE);

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::new("sort", -2, flags!(Flags: WRITE | DENYOOM), |ctx, args, reply| sort(ctx, args, reply, true))
        .keys(&[KeySpec::at(1, READ), KeySpec::unknown(READ), KeySpec::unknown(OVERWRITE)])
        .keys_by(find_keys)
        .reach(Reach::Decided(reach))
        .doc(
            "1.0.0",
            "key [BY by-pattern] [LIMIT offset count] [GET get-pattern [GET get-pattern ...]] [ASC | DESC] [ALPHA] [STORE destination]",
            "Orders the elements of a list, set or sorted set, and returns them or stores them as a list.",
        ),
    Command::new("sort_ro", -2, flags!(Flags: READONLY), |ctx, args, reply| sort(ctx, args, reply, false))
        .keys(&[KeySpec::at(1, READ), KeySpec::unknown(READ)])
        .reach(Reach::Decided(reach))
        .doc(
            "7.0.0",
            "key [BY by-pattern] [LIMIT offset count] [GET get-pattern [GET get-pattern ...]] [ASC | DESC] [ALPHA]",
            "As SORT, without STORE.",
        ),
];

fn find_keys(args: Args, visit: &mut dyn FnMut(usize, KeyFlags)) {
    visit(1, READ);
    if let Ok(Query { store: Some(index), .. }) = Query::parse(args, true, Limits::NONE) {
        visit(index, OVERWRITE);
    }
}

fn reach(_: &Server, _: &SharedState, args: Args) -> Reach {
    match Query::parse(args, true, Limits::NONE) {
        Ok(query) if query.reads_other_keys() => Reach::Everything,
        _ => Reach::Keys,
    }
}

fn sort(ctx: &mut Context, args: Args, reply: &mut Reply, may_store: bool) -> Outcome {
    let limits = Limits {
        may_read_every_key: ctx.may_read_every_key(args),
        slot: ctx.shared().slots_for(ctx.caller()).map(|_| slot_of(args[1])),
    };
    let query = Query::parse(args, may_store, limits)?;
    let Some(destination) = query.store.map(|index| args[index]) else {
        let (mark, mut len) = (reply.mark(), 0);
        query.run(ctx, args[1], |value| {
            reply.bulk_or_null(value);
            len += 1;
        })?;
        reply.insert(mark, |reply| reply.array(len));
        return Ok(());
    };

    let (mut list, limit) = (List::default(), list::block_limit(ctx));
    query.run(ctx, args[1], |value| list.push(End::Back, value.unwrap_or_default(), limit))?;
    reply.count(list.len());
    // With patterns, a replay could break ties another way, or see a field that has expired here.
    let propagates_result = query.reads_other_keys();
    if list.is_empty() {
        if ctx.delete(destination) && propagates_result {
            ctx.log_as(|log| log.command(&[b"DEL", destination]));
        }
        return Ok(());
    }
    if propagates_result {
        // The removal of an expired destination must be propagated first.
        ctx.peek(destination);
        ctx.log_as(|log| {
            let push = [b"RPUSH", destination].into_iter().chain(list.iter(End::Front));
            log.command(&[b"DEL", destination]);
            log.command(&push.collect::<Vec<_>>());
        });
    }
    let len = list.len();
    ctx.entry(destination).set(Item::object(destination, list, None));
    ctx.changed_elements(destination, Events::LIST, "sortstore", len);
    Ok(())
}

/// How an element leads to a value.
#[derive(Clone, Copy)]
enum Pattern<'a> {
    /// `#`: the element itself.
    Element,
    /// No `*`: the pattern leads nowhere.
    Constant,
    /// `prefix*suffix` names a string, and `prefix*suffix->field` a field of a hash.
    Key { prefix: &'a [u8], suffix: &'a [u8], field: Option<&'a [u8]> },
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a [u8]) -> Self {
        let Some(star) = memchr(b'*', text) else {
            return if text == b"#" { Self::Element } else { Self::Constant };
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        match memmem::find(rest, b"->").filter(|arrow| arrow + 2 < rest.len()) {
            Some(arrow) => {
                Self::Key { prefix, suffix: &rest[..arrow], field: Some(&rest[arrow + 2..]) }
            }
            None => Self::Key { prefix, suffix: rest, field: None },
        }
    }

    fn names_keys(&self) -> bool {
        matches!(self, Self::Key { .. })
    }

    /// A key of the wrong type counts as missing. `key` is room for building the key's name.
    fn follow<'v>(
        self,
        ctx: &'v Context,
        element: &'v [u8],
        key: &mut Vec<u8>,
    ) -> Option<&'v [u8]> {
        match self {
            Self::Element => Some(element),
            Self::Constant => None,
            Self::Key { prefix, suffix, field } => {
                key.clear();
                [prefix, element, suffix].into_iter().for_each(|part| key.extend_from_slice(part));
                let item = ctx.read(key)?;
                let Some(name) = field else {
                    return item.as_string().ok();
                };
                let field = item.get::<Map>().ok()?.get(name)?;
                let is_expired =
                    field.expiry.is_some() && hash::access::is_expired(field, ctx.expiry_clock());
                (!is_expired).then_some(field.value)
            }
        }
    }
}

/// Which keys a pattern may name.
#[derive(Clone, Copy)]
struct Limits {
    may_read_every_key: bool,
    /// On a node of a cluster, the slot that they must be in.
    slot: Option<usize>,
}

impl Limits {
    const NONE: Self = Self { may_read_every_key: true, slot: None };

    fn check(self, option: &str, pattern: &[u8]) -> Result<(), String> {
        let reason = if pattern != b"#"
            && self.slot.is_some_and(|it| slot_of_pattern(pattern) != Some(it))
        {
            "in Cluster mode when keys formed by the pattern may be in different slots"
        } else if !self.may_read_every_key {
            "due to insufficient ACL permissions"
        } else {
            return Ok(());
        };
        Err(format!("ERR {option} option of SORT denied {reason}."))
    }
}

struct Query<'a> {
    /// What to order by; `None` keeps the collection's own order.
    by: Option<Pattern<'a>>,
    alpha: bool,
    descending: bool,
    offset: usize,
    count: usize,
    gets: Vec<Pattern<'a>>,
    /// The destination's index among the arguments.
    store: Option<usize>,
}

impl<'a> Query<'a> {
    fn parse(args: Args<'a>, may_store: bool, limits: Limits) -> Outcome<Self> {
        let mut query = Self {
            by: Some(Pattern::Element),
            alpha: false,
            descending: false,
            offset: 0,
            count: usize::MAX,
            gets: Vec::new(),
            store: None,
        };
        let mut options = args.iter().enumerate().skip(2);
        while let Some((index, option)) = options.next() {
            let mut value = || options.next().map(|(_, value)| *value).ok_or(Error::SYNTAX);
            match &*keyword(option) {
                b"ASC" => query.descending = false,
                b"DESC" => query.descending = true,
                b"ALPHA" => query.alpha = true,
                b"LIMIT" => {
                    let (offset, count) = (value()?, value()?);
                    query.offset = args::integer(offset)?.try_into().unwrap_or(0);
                    query.count = args::integer(count)?.try_into().unwrap_or(usize::MAX);
                }
                // One BY that names no keys switches sorting off, whatever others say.
                b"BY" => {
                    let pattern = value()?;
                    let by = Some(Pattern::parse(pattern)).filter(Pattern::names_keys);
                    by.map_or(Ok(()), |_| limits.check("BY", pattern))?;
                    query.by = query.by.and(by);
                }
                b"GET" => {
                    let pattern = value()?;
                    limits.check("GET", pattern)?;
                    query.gets.push(Pattern::parse(pattern));
                }
                b"STORE" if may_store => query.store = Some(value().map(|_| index + 1)?),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(query)
    }

    fn reads_other_keys(&self) -> bool {
        self.by.iter().chain(&self.gets).any(Pattern::names_keys)
    }

    /// Gives `emit` each value of the result, in order.
    fn run(&self, ctx: &mut Context, source: &[u8], emit: impl FnMut(Option<&[u8]>)) -> Outcome {
        let Some(item) = ctx.read(source) else {
            return Ok(());
        };
        let is_packed = item.get::<SortedSet>().is_ok_and(SortedSet::is_packed);
        let outcome = self.run_on(ctx, item, emit);
        // Redis leaves a sorted set a skip list even if sorting fails, as OBJECT ENCODING and ZSCAN show.
        if is_packed && let Some(set) = ctx.get_mut::<SortedSet>(source)? {
            set.unpack();
        }
        outcome
    }

    fn run_on(&self, ctx: &Context, item: &Item, mut emit: impl FnMut(Option<&[u8]>)) -> Outcome {
        let members: Vec<_>;
        let elements = if let Ok(list) = item.get::<List>() {
            self.select(ctx, list.len(), |indexes, from| list.range(indexes, from))?
        } else if let Ok(set) = item.get::<SortedSet>() {
            self.select(ctx, set.len(), |ranks, from| {
                let direction =
                    if from == End::Front { Direction::Ascending } else { Direction::Descending };
                set.range(ranks, direction).map(|(member, _)| member)
            })?
        } else {
            members = item.get::<Set>()?.iter().collect();
            let all = members.iter().map(|member| &**member);
            match self.by {
                Some(by) => self.sorted(ctx, all, by, self.alpha)?,
                // A set's own order is arbitrary, which will not do for a result that is kept.
                None if self.store.is_some() || ctx.caller().in_script() => {
                    self.sorted(ctx, all, Pattern::Element, true)?
                }
                None => all.skip(self.offset).take(self.count).collect(),
            }
        };
        let gets = if self.gets.is_empty() { &[Pattern::Element][..] } else { &self.gets };
        let mut key = Vec::new();
        for element in elements {
            gets.iter().for_each(|get| emit(get.follow(ctx, element, &mut key)));
        }
        Ok(())
    }

    /// The positions within LIMIT, among `len`.
    fn window(&self, len: usize) -> Range<usize> {
        self.offset.min(len)..self.offset.saturating_add(self.count).min(len)
    }

    /// Chooses from a collection with an order of its own. To keep that order, only the window is
    /// read.
    fn select<'v, I: Iterator<Item = &'v [u8]>>(
        &self,
        ctx: &'v Context,
        len: usize,
        range: impl FnOnce(Range<usize>, End) -> I,
    ) -> Outcome<Vec<&'v [u8]>> {
        let window = self.window(len);
        match self.by {
            Some(by) => self.sorted(ctx, range(0..len, End::Front), by, self.alpha),
            None if self.descending => {
                Ok(range(len - window.end..len - window.start, End::Back).collect())
            }
            None => Ok(range(window, End::Front).collect()),
        }
    }

    fn sorted<'v>(
        &self,
        ctx: &'v Context,
        elements: impl Iterator<Item = &'v [u8]>,
        by: Pattern,
        alpha: bool,
    ) -> Outcome<Vec<&'v [u8]>> {
        let mut key = Vec::new();
        let weighed = elements.map(|element| (by.follow(ctx, element, &mut key), element));
        let directed = |order: Ordering| {
            if self.descending { order.reverse() } else { order }
        };
        if alpha {
            // Equal weights keep the collection's order.
            let rows =
                weighed.enumerate().map(|(at, (text, element))| ((text, at), element)).collect();
            return Ok(self.in_window(rows, |((a, a_at), _), ((b, b_at), _)| {
                directed(a.cmp(b)).then(a_at.cmp(b_at))
            }));
        }
        // Adding zero turns -0 into 0, so that the two tie.
        let mut rows = Vec::with_capacity(weighed.size_hint().0);
        for (text, element) in weighed {
            let Ok(weight) = text.map_or(Ok(0.0), args::float) else {
                return Err(Error::new("ERR One or more scores can't be converted into double"));
            };
            rows.push((element, weight + 0.0));
        }
        let window = self.window(rows.len());
        if window.len() < rows.len() / 4 {
            let rows = rows.into_iter().map(|(element, weight)| (weight, element)).collect();
            return Ok(self.in_window(rows, |a, b| {
                directed(f64::total_cmp(&a.0, &b.0).then_with(|| a.1.cmp(b.1)))
            }));
        }
        let mut rows = sorted_set::sort(rows);
        if self.descending {
            rows.reverse();
        }
        Ok(rows[window].iter().map(|(element, _)| *element).collect())
    }

    /// The elements that sorting would put within LIMIT. Only those elements are sorted.
    fn in_window<W, E: Copy>(
        &self,
        mut rows: Vec<(W, E)>,
        order: impl Fn(&(W, E), &(W, E)) -> Ordering,
    ) -> Vec<E> {
        let Range { start, end } = self.window(rows.len());
        if end < rows.len() {
            rows.select_nth_unstable_by(end, &order);
        }
        if 0 < start && start < end {
            rows[..end].select_nth_unstable_by(start, &order);
        }
        rows[start..end].sort_unstable_by(order);
        rows[start..end].iter().map(|(_, element)| *element).collect()
    }
}

#[cfg(test)]
mod tests {

    #[test]
    fn a_store_that_followed_patterns_is_propagated_as_its_result() {
        let mut engine = crate::tests::engine();
        for command in [
            "RPUSH l 2 1",
            "HSET h:1 f one",
            "HSET h:2 f two",
            "HPEXPIRE h:2 10 FIELDS 1 f",
            "SET old x PX 10",
        ] {
            engine.run(command);
        }
        engine.take_log();
        engine.now += 11;
        for (command, propagated) in [
            ("SORT l BY h:*->f ALPHA", &[][..]),
            ("SORT l STORE out", &["SORT l STORE out"]),
            ("SORT l GET h:*->f GET # STORE out", &["DEL out", "RPUSH out one 1  2"]),
            ("SORT l BY w:* STORE old", &["DEL old", "DEL old", "RPUSH old 1 2"]),
            ("SORT l BY w:* LIMIT 0 0 STORE out", &["DEL out"]),
            ("SORT l LIMIT 0 0 STORE out", &[]),
        ] {
            engine.run(command);
            assert_eq!(engine.take_log(), propagated, "{command}");
        }
    }
}
