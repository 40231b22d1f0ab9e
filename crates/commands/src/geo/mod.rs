//! Geospatial indexes: sorted sets whose scores are geohashes.
//!
//! - `sphere`, `grid`: distances, and the cells that scores stand for.
//! - `area`, `polygon`: which cells a search must read.
//! - `query`, `search`: the search commands' arguments, and their work.

mod area;
mod grid;
mod polygon;
mod query;
mod search;
mod sphere;

use query::Form;
use slotwise_collections::sorted_set::SortedSet;
use slotwise_engine::{
    Acl, Args, Command, Context, Effort, Error, Family, Flags, KeyFlags, KeySpec, Outcome, args,
    flags, keyword,
};
use slotwise_resp::Reply;
use sphere::Point;

use super::sorted_sets::{self, Conditions, prefetch};

pub(crate) static FAMILY: Family = Family::new("geo", Acl::GEO, COMMANDS);

const READS: KeyFlags = flags!(KeyFlags: RO | ACCESS);
const OVERWRITES: KeyFlags = flags!(KeyFlags: OW | UPDATE);
const SOURCE: KeySpec = KeySpec::at(1, READS);
const MAY_STORE: Flags = flags!(Flags: WRITE | DENYOOM);

static COMMANDS: &[Command] = &[
    Command::new("geoadd", -5, flags!(Flags: WRITE | DENYOOM), geoadd)
        .effort(Effort::Brief)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | UPDATE))])
        .prefetch(prefetch::groups::<3>)
        .doc(
            "3.2.0",
            "key [NX | XX] [CH] longitude latitude member [longitude latitude member ...]",
            "Adds places, or moves them.",
        ),
    Command::new("geopos", -2, Flags::READONLY, geopos)
        .effort(Effort::Brief)
        .keys(&[SOURCE])
        .prefetch(prefetch::members)
        .doc("3.2.0", "key [member [member ...]]", "Reads the longitude and latitude of places."),
    Command::new("geohash", -2, Flags::READONLY, geohash)
        .effort(Effort::Brief)
        .keys(&[SOURCE])
        .prefetch(prefetch::members)
        .doc("3.2.0", "key [member [member ...]]", "Reads places as standard geohash strings."),
    Command::new("geodist", -4, Flags::READONLY, geodist)
        .effort(Effort::Brief)
        .keys(&[SOURCE])
        .prefetch(prefetch::members)
        .doc(
            "3.2.0",
            "key member1 member2 [M | KM | FT | MI]",
            "Measures how far apart two places are.",
        ),
    Command::new("geosearch", -7, Flags::READONLY, |ctx, args, reply| {
        search::run(ctx, args, Form::Search, reply)
    })
    .keys(&[SOURCE])
    .prefetch_values()
    .doc(
        "6.2.0",
        "key <FROMMEMBER member | FROMLONLAT longitude latitude> \
             <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> \
             [ASC | DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]",
        "Lists the places within a circle or a box.",
    ),
    Command::new("geosearchstore", -8, flags!(Flags: WRITE | DENYOOM), |ctx, args, reply| {
        search::run(ctx, args, Form::SearchAndStore, reply)
    })
    .keys(&[KeySpec::at(1, OVERWRITES), KeySpec::at(2, READS)])
    .prefetch_values()
    .doc(
        "6.2.0",
        "destination source <FROMMEMBER member | FROMLONLAT longitude latitude> \
             <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> \
             [ASC | DESC] [COUNT count [ANY]] [STOREDIST]",
        "Stores the places within a circle or a box, or their distances.",
    ),
    Command::new("georadius", -6, MAY_STORE, |ctx, args, reply| {
        search::run(ctx, args, Form::AroundPoint { may_store: true }, reply)
    })
    .keys(&[
        SOURCE,
        KeySpec::after("STORE", 6, OVERWRITES),
        KeySpec::after("STOREDIST", 6, OVERWRITES),
    ])
    .keys_by(|args, visit| find_radius_keys(args, 6, visit))
    .prefetch_values()
    .doc(
        "3.2.0",
        "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]",
        "Lists or stores the places near a point.",
    ),
    Command::new("georadius_ro", -6, Flags::READONLY, |ctx, args, reply| {
        search::run(ctx, args, Form::AroundPoint { may_store: false }, reply)
    })
    .keys(&[SOURCE])
    .prefetch_values()
    .doc(
        "3.2.10",
        "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count [ANY]] [ASC | DESC]",
        "Lists the places near a point.",
    ),
    Command::new("georadiusbymember", -5, MAY_STORE, |ctx, args, reply| {
        search::run(ctx, args, Form::AroundMember { may_store: true }, reply)
    })
    .keys(&[
        SOURCE,
        KeySpec::after("STORE", 5, OVERWRITES),
        KeySpec::after("STOREDIST", 5, OVERWRITES),
    ])
    .keys_by(|args, visit| find_radius_keys(args, 5, visit))
    .prefetch_values()
    .doc(
        "3.2.0",
        "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]",
        "Lists or stores the places near another.",
    ),
    Command::new("georadiusbymember_ro", -5, Flags::READONLY, |ctx, args, reply| {
        search::run(ctx, args, Form::AroundMember { may_store: false }, reply)
    })
    .keys(&[SOURCE])
    .prefetch_values()
    .doc(
        "3.2.10",
        "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count [ANY]] [ASC | DESC]",
        "Lists the places near another.",
    ),
];

