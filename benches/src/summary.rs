//! The speed runs at all shard counts in one table, with a row for each workload.

use crate::report;
use crate::stats::Quartiles;

/// How a workload did at one shard count.
pub(crate) struct Score {
    pub(crate) workload: &'static str,
    pub(crate) shards: usize,
    pub(crate) ratio: Quartiles,
    pub(crate) goal: Option<f64>,
    pub(crate) gain: Option<f64>,
}

impl Score {
    pub(crate) fn misses_goal(&self) -> bool {
        self.goal.is_some_and(|goal| self.ratio.median < goal)
    }
}

/// The scores of each shard count. Each has the same workloads, in the same order.
pub(crate) fn by_shards(scores: &[Score]) -> Vec<&[Score]> {
    scores.chunk_by(|a, b| a.shards == b.shards).collect()
}

pub(crate) fn print(scores: &[Score]) {
    let runs = by_shards(scores);
    let Some(first) = runs.first() else { return };
    let mut caption =
        "The faster peer's CPU per operation over Slotwise's. A ratio that misses its \
                       goal is in bold."
            .to_owned();
    let headings: Vec<_> = runs.iter().map(|run| report::shards(run[0].shards)).collect();
    let mut columns = vec!["Workload"];
    columns.extend(headings.iter().map(String::as_str).chain(["Goal"]));
    if first[0].gain.is_some() {
        caption += " The gain is the baseline's CPU over Slotwise's.";
        columns.push("Gain");
    }
    report::table(&caption, &columns);
    for index in 0..first.len() {
        report::row(&cells(&runs.iter().map(|run| &run[index]).collect::<Vec<_>>()));
    }
}

fn cells(scores: &[&Score]) -> Vec<String> {
    let mut cells = vec![scores[0].workload.to_owned()];
    cells.extend(scores.iter().map(|score| {
        let emphasis = if score.misses_goal() { "**" } else { "" };
        format!("{emphasis}{:.2}{emphasis}", score.ratio.median)
    }));
    let goal = |score: &&Score| score.goal.map_or("–".to_owned(), |goal| goal.to_string());
    cells.push(scores.iter().map(goal).collect::<Vec<_>>().join(" / "));
    let gains = scores.iter().map(|score| score.gain.map(|gain| format!("{gain:.2}")));
    cells.extend(gains.collect::<Option<Vec<_>>>().map(|gains| gains.join(" / ")));
    cells
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_every_shard_count_and_marks_a_miss() {
        let score = |shards, ratio, goal, gain| Score {
            workload: "get",
            shards,
            ratio: Quartiles::of(&[ratio]),
            goal,
            gain,
        };
        let row = cells(&[&score(1, 3.999, Some(4.0), Some(1.2)), &score(2, 0.5, None, Some(1.0))]);
        assert_eq!(row, ["get", "**4.00**", "0.50", "4 / –", "1.20 / 1.00"]);
        assert_eq!(cells(&[&score(1, 4.0, Some(4.0), None)]), ["get", "4.00", "4"]);
    }
}
