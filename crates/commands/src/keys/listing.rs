//! Finding keys without knowing their names.

use slotwise_collections::{Table, short};
use slotwise_engine::keyspace::Item;
use slotwise_engine::{Args, Context, Gather, Outcome, Reach, Server, SharedState, glob_matches};
use slotwise_resp::Reply;

use crate::scan::{ScanOptions, Scanned, parse_cursor};

const MAX_DRAWS: usize = 100;
/// How many keys a list has room for at first.
const USUAL_COUNT: usize = 128;

/// Copies of keys, in one buffer.
#[derive(Default)]
pub(super) struct Names {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Names {
    fn push(&mut self, key: &[u8]) {
        if self.ends.is_empty() {
            self.bytes.reserve(USUAL_COUNT * short::MAX_LEN);
            self.ends.reserve(USUAL_COUNT);
        }
        short::append(&mut self.bytes, [], key, []);
        self.ends.push(self.bytes.len());
    }

    /// Writes the keys of all `lists` as one array.
    fn write_all(lists: Vec<Self>, reply: &mut Reply) {
        reply.array(lists.iter().map(|list| list.ends.len()).sum());
        for Self { bytes, ends } in lists {
            let mut start = 0;
            for end in ends {
                reply.bulk(&bytes[start..end]);
                start = end;
            }
        }
    }
}

pub(super) struct Keys;

impl Gather for Keys {
    type Share = Names;

    fn map(ctx: &mut Context, args: Args) -> Outcome<Names> {
        let mut names = Names::default();
        ctx.key_tables().flat_map(Table::visible).for_each(|item| {
            if (args[1] == b"*" || glob_matches(args[1], item.key())) && !ctx.has_expired(item) {
                names.push(item.key());
            }
        });
        Ok(names)
    }

    fn reduce(_: &mut Context, _: Args, shares: Vec<Names>, reply: &mut Reply) -> Outcome {
        Names::write_all(shares, reply);
        Ok(())
    }
}

/// A call within a shard needs only that shard. A call at the start of a shard gathers, and goes on
/// through the small shards that follow. So a small database takes one call, as in Redis.
pub(super) struct Scan;

/// A client sees `position` times the number of shards, plus `shard`.
#[derive(Clone, Copy)]
struct Cursor {
    shard: usize,
    /// A cursor into the shard's table.
    position: u64,
    shard_count: usize,
}

impl Cursor {
    fn parse(arg: &[u8], server: &Server) -> Outcome<Self> {
        let (number, shard_count) = (parse_cursor(arg)?, server.shard_count());
        let (position, shard) = (number / shard_count as u64, number % shard_count as u64);
        Ok(Self { shard: shard as usize, position, shard_count })
    }

    fn number(self) -> u64 {
        self.position * self.shard_count as u64 + self.shard as u64
    }

    /// The last shard that a call with this cursor may list.
    fn last_shard(self) -> usize {
        if self.position == 0 { self.shard_count - 1 } else { self.shard }
    }

    /// The most keys that `shard` may have for a call to list them all. The reduce may drop that
    /// work, so after the first call a shard is listed only if those before it, at the same size,
    /// would leave it room.
    fn room_on(self, shard: usize, count: usize) -> usize {
        if self.number() == 0 { count } else { count / (shard - self.shard).max(1) }
    }
}

/// What a call has found on one shard that has keys.
pub(super) struct ShardPage {
    shard: usize,
    names: Names,
    /// How many keys count toward COUNT.
    visited: usize,
    /// The position to go on from, unless the shard is done.
    rest: Option<u64>,
}

impl Scan {
    pub(super) fn reach(server: &Server, _: &SharedState, args: Args) -> Reach {
        match Cursor::parse(args[1], server) {
            Ok(cursor) if cursor.last_shard() > cursor.shard => Reach::Gather,
            Ok(cursor) => Reach::Shard(cursor.shard),
            Err(_) => Reach::Keys,
        }
    }

    fn parse<'a>(ctx: &Context, args: Args<'a>) -> Outcome<(Cursor, ScanOptions<'a>)> {
        Ok((Cursor::parse(args[1], ctx.server())?, ScanOptions::parse(&args[2..], Scanned::Keys)?))
    }
}

