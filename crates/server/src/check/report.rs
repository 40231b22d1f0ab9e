//! The outcome of `--check`: a line for each problem, in the words of a failed start.

use std::collections::HashMap;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use crate::problems::Problems;

pub(super) fn print(problems: Problems) -> Result<ExitCode> {
    let (lines, mut out) = (sum_up(problems), io::stdout().lock());
    for (line, repeats) in &lines {
        match repeats {
            0 => writeln!(out, "{line}")?,
            _ => writeln!(out, "{line} (and {repeats} more like it)")?,
        }
    }
    match lines.len() {
        0 => writeln!(out, "Found nothing that would stop a start.")?,
        1 => writeln!(out, "Found 1 problem that would stop a start.")?,
        count => writeln!(out, "Found {count} problems that would stop a start.")?,
    }
    Ok(if lines.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The first of each group of like problems, and how many follow it. Problems are alike if their
/// reason is the same, and so is what the reason is about, such as a directive.
fn sum_up(problems: Problems) -> Vec<(String, usize)> {
    let (mut lines, mut indexes) = (Vec::<(String, usize)>::new(), HashMap::new());
    for problem in problems {
        let likeness: Vec<_> = problem.chain().rev().take(2).map(ToString::to_string).collect();
        let index = *indexes.entry(likeness).or_insert(lines.len());
        match lines.get_mut(index) {
            Some((_, repeats)) => *repeats += 1,
            None => lines.push((format!("{problem:#}"), 0)),
        }
    }
    lines
}
