//! How Slotwise did in one workload, against whichever of the peers and the baseline took part.

use crate::options::Options;
use crate::report;
use crate::rounds::Contestant;
use crate::stats::Quartiles;

/// Each server's name and its nanoseconds of CPU per operation, round by round. Slotwise is first.
pub(crate) struct Standing(Vec<(&'static str, Vec<f64>)>);

impl Standing {
    pub(crate) fn new(contestants: &[Contestant], costs: Vec<Vec<f64>>) -> Self {
        Standing(contestants.iter().map(|contestant| contestant.server.name).zip(costs).collect())
    }

    fn costs(&self, server: &str) -> Option<&[f64]> {
        self.0.iter().find(|(name, _)| *name == server).map(|(_, costs)| &costs[..])
    }

    /// The faster peer's CPU over Slotwise's.
    pub(crate) fn ratio(&self) -> Option<Quartiles> {
        let redis = self.costs("Redis")?;
        let valkey = self.costs("Valkey").unwrap_or(redis);
        Some(Quartiles::against_faster([redis, valkey], &self.0[0].1))
    }

    /// The baseline's CPU over Slotwise's.
    pub(crate) fn gain(&self) -> Option<Quartiles> {
        Some(Quartiles::of_ratios(self.costs("Baseline")?, &self.0[0].1))
    }

    /// Begins a table whose rows have a cell for each of `names`, and then [`cells`](Self::cells).
    pub(crate) fn begin_table(names: &[&str], shards: usize, options: &Options) {
        let mut caption = format!(
            "Server CPU per operation in ns, {}, medians of {} rounds.",
            report::shards(shards),
            options.rounds,
        );
        let mut columns = [names, &["Slotwise"]].concat();
        if options.with_peers {
            caption += " The ratio is the faster peer's over Slotwise's.";
            columns.extend(["Redis", "Valkey", "Ratio (quartiles)", "Goal"]);
        }
        if options.baseline.is_some() {
            caption += " The gain is the baseline's over Slotwise's.";
            columns.extend(["Baseline", "Gain (quartiles)"]);
        }
        report::table(&caption, &columns);
    }

    pub(crate) fn cells(&self, goal: Option<f64>) -> Vec<String> {
        let median = |server| self.costs(server).map(report::median).unwrap_or_default();
        let mut cells = vec![median("Slotwise")];
        if let Some(ratio) = self.ratio() {
            let verdict = goal.map(|goal| report::verdict(goal, ratio.median >= goal));
            cells.extend([median("Redis"), median("Valkey"), ratio.to_string()]);
            cells.push(verdict.unwrap_or_default());
        }
        if let Some(gain) = self.gain() {
            cells.extend([median("Baseline"), gain.to_string()]);
        }
        cells
    }
}
