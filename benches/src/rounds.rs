//! Paired measurement. A machine's speed drifts by more than most effects, so the contestants take
//! turns in short rounds. In a round all get the same operations, and so keep the same data.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::load::Traffic;
use crate::options::Options;
use crate::server::Server;

/// How many times larger a run of the warm-up may be than the one before it.
const WARM_UP_GROWTH: u64 = 8;

pub(crate) struct Contestant<'a> {
    pub(crate) server: &'a Server,
    pub(crate) load: Box<dyn Traffic>,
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
    measure_in_steps(contestants, contestants[0].load.window(), options)
}

/// As [`measure_all`]. A round has a multiple of `step` operations, which may leave connections idle.
pub(crate) fn measure_in_steps(
    contestants: &mut [Contestant],
    step: u64,
    options: &Options,
) -> Result<Vec<Vec<f64>>> {
    let operations = warm_up(step, options.round_length, |operations| {
        let seed = fastrand::u64(..);
        let mut times = contestants.iter_mut().map(|contestant| contestant.run(operations, seed));
        times.try_fold(Duration::ZERO, |slowest, time| Ok(slowest.max(time?)))
    })?;
    // The first turn must find its server at rest, too.
    contestants[0].server.cpu_time()?;
    alternate_among(contestants.len(), options.rounds, |index, seed| {
        let contestant = &mut contestants[index];
        let before = contestant.server.cpu_time_at_rest()?;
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

/// Times ever larger unmeasured runs, and returns the multiple of `step` that fills a round.
pub(crate) fn warm_up(
    step: u64,
    round_length: Duration,
    mut time: impl FnMut(u64) -> Result<Duration>,
) -> Result<u64> {
    // The first run meets cold connections, and its time says little.
    time(step)?;
    let (mut steps, mut fitting) = (1, 1);
    loop {
        let share = round_length.div_duration_f64(time(steps * step)?);
        // The fastest run counts, since a disturbance only ever slows one down.
        fitting = fitting.max((steps as f64 * share) as u64);
        if 2 * steps >= fitting {
            return Ok(fitting * step);
        }
        steps = fitting.min(WARM_UP_GROWTH * steps);
    }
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
        let size = |micros_each: u64| {
            let time = |operations| Ok(Duration::from_micros(operations * micros_each));
            warm_up(32, Duration::from_millis(33), time).unwrap()
        };
        assert_eq!([1, 100, 5000].map(size), [1031 * 32, 10 * 32, 32]);
    }

    #[test]
    fn everyone_goes_first_in_turn() {
        let order = |count| (0..3).flat_map(|round| turns(round, count)).collect::<Vec<_>>();
        assert_eq!(order(2), [0, 1, 1, 0, 0, 1]);
        assert_eq!(order(3), [0, 1, 2, 1, 2, 0, 2, 0, 1]);
    }
}
