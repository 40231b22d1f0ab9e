//! The ways to ask a partition for its matches.

use std::collections::HashMap;
use std::ops::ControlFlow::{self, Break, Continue};

use slotwise_search_query::query::Nearest;

use super::Window;
use super::bind::{Binder, Distances};
use super::explain::explain;
use super::filter::Filter;
use super::matcher::{Kind, Matcher, Merit};
use super::score::Scores;
use super::top::{Top, lead};
use crate::fields::Values;
use crate::meter::Meter;
use crate::plan::Test;
use crate::store::{Bits, Mask, PAGE};
use crate::vector::{Among, Near};
use crate::{
    DocId, Explanation, Found, Hit, Order, Pace, Partition, Plan, Scorer, SortValue, Stopped,
    Vocabulary,
};

impl Partition {
    /// Counts the matches, and gives the first `limit` in `order`. A KNN query gives its K nearest, nearest first,
    /// whatever the order and the limit.
    pub fn search(
        &self,
        plan: &Plan,
        now: u64,
        order: Order,
        limit: usize,
        pace: Pace,
    ) -> Result<Found, Stopped> {
        let (vocabulary, meter) = (self.vocabulary().read(), &mut Meter::new(pace));
        let Some((walk, distances)) = Walk::new(self, &vocabulary, plan, now, meter)? else {
            return Ok(Found::default());
        };
        let mut found = match &plan.nearest {
            Some((nearest, place)) => walk.nearest(nearest, *place, meter)?,
            None => walk.top(order, limit, &distances, meter)?,
        };
        found.hits.iter_mut().for_each(|hit| add_distances(hit, &distances));
        Ok(found)
    }

    /// Visits the matches in no stated order, until `visit` breaks. Those of a KNN query are its K nearest.
    pub fn visit(
        &self,
        plan: &Plan,
        now: u64,
        pace: Pace,
        visit: &mut dyn FnMut(&Hit) -> ControlFlow<()>,
    ) -> Result<(), Stopped> {
        // What a visit is taken to cost. It may well read a key.
        const WORK: usize = 32;
        if plan.nearest.is_some() {
            let (hits, mut meter) =
                (self.search(plan, now, Order::Key, 0, pace)?.hits, Meter::new(pace));
            return hits
                .iter()
                .take_while(|hit| visit(hit).is_continue())
                .try_for_each(|_| meter.charge(WORK));
        }
        let (vocabulary, meter) = (self.vocabulary().read(), &mut Meter::new(pace));
        let Some((walk, distances)) = Walk::new(self, &vocabulary, plan, now, meter)? else {
            return Ok(());
        };
        let mut hit = blank_hit(plan, 0);
        walk.run(true, meter, |batch, meter| {
            for slot in batch.matches.slots() {
                (hit.doc, hit.score) = (batch.window.doc(slot), batch.score(slot, 0.0, meter)?);
                hit.distances.fill(None);
                add_distances(&mut hit, &distances);
                if visit(&hit).is_break() {
                    return Ok(Break(()));
                }
                meter.charge(WORK)?;
            }
            Ok(Continue(()))
        })
    }

    /// How the score of each hit comes about.
    pub fn explain(
        &self,
        plan: &Plan,
        hits: &[Hit],
        pace: Pace,
    ) -> Result<Vec<Explanation>, Stopped> {
        let (vocabulary, meter) = (self.vocabulary().read(), &mut Meter::new(pace));
        let mut explanations = HashMap::new();
        if let Some((walk, _)) = Walk::new(self, &vocabulary, plan, 0, meter)? {
            walk.among(hits).run(
                true,
                meter,
                |Batch { window, matches, root, scores }, meter| {
                    if let Some(scores) = scores {
                        for slot in matches.slots() {
                            explanations.insert(
                                window.doc(slot),
                                explain(scores, root, *window, slot, meter)?,
                            );
                        }
                    }
                    Ok(Continue(()))
                },
            )?;
        }
        Ok(hits.iter().map(|hit| explanations.remove(&hit.doc).unwrap_or_default()).collect())
    }
}

fn blank_hit(plan: &Plan, doc: DocId) -> Hit {
    Hit { doc, score: 0.0, nearness: None, distances: vec![None; plan.distance_names().len()] }
}

fn distance_in(found: &[Near], doc: DocId) -> Option<f64> {
    Some(found[found.binary_search_by_key(&doc, |near| near.doc).ok()?].distance)
}

fn distance(distances: &Distances, place: usize, doc: DocId) -> Option<f64> {
    let mut ranges = distances.iter().filter(|(other, _)| *other == place);
    ranges.find_map(|(_, found)| distance_in(found, doc))
}

