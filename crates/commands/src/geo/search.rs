//! Finding the places within an area, and listing or storing them.

use slotwise_collections::sorted_set::{Direction, SortedSet};
use slotwise_engine::{Args, Context, Outcome};
use slotwise_resp::Reply;

use super::area::Area;
use super::query::{Form, Query};
use super::{grid, write_distance, write_point};
use crate::sorted_sets;

struct Place<'a> {
    member: &'a [u8],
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
    let result =
        sorted_sets::collect(ctx, places.iter().map(|place| (place.member, score(place))))?;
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
    places
}

fn within<'s>(set: &'s SortedSet, area: &Area) -> impl Iterator<Item = Place<'s>> {
    let candidates = area.cells().flat_map(|cell| {
        let rank_of = |bound: f64| set.partition_by_score(|score| score < bound);
        set.range(rank_of(cell.scores().start)..rank_of(cell.scores().end), Direction::Ascending)
    });
    candidates.enumerate().filter_map(|(arrival, (member, score))| {
        Some(Place {
            member,
            score,
            distance: area.distance_within(grid::point_of(score))?,
            arrival,
        })
    })
}

fn write_place(place: &Place, query: &Query, reply: &mut Reply) {
    if query.details() > 0 {
        reply.array(1 + query.details());
    }
    reply.bulk(place.member);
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
