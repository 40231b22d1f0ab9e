//! The speed table's ratios as an SVG bar chart. It has no background, and only middle tones, which
//! read on a light page and on a dark one.

use std::fmt::{self, Display, Formatter};

use crate::report;
use crate::stats::Quartiles;
use crate::summary::{self, Score};

const INK: &str = "#767e89";
const MET: &str = "#3987d8";
const MISSED: &str = "#bd7b14";
const SLOWER: &str = "#e0504a";

const ROW: f64 = 18.0;
/// Above the first row are the title, the legend and the panels' headings.
const TOP: f64 = 80.0;
/// The names are to the left of this, and the panels to its right.
const LEFT: f64 = 104.0;
/// A panel has its axis, and then a column of figures.
const AXIS: f64 = 270.0;
const PANEL: f64 = 340.0;
/// The legend needs this much.
const LEAST_WIDTH: f64 = 640.0;

fn colour(score: &Score) -> &'static str {
    if score.ratio.median < 1.0 {
        SLOWER
    } else if score.misses_goal() {
        MISSED
    } else {
        MET
    }
}

/// The middle of a row.
fn y(row: usize) -> f64 {
    TOP + ROW * (row as f64 + 0.5)
}

/// Displays as the SVG document: a row for each workload, and side by side a panel for each shard
/// count, all on one scale.
pub(crate) struct Plot<'a>(pub(crate) &'a [Score]);

impl Plot<'_> {
    fn axis_end(&self) -> f64 {
        let ends = self.0.iter().map(|score| score.ratio.upper.max(score.goal.unwrap_or(0.0)));
        ends.fold(1.0, f64::max).ceil()
    }

    fn panel(&self, f: &mut Formatter, left: f64, scores: &[Score]) -> fmt::Result {
        let end = self.axis_end();
        let x = |ratio: f64| (left + AXIS * ratio / end).round();
        let bottom = TOP + ROW * scores.len() as f64;
        text(f, (left, TOP - 12.0), r#"font-weight="bold""#, report::shards(scores[0].shards))?;
        for tick in (0..=end as usize).step_by((end as usize).div_ceil(9)) {
            let x = x(tick as f64);
            line(f, (x, TOP), (x, bottom), r#"opacity="0.25""#)?;
            text(f, (x, bottom + 12.0), r#"text-anchor="middle""#, format_args!("{tick}×"))?;
        }
        for (row, score) in scores.iter().enumerate() {
            let (Quartiles { lower, median, upper }, y) = (score.ratio, y(row));
            block(f, (left, y), x(median) - left, colour(score))?;
            line(f, (x(lower), y), (x(upper), y), r#"stroke-width="2""#)?;
            let style = format!(r#"font-weight="bold" fill="{}""#, colour(score));
            text(f, (left + AXIS + 8.0, y), &style, format_args!("{median:.2}×"))?;
            score.goal.map_or(Ok(()), |goal| goal_mark(f, (x(goal), y)))?;
        }
        line(f, (x(1.0), TOP), (x(1.0), bottom), r#"stroke-dasharray="4 3""#)
    }
}

impl Display for Plot<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        const TITLE: &str = "Operations per second of server CPU: Slotwise over the faster peer";
        let panels = summary::by_shards(self.0);
        let rows = panels.first().copied().unwrap_or_default();
        let width = LEAST_WIDTH.max(LEFT + PANEL * panels.len() as f64);
        let height = TOP + ROW * rows.len() as f64 + 26.0;
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}">"#
        )?;
        writeln!(f, "<title>{TITLE}</title>")?;
        text(f, (8.0, 14.0), r#"font-size="15" font-weight="bold""#, TITLE)?;
        legend(f, 40.0)?;
        for (row, score) in rows.iter().enumerate() {
            text(f, (LEFT - 8.0, y(row)), r#"text-anchor="end""#, score.workload)?;
        }
        for (index, scores) in panels.iter().enumerate() {
            self.panel(f, LEFT + PANEL * index as f64, scores)?;
        }
        writeln!(f, "</svg>")
    }
}

fn legend(f: &mut Formatter, y: f64) -> fmt::Result {
    let kinds = [
        (8.0, MET, "faster"),
        (90.0, MISSED, "faster, but short of the goal"),
        (300.0, SLOWER, "slower"),
    ];
    for (x, colour, label) in kinds {
        block(f, (x, y), 12.0, colour)?;
        text(f, (x + 18.0, y), "", label)?;
    }
    goal_mark(f, (400.0, y))?;
    text(f, (410.0, y), "", "goal")?;
    line(f, (462.0, y), (480.0, y), r#"stroke-width="2""#)?;
    text(f, (486.0, y), "", "quartiles of the rounds")
}

type Point = (f64, f64);

/// `y` is the middle of the letters.
fn text(f: &mut Formatter, (x, y): Point, style: &str, words: impl Display) -> fmt::Result {
    writeln!(f, r#"<text x="{x}" y="{}" {style}>{words}</text>"#, y + 4.0)
}

fn line(f: &mut Formatter, (x1, y1): Point, (x2, y2): Point, style: &str) -> fmt::Result {
    writeln!(f, r#"<path d="M{x1} {y1}L{x2} {y2}" stroke="{INK}" {style}/>"#)
}

/// Pale inside, so that marks show on top of it.
fn block(f: &mut Formatter, (x, y): Point, width: f64, colour: &str) -> fmt::Result {
    let paint = format_args!(r#"fill="{colour}" fill-opacity="0.4" stroke="{colour}""#);
    writeln!(f, r#"<rect x="{x}" y="{}" width="{width}" height="12" {paint}/>"#, y - 6.0)
}

fn goal_mark(f: &mut Formatter, (x, y): Point) -> fmt::Result {
    line(f, (x, y - 8.0), (x, y + 8.0), r#"stroke-width="3""#)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bar(median: f64, goal: Option<f64>) -> Score {
        Score { workload: "get", shards: 1, ratio: Quartiles::of(&[median]), goal, gain: None }
    }

    #[test]
    fn a_loss_shows_even_where_it_meets_its_goal() {
        let bars = [bar(0.95, Some(0.9)), bar(1.5, Some(2.0)), bar(2.0, Some(2.0)), bar(1.1, None)];
        assert_eq!(bars.map(|bar| colour(&bar)), [SLOWER, MISSED, MET, MET]);
    }

    #[test]
    fn the_axis_reaches_a_missed_goal() {
        let svg = Plot(&[bar(1.0, Some(4.0))]).to_string();
        assert!(svg.contains(&format!(r#"width="{}""#, (AXIS / 4.0).round())), "{svg}");
        assert!(svg.contains(&format!("M{} {}", LEFT + AXIS, y(0) - 8.0)), "{svg}");
    }
}
