//! Random writes and queries, against arithmetic done the plain way.

use std::collections::BTreeMap;

use fastrand::Rng;
use slotwise_engine::testing::TestEngine;

use super::stored::reload;
use super::{engine_after, rows};

const AGGREGATORS: &str =
    "avg,sum,min,max,range,count,countnan,countall,first,last,std.p,std.s,var.p,var.s,twa";

type Row = (i64, Vec<f64>);

#[derive(Default)]
struct Model(BTreeMap<i64, f64>);

/// Which writes a test makes, besides appending numbers.
#[derive(Clone, Copy)]
struct Writes {
    nans: bool,
    edits: bool,
}

impl Model {
    /// Makes the same random write to the model and to the series `a`.
    fn write(&mut self, engine: &mut TestEngine, rng: &mut Rng, writes: Writes) {
        let newest = self.0.keys().next_back().copied().unwrap_or(0);
        let time = match rng.u8(..if writes.edits { 10 } else { 5 }) {
            0..4 => newest + rng.i64(1..6),
            4 => newest + rng.i64(1..40),
            5 | 6 => newest,
            _ => rng.i64(0..=newest),
        };
        if writes.edits && rng.u8(..8) == 0 {
            let span = (time - rng.i64(0..30)).max(0)..=time;
            let reply = engine.run(&format!("TS.DEL a {} {time}", span.start()));
            assert_eq!(reply, format!(":{}", self.0.extract_if(span, |_, _| true).count()));
        } else {
            let value = if writes.nans && rng.u8(..4) == 0 {
                f64::NAN
            } else {
                f64::from(rng.i8(..)) / 4.0
            };
            assert_eq!(engine.run(&format!("TS.ADD a {time} {value}")), format!(":{time}"));
            let kept = self.0.entry(time).or_insert(value);
            *kept = if value.is_nan() { *kept } else { value };
        }
    }

    /// One aggregate of the samples from `start` to `last`, in a bucket that ends at `end`.
    fn aggregate(&self, name: &str, (start, last, end): (i64, i64, i64)) -> f64 {
        let numbers: Vec<_> = self.0.iter().filter(|(_, value)| !value.is_nan()).collect();
        let inside = numbers.iter().filter(|(time, _)| (start..=last).contains(time));
        let values: Vec<f64> = inside.map(|(_, value)| **value).collect();
        let (count, sum) = (values.len() as f64, values.iter().sum::<f64>());
        let all = self.0.range(start..=last).count() as f64;
        let squares = values.iter().map(|value| (value - sum / count).powi(2)).sum::<f64>();
        let [min, max] =
            [f64::min, f64::max].map(|pick| values.iter().copied().fold(f64::NAN, pick));
        let line = |at: i64| {
            let (a, value) = numbers.iter().rfind(|(time, _)| **time <= at)?;
            let (b, next) = numbers.iter().find(|(time, _)| **time >= at)?;
            Some(*value + (*next - *value) * (at - *a) as f64 / (*b - *a).max(1) as f64)
        };
        match name {
            "sum" => sum,
            "count" => count,
            "countnan" => all - count,
            "countall" => all,
            "last" => numbers.iter().rfind(|(time, _)| **time <= last).map_or(f64::NAN, |it| *it.1),
            "twa" => {
                let steps: Vec<f64> =
                    (start..end).filter_map(|at| Some((line(at)? + line(at + 1)?) / 2.0)).collect();
                match steps.len() {
                    0 => values.first().copied().or(line(start)).unwrap_or(f64::NAN),
                    len => steps.iter().sum::<f64>() / len as f64,
                }
            }
            _ if values.is_empty() => f64::NAN,
            "avg" => sum / count,
            "min" => min,
            "max" => max,
            "range" => max - min,
            "first" => values[0],
            "var.p" => squares / count,
            "var.s" => squares / (count - 1.0).max(1.0),
            "std.p" => (squares / count).sqrt(),
            "std.s" => (squares / (count - 1.0).max(1.0)).sqrt(),
            _ => unreachable!(),
        }
    }

    /// All aggregates, empty buckets included.
    fn query(&self, (from, to): (i64, i64), duration: i64, align: i64) -> Vec<Row> {
        let (Some(&oldest), Some(&newest)) = (self.0.keys().next(), self.0.keys().last()) else {
            return Vec::new();
        };
        let starts = (align % duration - duration..=to.min(newest)).step_by(duration as usize);
        let row = |start: i64| {
            let ends =
                (start.max(from), (start + duration - 1).min(to), (start + duration).min(to));
            (start.max(0), AGGREGATORS.split(',').map(|name| self.aggregate(name, ends)).collect())
        };
        starts.filter(|start| start + duration > from.max(oldest)).map(row).collect()
    }
}