fn add_distances(hit: &mut Hit, distances: &Distances) {
    for (place, found) in distances {
        hit.distances[*place] = hit.distances[*place].or_else(|| distance_in(found, hit.doc));
    }
}

/// One pass over a partition's matches.
#[derive(Clone)]
struct Walk<'a> {
    partition: &'a Partition,
    plan: &'a Plan,
    root: Matcher<'a>,
    only: Option<Filter<'a>>,
    expired: Option<Filter<'a>>,
    span: usize,
}

/// The matches in one window, of which there is at least one.
struct Batch<'b, 'a> {
    window: Window,
    matches: &'b Mask,
    root: &'b Matcher<'a>,
    scores: Option<&'b mut Scores<'a>>,
}

impl Batch<'_, '_> {
    #[inline(always)]
    fn score(&mut self, slot: usize, floor: f64, meter: &mut Meter) -> Result<f64, Stopped> {
        self.scores.as_mut().map_or(Ok(0.0), |scores| scores.get(self.root, slot, floor, meter))
    }
}

impl<'a> Walk<'a> {
    /// `None` if nothing matches.
    fn new(
        partition: &'a Partition,
        vocabulary: &'a Vocabulary,
        plan: &'a Plan,
        now: u64,
        meter: &mut Meter,
    ) -> Result<Option<(Self, Distances)>, Stopped> {
        let keys = plan.options.keys.as_ref();
        let only =
            keys.map(|keys| Filter::of_docs(keys.iter().filter_map(|key| partition.find(key))));
        let mut binder = Binder::new(partition, vocabulary, plan, meter);
        let Some(root) = binder.bind(&plan.root, keys.map_or(partition.len(), Vec::len))? else {
            return Ok(None);
        };
        let expired = binder
            .range(&partition.table.expiries, &(1..=now), root.estimate)?
            .map(|(docs, _)| docs);
        Ok(Some((
            Self { partition, plan, root, only, expired, span: binder.span() },
            binder.distances,
        )))
    }

    fn among(self, hits: &[Hit]) -> Self {
        Self { only: Some(Filter::of_docs(hits.iter().map(|hit| hit.doc))), expired: None, ..self }
    }

    fn run(
        mut self,
        is_scored: bool,
        meter: &mut Meter,
        mut each: impl FnMut(&mut Batch<'_, 'a>, &mut Meter) -> Result<ControlFlow<()>, Stopped>,
    ) -> Result<(), Stopped> {
        let formula = self.plan.formula.filter(|_| is_scored);
        let mut scores = formula.map(|formula| Scores::new(self.partition, self.plan, formula));
        let (mut narrowed, mut matches, mut from) = (Mask::EMPTY, Mask::EMPTY, 0);
        while let Some(doc) = self.next(from) {
            let window = Window::around(doc, self.span);
            from = window.end;
            let live = self.partition.table.live.page(window.page());
            let candidates =
                if self.narrow(window, live, &mut narrowed) { &narrowed } else { live };
            matches.clear();
            self.root.select(window, candidates, &mut matches, meter)?;
            self.partition.drop_excluded(window, &mut matches, meter)?;
            if matches.is_empty() {
                continue;
            }
            if let Some(scores) = &mut scores {
                scores.load(&self.root, window, &matches, meter)?;
            }
            if each(
                &mut Batch { window, matches: &matches, root: &self.root, scores: scores.as_mut() },
                meter,
            )?
            .is_break()
            {
                break;
            }
        }
        Ok(())
    }

    fn next(&mut self, from: DocId) -> Option<DocId> {
        let from = self.only.as_ref().map_or(Some(from), |only| only.next(from))?;
        self.root.next(self.partition.table.live.next(from)?)
    }

    /// Sets `out` to those of a page's documents that may match, unless all of them may.
    fn narrow(&self, window: Window, live: &Mask, out: &mut Mask) -> bool {
        if self.span == PAGE && self.only.is_none() && self.expired.is_none() {
            return false;
        }
        let [mut allowed, mut expired] = [Mask::EMPTY; 2];
        match &self.only {
            Some(only) => only.select(window, live, &mut allowed),
            None if self.span == PAGE => allowed.add(live),
            None => {
                let slots = (window.start..window.end).map(|doc| doc as usize % PAGE);
                slots.filter(|&slot| live.contains(slot)).for_each(|slot| allowed.insert(slot));
            }
        }
        if let Some(filter) = &self.expired {
            filter.select(window, &allowed, &mut expired);
        }
        out.clear();
        out.add_difference(&allowed, &expired);
        true
    }

