//! Scoring a window's matches, a term at a time.

use super::Window;
use super::matcher::{Kind, Matcher, Merit};
use super::proximity::Positions;
use crate::meter::Meter;
use crate::scorer::{Family, Formula, hamming_distance};
use crate::store::{Mask, PAGE};
use crate::{Partition, Plan, Scorer, Stopped};

/// How a node's score comes from those of its children.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fold {
    Sum,
    Max,
}

impl Fold {
    pub(super) fn of(kind: &Kind, formula: &Formula) -> Self {
        match kind {
            Kind::Any(any) if any.is_expansion || formula.family == Some(Family::DisMax) => {
                Self::Max
            }
            _ => Self::Sum,
        }
    }

    #[inline(always)]
    pub(super) fn add(self, total: &mut f64, score: f64) {
        *total = if self == Self::Sum { *total + score } else { total.max(score) };
    }
}

impl Merit<'_> {
    /// The inverse document frequency of the term that this counts as.
    pub(super) fn idf(self, formula: &Formula) -> f64 {
        match self {
            Self::Term { idf, .. } => idf,
            Self::Value if formula.family != Some(Family::Bm25Std) => 1.0,
            Self::Value | Self::None => 0.0,
        }
    }
}

pub(super) struct Scores<'a> {
    pub(super) partition: &'a Partition,
    pub(super) plan: &'a Plan,
    pub(super) formula: Formula,
    window: Window,
    lengths: &'a [u32],
    document_scores: &'a [f32],
    /// What the terms of each match come to, by slot.
    sums: Vec<f64>,
    spare: Vec<Vec<f64>>,
    positions: Positions,
}

/// The matches that a node is asked to score.
#[derive(Clone, Copy)]
struct Wanted<'a> {
    slots: &'a Mask,
    /// Whether the node is known to match them all.
    is_certain: bool,
    weight: f64,
    fold: Fold,
}

impl<'a> Scores<'a> {
    pub(super) fn new(partition: &'a Partition, plan: &'a Plan, formula: Formula) -> Self {
        let (sums, spare, positions) = Default::default();
        Self {
            partition,
            plan,
            formula,
            window: Window::default(),
            lengths: &[],
            document_scores: &[],
            sums,
            spare,
            positions,
        }
    }

    pub(super) fn load(
        &mut self,
        root: &Matcher,
        window: Window,
        slots: &Mask,
        meter: &mut Meter,
    ) -> Result<(), Stopped> {
        self.window = window;
        self.lengths = self.partition.text.lengths.page(window.page());
        self.document_scores = self.partition.table.scores.page(window.page());
        if self.formula.family.is_some() {
            let mut sums = std::mem::take(&mut self.sums);
            self.clear(&mut sums, slots);
            let fold = Fold::of(&root.kind, &self.formula);
            self.add(
                root,
                Wanted { slots, is_certain: true, weight: 1.0, fold },
                &mut sums,
                meter,
            )?;
            self.sums = sums;
        }
        Ok(())
    }

    fn clear(&self, scores: &mut Vec<f64>, slots: &Mask) {
        scores.resize(self.partition.table.keys.end().min(PAGE), 0.0);
        slots.slots().for_each(|slot| scores[slot] = 0.0);
    }

