//! Markdown tables, printed a row at a time so that a long run shows its progress.

pub(crate) fn table(caption: &str, columns: &[&str]) {
    println!("\n{caption}\n");
    println!("| {} |", columns.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len() - 1));
}

pub(crate) fn row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

pub(crate) fn verdict(goal: f64, met: bool) -> String {
    format!("{goal}, {}", if met { "met" } else { "missed" })
}

pub(crate) fn shards(count: usize) -> String {
    format!("{count} shard{}", if count == 1 { "" } else { "s" })
}