fn parsed_rows(engine: &mut TestEngine, line: &str) -> Vec<Row> {
    let parse = |row: &str| {
        let (time, values) = row.split_once('=').unwrap();
        (time.parse().unwrap(), values.split(',').map(|value| value.parse().unwrap()).collect())
    };
    rows(engine, line).split_whitespace().map(parse).collect()
}

#[track_caller]
fn assert_close(found: &[Row], expected: &[Row], what: &str) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-9 || (a.is_nan() && b.is_nan());
    let agree = |(a, b): (&Row, &Row)| a.0 == b.0 && a.1.iter().zip(&b.1).all(is_close);
    let all_agree = found.len() == expected.len() && found.iter().zip(expected).all(agree);
    assert!(all_agree, "{what}\n   found {found:?}\nexpected {expected:?}");
}

#[test]
fn aggregates_agree_with_plain_arithmetic() {
    for seed in 0..20 {
        let (mut rng, mut model) = (Rng::with_seed(seed), Model::default());
        let mut engine = engine_after(&["TS.CREATE a DUPLICATE_POLICY LAST CHUNK_SIZE 48"]);
        for _ in 0..40 {
            let nans = seed % 2 == 0;
            model.write(&mut engine, &mut rng, Writes { nans, edits: true });
            let (from, duration, align) = (rng.i64(0..80), rng.i64(1..25), rng.i64(0..50));
            let to = from + rng.i64(0..80);
            let mut expected = model.query((from, to), duration, align);
            let mut options = format!("ALIGN {align} AGGREGATION {AGGREGATORS} {duration}");
            if rng.bool() {
                options += " EMPTY";
            } else {
                let count_all = AGGREGATORS.split(',').position(|name| name == "countall").unwrap();
                expected.retain(|(_, values)| values[count_all] > 0.0);
            }
            let (name, count) = (if rng.bool() { "RANGE" } else { "REVRANGE" }, rng.usize(1..20));
            if name == "REVRANGE" {
                expected.reverse();
            }
            expected.truncate(count);
            // The line of `twa`, which comes last, is broken by some NaNs.
            expected.iter_mut().filter(|_| nans).for_each(|(_, values)| _ = values.pop());
            let line = format!("TS.{name} a {from} {to} COUNT {count} {options}");
            assert_close(&parsed_rows(&mut engine, &line), &expected, &format!("{seed}: {line}"));
        }
    }
}

#[test]
fn a_compaction_equals_the_query_of_its_source() {
    for (seed, name) in (0..45).zip(AGGREGATORS.split(',').cycle()) {
        // After an edit, Redis's rules count NaN as a number, and leave the neighbours of `twa` alone.
        let edits = seed >= 15 && !["twa", "countnan"].contains(&name);
        let writes = Writes { nans: !edits, edits };
        let (mut rng, mut model) = (Rng::with_seed(seed), Model::default());
        let (duration, align) = (rng.i64(1..25), if edits { 0 } else { rng.i64(0..50) });
        let mut engine = engine_after(&[
            "TS.CREATE a DUPLICATE_POLICY LAST CHUNK_SIZE 48",
            "TS.CREATE b",
            &format!("TS.CREATERULE a b AGGREGATION {name} {duration} {align}"),
        ]);
        let query = format!("TS.RANGE a - + ALIGN {align} AGGREGATION {name} {duration}");
        for step in 0..100 {
            model.write(&mut engine, &mut rng, writes);
            if step % 10 == 0 {
                reload(&mut engine, "a");
            }
            let (mut expected, what) = (parsed_rows(&mut engine, &query), format!("{seed} {step}"));
            if edits {
                assert_close(&parsed_rows(&mut engine, "TS.RANGE b - + LATEST"), &expected, &what);
            }
            let newest = model.0.keys().last().copied().unwrap_or(0);
            let open = (newest - (newest - align).rem_euclid(duration)).max(0);
            expected.retain(|&(time, _)| time < open);
            assert_close(&parsed_rows(&mut engine, "TS.RANGE b - +"), &expected, &what);
        }
    }
}
