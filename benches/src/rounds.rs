//! Paired measurement. A machine's speed drifts by more than most effects, so the contestants take
//! turns in short rounds. In a round all get the same operations, and so keep the same data.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::load::Load;
use crate::options::Options;
use crate::server::Server;

/// Batches per connection in the unmeasured first round, which also sets the size of the others.
const WARM_UP_BATCHES: u64 = 50;

pub(crate) struct Contestant<'a> {
    pub(crate) server: &'a Server,
    pub(crate) load: Load,
}

impl Contestant<'_> {
    /// Returns the time that passed.
    fn run(&mut self, operations: u64, seed: u64) -> Result<Duration> {
        let started = Instant::now();
        self.load.run(operations, seed).context(self.server.name)?;
        Ok(started.elapsed())
    }
}

/// Each contestant's nanoseconds of server CPU per operation, round by round.
pub(crate) fn measure<const N: usize>(
    mut contestants: [Contestant; N],
    options: &Options,
) -> Result<[Vec<f64>; N]> {
    measure_all(&mut contestants, options).map(into_array)
}

/// As [`measure`], for any number of contestants.
pub(crate) fn measure_all(
    contestants: &mut [Contestant],
    options: &Options,
) -> Result<Vec<Vec<f64>>> {
    let window = contestants[0].load.window();
    let seed = fastrand::u64(..);
    let mut slowest = Duration::ZERO;
    for contestant in &mut *contestants {
        slowest = slowest.max(contestant.run(WARM_UP_BATCHES * window, seed)?);
    }
    let operations = window * batches_per_round(slowest, options.round_length);

    alternate_among(contestants.len(), options.rounds, |index, seed| {
        let contestant = &mut contestants[index];
        let before = contestant.server.cpu_time()?;
        contestant.run(operations, seed)?;
        let spent = contestant.server.cpu_time()? - before;
        Ok(spent.as_nanos() as f64 / operations as f64)
    })
}

/// Calls `turn` with each contestant's index and the round's seed, and returns each one's results.
pub(crate) fn alternate<T, const N: usize>(
    rounds: usize,
    turn: impl FnMut(usize, u64) -> Result<T>,
) -> Result<[Vec<T>; N]> {
    alternate_among(N, rounds, turn).map(into_array)
}

fn alternate_among<T>(
    contestants: usize,
    rounds: usize,
    mut turn: impl FnMut(usize, u64) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let mut results: Vec<_> = (0..contestants).map(|_| Vec::new()).collect();
    for round in 0..rounds {
        // Fresh for every round: a repeated sequence would turn ZADD into a no-op.
        let seed = fastrand::u64(..);
        for index in turns(round, contestants) {
            results[index].push(turn(index, seed)?);
        }
    }
    Ok(results)
}

fn into_array<T, const N: usize>(results: Vec<T>) -> [T; N] {
    results.try_into().ok().expect("each contestant has its results")
}

/// One figure from each of the results of [`alternate`].
pub(crate) fn figures<T, const N: usize>(
    results: &[Vec<T>; N],
    figure: impl Fn(&T) -> f64,
) -> [Vec<f64>; N] {
    results.each_ref().map(|rounds| rounds.iter().map(&figure).collect())
}

fn batches_per_round(warm_up: Duration, round_length: Duration) -> u64 {
    ((WARM_UP_BATCHES as f64 * round_length.div_duration_f64(warm_up)) as u64).max(1)
}

/// The order rotates, so that nobody always goes first.
fn turns(round: usize, contestants: usize) -> impl Iterator<Item = usize> {
    (0..contestants).map(move |turn| (round + turn) % contestants)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_are_sized_from_the_warm_up() {
        let ms = Duration::from_millis;
        assert_eq!(batches_per_round(ms(50), ms(200)), 4 * WARM_UP_BATCHES);
        assert_eq!(batches_per_round(ms(5000), ms(1)), 1);
    }

    #[test]
    fn everyone_goes_first_in_turn() {
        let order = |count| (0..3).flat_map(|round| turns(round, count)).collect::<Vec<_>>();
        assert_eq!(order(2), [0, 1, 1, 0, 0, 1]);
        assert_eq!(order(3), [0, 1, 2, 1, 2, 0, 2, 0, 1]);
    }
}
