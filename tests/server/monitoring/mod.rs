//! What the server reports of itself.

pub(crate) mod admin;
mod global_stops;
mod health;
mod hotkeys;
mod metrics;
mod metrics_of_groups;
mod monitor;
mod statistics;