impl ShardPage {
    fn visit(&mut self, ctx: &Context, options: &ScanOptions, item: &Item) {
        let has_type = |name: &[u8]| name.eq_ignore_ascii_case(item.type_name().as_bytes());
        self.visited += 1;
        if options.matches(item.key())
            && ctx.is_live(item)
            && options.type_name.is_none_or(has_type)
        {
            self.names.push(item.key());
        }
    }
}

impl Gather for Scan {
    type Share = Vec<ShardPage>;

    fn map(ctx: &mut Context, args: Args) -> Outcome<Vec<ShardPage>> {
        let (cursor, options) = Self::parse(ctx, args)?;
        let mut pages = Vec::new();
        for (shard, table) in ctx.key_tables_by_shard() {
            if table.visible_len() == 0 || !(cursor.shard..=cursor.last_shard()).contains(&shard) {
                continue;
            }
            let mut page = ShardPage { shard, names: Names::default(), visited: 0, rest: None };
            if cursor.position == 0 && table.visible_len() <= cursor.room_on(shard, options.count) {
                table.visible().for_each(|item| page.visit(ctx, &options, item));
            } else if shard == cursor.shard {
                let rest = options.walk(cursor.position, |position| {
                    let wanted = options.left_after(page.visited);
                    (
                        table.scan(position, wanted, |item| page.visit(ctx, &options, item)),
                        page.visited,
                    )
                });
                page.rest = (rest != 0).then_some(rest);
            } else {
                page.rest = Some(0);
            }
            pages.push(page);
        }
        Ok(pages)
    }

    fn reduce(
        ctx: &mut Context,
        args: Args,
        shares: Vec<Vec<ShardPage>>,
        reply: &mut Reply,
    ) -> Outcome {
        let (cursor, options) = Self::parse(ctx, args)?;
        let shard = (cursor.last_shard() + 1) % cursor.shard_count;
        let (mut next, mut lists, mut total) = (Cursor { shard, position: 0, ..cursor }, vec![], 0);
        for ShardPage { shard, names, visited, mut rest } in shares.into_iter().flatten() {
            if total < options.count {
                total += visited;
                lists.push(names);
            } else {
                rest = Some(0);
            }
            if let Some(position) = rest {
                next = Cursor { shard, position, ..cursor };
                break;
            }
        }
        reply.array(2);
        reply.bulk_integer(next.number());
        Names::write_all(lists, reply);
        Ok(())
    }
}

/// Each map draws a key and a rank, and the highest rank wins. The ranks make a map's chance
/// proportional to its number of keys, as in weighted reservoir sampling.
pub(super) struct RandomKey;

pub(super) struct Draw {
    key: Vec<u8>,
    is_live: bool,
    rank: f64,
}

impl Gather for RandomKey {
    type Share = Option<Draw>;

    fn map(ctx: &mut Context, _: Args) -> Outcome<Option<Draw>> {
        let (mut rng, mut draws) = (ctx.rng(), 0);
        while let Some(item) = draw_item(ctx, &mut rng) {
            let (key, is_live) = (item.key().to_vec(), !ctx.has_expired(item));
            draws += 1;
            // Where expired keys are not removed, there may be no live keys. Then an expired key
            // will do, as in Redis.
            if is_live || (draws == MAX_DRAWS && !ctx.removes_expired()) {
                let rank = rng.f64().ln() / key_count(ctx) as f64;
                return Ok(Some(Draw { key, is_live, rank }));
            }
            // The lookup removes the expired key, if this server removes any.
            ctx.entry(&key);
        }
        Ok(None)
    }

    fn reduce(_: &mut Context, _: Args, draws: Vec<Option<Draw>>, reply: &mut Reply) -> Outcome {
        let order = |a: &Draw, b: &Draw| a.is_live.cmp(&b.is_live).then(a.rank.total_cmp(&b.rank));
        reply.bulk_or_null(draws.into_iter().flatten().max_by(order).map(|draw| draw.key));
        Ok(())
    }
}

fn key_count(ctx: &Context) -> usize {
    ctx.key_tables().map(Table::visible_len).sum()
}

fn draw_item<'c>(ctx: &'c Context, rng: &mut fastrand::Rng) -> Option<&'c Item> {
    let mut index = rng.choice(0..key_count(ctx))?;
    let table = ctx
        .key_tables()
        .find(|table| index.checked_sub(table.visible_len()).map(|rest| index = rest).is_none())?;
    table.random(rng)
}