/// The specs find only the first STORE and STOREDIST, but the last of those options counts.
fn find_radius_keys(args: Args, first_option: usize, visit: &mut dyn FnMut(usize, KeyFlags)) {
    visit(1, READS);
    let mut options = first_option..args.len();
    while let Some(index) = options.next() {
        if matches!(&*keyword(args[index]), b"STORE" | b"STOREDIST")
            && let Some(destination) = options.next()
        {
            visit(destination, OVERWRITES);
        }
    }
}

fn geoadd(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let mut conditions = Conditions::default();
    let mut rest = &args[2..];
    while let [option, tail @ ..] = rest {
        match &*keyword(option) {
            b"NX" => conditions.only_new = true,
            b"XX" => conditions.only_existing = true,
            b"CH" => conditions.count_changed = true,
            _ => break,
        }
        rest = tail;
    }
    let (places @ [_, ..], []) = rest.as_chunks() else {
        return Err(Error::SYNTAX);
    };
    if conditions.only_new && conditions.only_existing {
        return Err(Error::SYNTAX);
    }
    let parse = |&[longitude, latitude, member]: &[_; 3]| {
        Ok((member, grid::score_of(parse_point(longitude, latitude)?)))
    };
    match places {
        [place] => sorted_sets::add(ctx, args[1], conditions, &[parse(place)?], reply),
        _ => sorted_sets::add(
            ctx,
            args[1],
            conditions,
            &places.iter().map(parse).collect::<Outcome<Vec<_>>>()?,
            reply,
        ),
    }
}

fn geopos(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let set = ctx.get(args[1])?;
    reply.array(args.len() - 2);
    for member in &args[2..] {
        match locate(set, member) {
            Some(point) => write_point(point, reply),
            None => reply.null_array(),
        }
    }
    Ok(())
}

fn geohash(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let set = ctx.get(args[1])?;
    reply.array(args.len() - 2);
    for member in &args[2..] {
        reply.bulk_or_null(locate(set, member).map(grid::geohash));
    }
    Ok(())
}

fn geodist(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let unit = match &args[4..] {
        [] => 1.0,
        [unit] => parse_unit(unit)?,
        _ => return Err(Error::SYNTAX),
    };
    let set = ctx.get(args[1])?;
    match locate(set, args[2]).zip(locate(set, args[3])) {
        Some((from, to)) => write_distance(from.distance_to(to) / unit, reply),
        None => reply.null(),
    }
    Ok(())
}

fn locate(set: Option<&SortedSet>, member: &[u8]) -> Option<Point> {
    set?.score(member).map(grid::point_of)
}

fn parse_point(longitude: &[u8], latitude: &[u8]) -> Outcome<Point> {
    let (longitude, latitude) = (args::float(longitude)?, args::float(latitude)?);
    let point = Point { longitude, latitude };
    if !grid::covers(point) {
        return Err(
            format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}").into()
        );
    }
    Ok(point)
}

/// A unit's length in metres.
fn parse_unit(arg: &[u8]) -> Outcome<f64> {
    match &*keyword(arg) {
        b"M" => Ok(1.0),
        b"KM" => Ok(1000.0),
        b"FT" => Ok(0.3048),
        b"MI" => Ok(1609.34),
        _ => Err(Error::new("ERR unsupported unit provided. please use M, KM, FT, MI")),
    }
}

fn write_point(point: Point, reply: &mut Reply) {
    reply.array(2);
    reply.double(point.longitude);
    reply.double(point.latitude);
}

/// Writes text with four decimals, in RESP3 too.
fn write_distance(distance: f64, reply: &mut Reply) {
    let scaled = (distance * 1e4).round_ties_even() as u64;
    let (mut text, mut digits) = (arrayvec::ArrayString::<24>::new(), itoa::Buffer::new());
    text.push_str(digits.format(scaled / 10_000));
    text.push('.');
    // The extra digit keeps the leading zeros.
    text.push_str(&digits.format(10_000 + scaled % 10_000)[1..]);
    reply.bulk(text.as_bytes());
}
