//! Seeded simulations of dispatch: real workers on one thread, with random clients, random cuts in
//! their input, a random schedule and a clock of its own. `SEEDS=10000` runs more than the usual few.

mod clocks;
mod limits;
mod linearizable;
mod snapshots;
mod tracking;
mod waiters;
mod world;

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(usual, |count| count.parse().expect("SEEDS is a number"))
}
