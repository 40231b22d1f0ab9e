//! Markdown tables, printed a row at a time so that a long run shows its progress.

use crate::stats::Quartiles;

pub(crate) fn table(caption: &str, columns: &[&str]) {
    println!("\n{caption}\n");
    println!("| {} |", columns.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len() - 1));
}

pub(crate) fn row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

/// A row of each server's median, a ratio, and whether that reaches `goal`.
pub(crate) fn comparison(name: &str, rounds: &[Vec<f64>; 3], ratio: Quartiles, goal: Option<f64>) {
    row(&compared(name, rounds, ratio, goal));
}

/// The cells of such a row.
pub(crate) fn compared(
    name: &str,
    rounds: &[Vec<f64>; 3],
    ratio: Quartiles,
    goal: Option<f64>,
) -> Vec<String> {
    let mut cells = vec![name.to_owned()];
    cells.extend(rounds.iter().map(|figures| median(figures)));
    cells.push(ratio.to_string());
    cells.push(goal.map(|goal| verdict(goal, ratio.median >= goal)).unwrap_or_default());
    cells
}

pub(crate) fn median(rounds: &[f64]) -> String {
    format!("{:.0}", Quartiles::of(rounds).median)
}

pub(crate) fn verdict(goal: f64, met: bool) -> String {
    format!("{goal}, {}", if met { "met" } else { "missed" })
}

pub(crate) fn shards(count: usize) -> String {
    format!("{count} shard{}", if count == 1 { "" } else { "s" })
}