    fn top(
        self,
        order: Order,
        limit: usize,
        distances: &Distances,
        meter: &mut Meter,
    ) -> Result<Found, Stopped> {
        let (partition, plan) = (self.partition, self.plan);
        let text = match order {
            Order::Field { field, is_descending } => {
                match partition.field(field).map(|index| &index.values) {
                    Some(Values::Numbers(_)) => None,
                    _ => Some((field, is_descending)),
                }
            }
            _ => None,
        };
        let needs_best = plan.scorer() == Some(Scorer::Bm25StdNorm);
        let (mut top, mut found) = (Top::new(partition, limit, text), Found::default());
        let needs_scores = limit > 0 || needs_best;
        self.run(needs_scores, meter, |batch, meter| {
            let count = batch.matches.len();
            found.total += count;
            if !needs_scores {
                return Ok(Continue(()));
            }
            for slot in batch.matches.slots() {
                let floor =
                    if order == Order::Score { top.last_score().unwrap_or(0.0) } else { 0.0 };
                let (doc, score) = (batch.window.doc(slot), batch.score(slot, floor, meter)?);
                let lead = match order {
                    Order::Score => lead(Some(SortValue::Number(score)), true),
                    Order::Key => 0,
                    Order::Field { field, is_descending } => {
                        lead(partition.sort_value(field, doc), is_descending)
                    }
                    Order::Distance { index, is_descending } => {
                        lead(distance(distances, index, doc).map(SortValue::Number), is_descending)
                    }
                };
                top.offer(lead, doc, score);
                if needs_best {
                    found.best_score = found.best_score.max(score);
                }
            }
            meter.charge(2 * count).map(Continue)
        })?;
        found.hits = top
            .finish()
            .iter()
            .map(|entry| Hit { score: entry.score, ..blank_hit(plan, entry.doc) })
            .collect();
        Ok(found)
    }

    /// The matches are the filter of the search, and give its results their scores.
    fn nearest(
        self,
        query: &Nearest,
        place: Option<usize>,
        meter: &mut Meter,
    ) -> Result<Found, Stopped> {
        let (partition, plan) = (self.partition, self.plan);
        let Some(Values::Vectors(vectors)) =
            partition.field(query.target.field).map(|index| &index.values)
        else {
            return Ok(Found::default());
        };
        let is_everything = matches!(plan.root.test, Test::Everything);
        let is_unfiltered = is_everything && self.only.is_none() && partition.exclusion.is_none();
        let bits;
        let among = match &self.expired {
            None if is_unfiltered => Among::All,
            Some(expired) if is_unfiltered => {
                let root =
                    Matcher { kind: Kind::Filter(expired.clone(), Merit::None), ..self.root };
                bits = Self { root, only: None, expired: None, ..self }.bits(meter)?;
                Among::Except(&bits)
            }
            _ => {
                bits = self.clone().bits(meter)?;
                Among::Only(&bits)
            }
        };
        let by_key = |left, right| partition.key(left).cmp(partition.key(right));
        let mut hits = Vec::new();
        for near in vectors.nearest(query, among, &by_key, meter.pace())? {
            let mut hit = Hit { nearness: Some(near.distance), ..blank_hit(plan, near.doc) };
            if let Some(place) = place {
                hit.distances[place] = hit.nearness;
            }
            hits.push(hit);
        }
        // As in Redis, a search with no filter has nothing to score by.
        if plan.formula.is_some_and(|formula| !is_everything || formula.family.is_none()) {
            self.score(&mut hits, meter)?;
        }
        let best_score = hits.iter().map(|hit| hit.score).fold(0.0, f64::max);
        Ok(Found { total: hits.len(), hits, best_score })
    }

    fn bits(self, meter: &mut Meter) -> Result<Bits, Stopped> {
        let mut bits = Bits::below(self.partition.table.keys.end());
        self.run(false, meter, |batch, _| {
            bits.add(batch.window.page(), batch.matches);
            Ok(Continue(()))
        })?;
        Ok(bits)
    }

    fn score(self, hits: &mut [Hit], meter: &mut Meter) -> Result<(), Stopped> {
        let walk = self.among(hits);
        let mut by_doc: Vec<_> = hits.iter_mut().collect();
        by_doc.sort_unstable_by_key(|hit| hit.doc);
        let mut by_doc = by_doc.into_iter();
        walk.run(true, meter, |batch, meter| {
            for slot in batch.matches.slots() {
                if let Some(hit) = by_doc.find(|hit| hit.doc == batch.window.doc(slot)) {
                    hit.score = batch.score(slot, 0.0, meter)?;
                }
            }
            Ok(Continue(()))
        })
    }
}
