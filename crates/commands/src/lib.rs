//! The commands of Redis's own types of value. Each family declares its table at the top of its module.
//!
//! A handler sees only the engine's [`Context`](slotwise_engine::Context), and knows nothing of shards.

// One family a line, in both lists.
mod arrays;
mod bitmaps;
mod dump;
mod geo;
mod hashes;
mod hyperloglog;
mod keys;
mod lists;
mod sets;
mod sort;
mod sorted_sets;
mod streams;
mod strings;

mod long_double;
mod picks;
mod scan;
#[cfg(test)]
mod tests;
mod time_unit;

pub use picks::Picks;
use slotwise_engine::Family;

#[rustfmt::skip]
pub static FAMILIES: &[&Family] = &[
    &keys::FAMILY,
    &dump::FAMILY,
    &dump::SERVER_FAMILY,
    &arrays::FAMILY,
    &bitmaps::FAMILY,
    &geo::FAMILY,
    &hashes::FAMILY,
    &hyperloglog::FAMILY,
    &lists::FAMILY,
    &sets::FAMILY,
    &sort::FAMILY,
    &sorted_sets::FAMILY,
    &streams::FAMILY,
    &strings::FAMILY,
];