    #[inline]
    pub(super) fn length(&self, slot: usize) -> u32 {
        self.lengths.get(slot).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn document_score(&self, slot: usize) -> f64 {
        self.document_scores.get(slot).map_or(1.0, |&score| score.into())
    }

    fn add(
        &mut self,
        matcher: &Matcher,
        wanted: Wanted,
        out: &mut [f64],
        meter: &mut Meter,
    ) -> Result<(), Stopped> {
        let (formula, weight) = (self.formula, wanted.weight * matcher.weight);
        match &matcher.kind {
            Kind::Term(term) => {
                let factor = weight * term.idf;
                for posting in &term.postings {
                    let slot = posting.doc as usize % PAGE;
                    if wanted.slots.contains(slot) {
                        wanted.fold.add(
                            &mut out[slot],
                            factor * formula.rate(term.frequency(posting), self.length(slot)),
                        );
                    }
                }
                meter.charge(term.postings.len())
            }
            Kind::Filter(filter, merit) if merit.idf(&formula) != 0.0 => {
                let (factor, mut matches) = (weight * merit.idf(&formula), Mask::EMPTY);
                if !wanted.is_certain {
                    filter.select(self.window, wanted.slots, &mut matches);
                }
                let slots = if wanted.is_certain { wanted.slots } else { &matches }.slots();
                slots.for_each(|slot| {
                    wanted.fold.add(&mut out[slot], factor * formula.rate(1, self.length(slot)))
                });
                meter.charge(32 + matcher.estimate.min(self.window.len()))
            }
            Kind::Filter(..) | Kind::Not(_) => Ok(()),
            Kind::Optional(child) => {
                self.add(child, Wanted { is_certain: false, weight, ..wanted }, out, meter)
            }
            Kind::All(all) => {
                let mut slots = Mask::EMPTY;
                slots.add_intersection(wanted.slots, &all.matches);
                if slots.is_empty() {
                    return Ok(());
                }
                let wanted = Wanted { slots: &slots, is_certain: true, weight, ..wanted };
                self.add_children(&mut all.children.iter(), Fold::Sum, wanted, out, meter)
            }
            Kind::Any(any) => {
                let wanted = Wanted { is_certain: false, weight, ..wanted };
                self.add_children(
                    &mut any.active(),
                    Fold::of(&matcher.kind, &formula),
                    wanted,
                    out,
                    meter,
                )
            }
        }
    }

    fn add_children<'m, 'd: 'm>(
        &mut self,
        children: &mut dyn Iterator<Item = &'m Matcher<'d>>,
        fold: Fold,
        wanted: Wanted,
        out: &mut [f64],
        meter: &mut Meter,
    ) -> Result<(), Stopped> {
        if fold == wanted.fold {
            for child in children {
                self.add(child, wanted, out, meter)?;
            }
            return Ok(());
        }
        let mut own = self.spare.pop().unwrap_or_default();
        self.clear(&mut own, wanted.slots);
        self.add_children(children, fold, Wanted { fold, ..wanted }, &mut own, meter)?;
        wanted.slots.slots().for_each(|slot| wanted.fold.add(&mut out[slot], own[slot]));
        self.spare.push(own);
        meter.charge(wanted.slots.len())
    }

    /// A match's score. One that is below `floor` may come out too high, though still below it.
    #[inline(always)]
    pub(super) fn get(
        &mut self,
        root: &Matcher,
        slot: usize,
        floor: f64,
        meter: &mut Meter,
    ) -> Result<f64, Stopped> {
        let score = match self.formula.scorer {
            Scorer::Bm25Std | Scorer::Bm25StdNorm => self.document_score(slot) * self.sums[slot],
            _ => self.finish(root, slot, floor, meter)?,
        };
        // An infinite weight times zero.
        Ok(if score.is_nan() { 0.0 } else { score })
    }

    fn finish(
        &mut self,
        root: &Matcher,
        slot: usize,
        floor: f64,
        meter: &mut Meter,
    ) -> Result<f64, Stopped> {
        let document_score = self.document_score(slot);
        let score = match self.formula.scorer {
            Scorer::Bm25 => document_score * self.sums[slot],
            Scorer::TfIdf | Scorer::TfIdfDocNorm => match self.norm(slot) {
                0 => return Ok(0.0),
                norm => document_score * self.sums[slot] / f64::from(norm),
            },
            Scorer::DisMax => return Ok(self.sums[slot]),
            Scorer::DocScore => return Ok(document_score),
            Scorer::Hamming => {
                return Ok(self.hamming_distance(slot).map_or(0.0, |bits| 1.0 / (bits + 1) as f64));
            }
            _ => {
                return Ok((1.0 / self.plan.options.tanh_factor as f64
                    * (document_score * self.sums[slot]))
                    .tanh());
            }
        };
        Ok(if (0.0..floor).contains(&score) {
            score
        } else {
            score / f64::from(self.slop(root, slot, meter)?)
        })
    }

    /// What TFIDF divides by.
    pub(super) fn norm(&self, slot: usize) -> u32 {
        match self.formula.scorer {
            Scorer::TfIdf => *self.partition.text.peaks.get(self.window.doc(slot)),
            _ => self.length(slot),
        }
    }

    pub(super) fn hamming_distance(&self, slot: usize) -> Option<u64> {
        hamming_distance(self.partition.payload(self.window.doc(slot))?, &self.plan.options.payload)
    }

    /// How far apart the root's children matched, which TFIDF and BM25 divide by. Without positions to go by, it is one
    /// less than their number.
    pub(super) fn slop(
        &mut self,
        root: &Matcher,
        slot: usize,
        meter: &mut Meter,
    ) -> Result<u32, Stopped> {
        let window = self.window;
        let (count, work) = match &root.kind {
            Kind::All(all) => {
                (all.children.len(), self.positions.load(&all.children, window, slot))
            }
            Kind::Any(any) if !any.is_expansion => {
                match any.active().filter(|it| it.has_matched(window, slot)).count() {
                    count @ 2.. => (count, self.positions.load(any.active(), window, slot)),
                    count => (count, any.active.len()),
                }
            }
            _ => (1, 0),
        };
        meter.charge(work)?;
        Ok(match count {
            ..2 => 1,
            _ => Some(self.positions.spread())
                .filter(|&spread| spread > 0)
                .unwrap_or(count as u32 - 1),
        })
    }
}
