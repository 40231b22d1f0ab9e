//! WITHCURSOR and FT.CURSOR.
//!
//! A cursor keeps the finished rows of its aggregation, so it shows one state of the data. They are
//! kept as RESP3, which is compact, and counts as a buffer and not as data.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use slotwise_config::Settings;
use slotwise_engine::{Args, Command, Context, Error, Flags, KeyFlags, Outcome, Server};
use slotwise_resp::{Protocol, Reply, parse_integer};
use slotwise_search_aggregate::Table;

use super::rows;
use crate::arguments::Arguments;
use crate::catalog::{self, Entries, Index};
use crate::request::{self, Frame};

const DEFAULT_COUNT: usize = 1000;
/// The most bytes of rows that all cursors keep between them, unless `maxmemory` is less.
const MAX_MEMORY: usize = 2 << 30;

#[rustfmt::skip]
pub(in crate::commands) static SUBCOMMANDS: &[Command] = &[
    Command::new("ft.cursor|read", -4, Flags::READONLY, read)
        .doc("1.1.0", "index cursor [COUNT count]", "Gives the next rows of an aggregation."),
    Command::new("ft.cursor|del", -4, Flags::READONLY, delete)
        .doc("1.1.0", "index cursor", "Removes a cursor."),
    Command::new("ft.cursor|gc", -3, Flags::READONLY, collect)
        .doc("1.1.0", "index", "Removes the cursors that have been idle for too long."),
];

#[derive(Clone, Copy)]
pub(super) struct Options {
    /// How many rows a reply has.
    count: usize,
    /// In milliseconds.
    max_idle: u64,
}

impl Options {
    /// Reads what follows WITHCURSOR.
    pub(super) fn read(arguments: &mut Arguments, settings: &Settings) -> Outcome<Self> {
        let mut options = Self { count: DEFAULT_COUNT, max_idle: settings.search_cursor_max_idle };
        loop {
            if arguments.accept("COUNT") {
                options.count = arguments.integer("COUNT", 1..=i64::MAX)? as usize;
            } else if arguments.accept("MAXIDLE") {
                let millis = arguments.integer("MAXIDLE", 1..=i64::MAX)? as u64;
                options.max_idle = millis.min(settings.search_cursor_max_idle);
            } else {
                return Ok(options);
            }
        }
    }
}

/// In milliseconds. A command's own time is that of its start, which a long aggregation leaves far behind.
fn clock(server: &Server) -> u64 {
    server.platform.nanos() / 1_000_000
}

/// The server's cursors, by ID.
#[derive(Default)]
pub(crate) struct Cursors(Mutex<HashMap<i64, Cursor>>);

struct Cursor {
    index_name: Vec<u8>,
    index_id: u64,
    options: Options,
    /// The [`clock`] time after which it is gone.
    expiry: u64,
    total: usize,
    expands: bool,
    /// Is shared, so that a reply is written with no lock held.
    rows: Arc<Mutex<Rows>>,
    size: usize,
}

/// The fields of each row, as a map.
struct Rows {
    encoded: Reply,
    /// Where the next row begins, and how many are left.
    offset: usize,
    left: usize,
}

impl Cursors {
    pub(crate) fn count(&self) -> usize {
        self.0.lock().len()
    }

    /// How many cursors there are, and how many of them are of this index.
    pub(crate) fn counts(&self, index: &Index) -> (usize, usize) {
        let all = self.0.lock();
        (all.len(), all.values().filter(|cursor| cursor.index_id == index.id).count())
    }
}

impl Cursor {
    /// `None` once the index has been dropped.
    fn index<'e>(&self, entries: &'e Entries) -> Option<&'e Arc<Index>> {
        entries.indexes.get(&self.index_name).filter(|index| index.id == self.index_id)
    }
}

impl Rows {
    /// Writes a whole reply, with as many rows as `frame` says.
    fn write(&mut self, id: i64, frame: &Frame, reply: &mut Reply) {
        let all = self.encoded.as_bytes();
        let mut rest = &all[self.offset..];
        reply.array(2);
        frame.write(reply, |reply| {
            for _ in 0..frame.results {
                rows::write_result(reply, |reply| copy_value(&mut rest, reply));
            }
        });
        (self.offset, self.left) = (all.len() - rest.len(), self.left - frame.results);
        reply.integer(if self.left == 0 { 0 } else { id });
    }
}

/// Takes one value that [`rows::write_fields`] has written in RESP3, and writes it in the reply's protocol.
fn copy_value(encoded: &mut &[u8], reply: &mut Reply) {
    let mut pending = 1;
    while pending > 0 {
        let end = encoded.iter().position(|&byte| byte == b'\r').expect("a value has a line");
        let (line, text) = (&encoded[..end + 2], &encoded[1..end]);
        *encoded = &encoded[line.len()..];
        let len = parse_integer(text).unwrap_or(0) as usize;
        pending -= 1;
        match line[0] {
            b'%' => {
                reply.map(len);
                pending += 2 * len;
            }
            b'*' => {
                reply.array(len);
                pending += len;
            }
            b'$' => {
                reply.bulk(&encoded[..len]);
                *encoded = &encoded[len + 2..];
            }
            b'_' => reply.null(),
            b',' => reply.decimal(text),
            _ => reply.raw(line),
        }
    }
}

