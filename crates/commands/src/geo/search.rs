//! Finding the places within an area, and listing or storing them.

use slotwise_collections::sorted_set::{Direction, LazyMember, SortedSet, sort};
use slotwise_engine::types::sorted_set::pack_limits;
use slotwise_engine::{Args, Context, Outcome};
use slotwise_resp::Reply;

use super::area::Area;
use super::query::{Form, Query};
use super::{grid, write_distance, write_point};
use crate::sorted_sets;

/// About as many members as stay in the cache until their turn.
const MAX_PREFETCHED: usize = 4096;

struct Place<'a> {
    member: LazyMember<'a>,
    score: f64,
    /// The distance from the centre, in metres.
    distance: f64,
    /// How many places were found before this one, which orders equal distances.
    arrival: usize,
}

pub(super) fn run(ctx: &mut Context, args: Args, form: Form, reply: &mut Reply) -> Outcome {
    let set = ctx.get(form.source(args))?;
    let query = Query::parse(args, form, set, ctx.is_replaying())?;
    let places =
        set.zip(query.area()).map_or_else(Vec::new, |(set, area)| select(set, &area, &query));

    let Some(destination) = query.destination else {
        reply.array(places.len());
        places.iter().for_each(|place| write_place(place, &query, reply));
        return Ok(());
    };
    let score = |place: &Place| {
        if query.stores_distances { place.distance / query.unit } else { place.score }
    };
    let entries: Vec<_> = places.iter().map(|place| (place.member.get(), score(place))).collect();
    let mut entries = sort(entries);
    // In the coarsest grid, a search may read a cell twice.
    entries.dedup_by(|a, b| a.1 == b.1 && a.0 == b.0);
    let result = SortedSet::from_sorted(&entries, pack_limits(ctx))?;
    let event = if form.is_search() { "geosearchstore" } else { "georadiusstore" };
    // Unlike other stores, a search's store counts each member as a change.
    ctx.count_changes(result.len().saturating_sub(1));
    sorted_sets::store(ctx, destination, result, event, reply);
    Ok(())
}

/// The places that the query asks for, in its order.
fn select<'s>(set: &'s SortedSet, area: &Area, query: &Query) -> Vec<Place<'s>> {
    let count = query.count.unwrap_or(usize::MAX);
    let mut places: Vec<_> =
        within(set, area).take(if query.any { count } else { usize::MAX }).collect();

    let wants_nearest = query.count.is_some() && !query.any;
    if let Some(order) = query.order.or(wants_nearest.then_some(Direction::Ascending)) {
        let compare = |a: &Place, b: &Place| {
            let nearer = a.distance.total_cmp(&b.distance);
            if order == Direction::Ascending { nearer } else { nearer.reverse() }
                .then(a.arrival.cmp(&b.arrival))
        };
        if count < places.len() {
            places.select_nth_unstable_by(count, compare);
            places.truncate(count);
        }
        places.sort_unstable_by(compare);
    }
    places.iter().take(MAX_PREFETCHED).for_each(|place| place.member.prefetch());
    places
}

fn within<'s>(set: &'s SortedSet, area: &Area) -> impl Iterator<Item = Place<'s>> {
    let (screen, candidates) =
        (area.screen(), area.cells().flat_map(|it| set.between(it.scores())));
    candidates.enumerate().filter_map(move |(arrival, (member, score))| {
        let point = grid::point_of(score);
        if screen.is_some_and(|screen| screen.excludes(point)) {
            return None;
        }
        Some(Place { member, score, distance: area.distance_within(point)?, arrival })
    })
}

fn write_place(place: &Place, query: &Query, reply: &mut Reply) {
    if query.details() > 0 {
        reply.array(1 + query.details());
    }
    reply.bulk(place.member.get());
    if query.with_distance {
        write_distance(place.distance / query.unit, reply);
    }
    if query.with_hash {
        reply.integer(place.score as i64);
    }
    if query.with_point {
        write_point(grid::point_of(place.score), reply);
    }
}