/// Gives the first rows of `table`, for which `frame` is, and keeps the others.
pub(super) fn open(
    ctx: &Context,
    index: &Index,
    options: Options,
    frame: &Frame,
    table: Table,
    reply: &mut Reply,
) -> Outcome {
    let (mut encoded, &Frame { total, results, expands, .. }) =
        (Reply::new(Protocol::Resp3), frame);
    rows::drain(ctx, table, |columns, row| rows::write_fields(columns, row, expands, &mut encoded));
    let size = encoded.capacity();
    let rows = Arc::new(Mutex::new(Rows { encoded, offset: 0, left: results }));
    let (mut own, mut id) = (rows.lock(), 0);
    if results > options.count {
        let cursor = Cursor {
            index_name: index.name.clone(),
            index_id: index.id,
            options,
            expiry: clock(ctx.server()).saturating_add(options.max_idle),
            total,
            expands,
            rows: Arc::clone(&rows),
            size,
        };
        id = register(ctx, cursor)?;
    }
    own.write(id, &Frame { results: results.min(options.count), ..*frame }, reply);
    Ok(())
}

fn register(ctx: &Context, cursor: Cursor) -> Outcome<i64> {
    drop_idle_cursors(ctx.server());
    let (entries, limit) =
        (catalog::entries(ctx.server()), ctx.settings().search_index_cursor_limit);
    let max_memory = match ctx.settings().maxmemory {
        0 => MAX_MEMORY,
        maxmemory => maxmemory.min(MAX_MEMORY),
    };
    let mut all = entries.cursors.0.lock();
    let refusal = if all.values().filter(|it| it.index_id == cursor.index_id).count() >= limit {
        format!("INDEX_CURSOR_LIMIT of {limit} has been reached for an index")
    } else if all.values().chain([&cursor]).map(|it| it.size).sum::<usize>() > max_memory {
        format!("The cursors would keep more than {} MB of rows", max_memory >> 20)
    } else {
        let mut ids = std::iter::repeat_with(|| fastrand::i64(1..=i32::MAX.into()));
        let id = ids.find(|id| !all.contains_key(id)).expect("the draws do not end");
        all.insert(id, cursor);
        return Ok(id);
    };
    Err(format!("SEARCH_LIMIT_OVER {refusal}").into())
}

/// Removes the cursors that have been idle for too long, or whose index is gone, and counts them.
pub fn drop_idle_cursors(server: &Server) -> usize {
    let (now, entries) = (clock(server), catalog::entries(server));
    let mut all = entries.cursors.0.lock();
    all.extract_if(|_, cursor| cursor.expiry < now || cursor.index(&entries).is_none()).count()
}

/// Lets `act` see the cursor that a command names, if it is alive and the caller may read its index.
/// As in Redis, the ID alone says which cursor is meant.
fn with_cursor<T>(
    ctx: &Context,
    args: Args,
    act: impl FnOnce(&mut Cursor) -> T,
) -> Outcome<(i64, Option<T>)> {
    let id = parse_integer(args[3]).ok_or(Error::new("Bad cursor ID"))?;
    let (now, entries) = (clock(ctx.server()), catalog::entries(ctx.server()));
    let mut all = entries.cursors.0.lock();
    let Some(cursor) = all.get_mut(&id).filter(|cursor| cursor.expiry >= now) else {
        return Ok((id, None));
    };
    let dropped = "SEARCH_INDEX_DROPPED_BG The index was dropped while the cursor was idle";
    let index = cursor.index(&entries).ok_or(Error::new(dropped))?;
    request::permit(ctx, args, index, KeyFlags::ACCESS)?;
    index.keep_alive();
    Ok((id, Some(act(cursor))))
}

fn remove(ctx: &Context, id: i64) {
    let cursor = catalog::entries(ctx.server()).cursors.0.lock().remove(&id);
    drop(cursor);
}

fn read(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let count = match args[4..] {
        [] => None,
        [word, count] if word.eq_ignore_ascii_case(b"COUNT") => {
            let refusal = || Error::join(&[b"Bad value for COUNT: `", count, b"`"]);
            Some(parse_integer(count).and_then(|it| usize::try_from(it).ok()).ok_or_else(refusal)?)
        }
        [word, _, ..] if !word.eq_ignore_ascii_case(b"COUNT") => {
            return Err(Error::join(&[b"Unknown argument `", word, b"`"]));
        }
        _ => return Err(Error::wrong_arity("ft.cursor|read")),
    };
    let now = clock(ctx.server());
    let (id, found) = with_cursor(ctx, args, |cursor| {
        // A count holds for the later reads too.
        cursor.options.count = count.filter(|&count| count > 0).unwrap_or(cursor.options.count);
        cursor.expiry = now.saturating_add(cursor.options.max_idle);
        (Arc::clone(&cursor.rows), cursor.options.count, cursor.total, cursor.expands)
    })?;
    let (rows, count, total, expands) =
        found.ok_or_else(|| format!("Cursor not found, id: {id}"))?;
    let mut rows = rows.lock();
    let results = count.min(rows.left);
    rows.write(id, &Frame { total, results, width: 1, expands, warnings: &[] }, reply);
    if rows.left == 0 {
        remove(ctx, id);
    }
    Ok(())
}

fn delete(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (id, found) = with_cursor(ctx, args, |_| ())?;
    found.ok_or(Error::new("Cursor does not exist"))?;
    remove(ctx, id);
    reply.ok();
    Ok(())
}

fn collect(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.count(drop_idle_cursors(ctx.server()));
    Ok(())
}
