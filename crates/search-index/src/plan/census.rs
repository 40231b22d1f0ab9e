//! The statistics that a plan depends on, for an index whose partitions are on several servers.
//!
//! Each server makes the plan from its own partitions, and takes a census. The censuses are added up, and each plan
//! adopts the total. It is then the plan that one server with all partitions would have made.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::planner::MAX_TERMS;
use super::{Plan, Rated, Step, Test};
use crate::SharedVocabulary;
use crate::scorer::Formula;
use crate::vocabulary::Source;

/// Larger figures are false, and could overflow.
const MAX_COUNT: usize = 1 << 56;

/// Its lists follow the order of the plan's steps.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Census {
    documents: usize,
    total_length: usize,
    /// How many documents have each of the terms that the query names.
    counts: Vec<usize>,
    patterns: Vec<Matching>,
}

/// The first terms that match a pattern, each with its number of documents.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Matching {
    terms: BTreeMap<Vec<u8>, usize>,
    is_cut_short: bool,
}

impl Step {
    fn for_each_leaf<'s>(&'s self, visit: &mut impl FnMut(&'s Test)) {
        match &self.test {
            Test::All(steps, _) | Test::Any(steps) => {
                steps.iter().for_each(|step| step.for_each_leaf(visit))
            }
            Test::Not(step) | Test::Optional(step) => step.for_each_leaf(visit),
            leaf => visit(leaf),
        }
    }

    fn edit_leaves(&mut self, edit: &mut impl FnMut(&mut Test) -> Option<()>) -> Option<()> {
        match &mut self.test {
            Test::All(steps, _) | Test::Any(steps) => {
                steps.iter_mut().try_for_each(|step| step.edit_leaves(edit))
            }
            Test::Not(step) | Test::Optional(step) => step.edit_leaves(edit),
            leaf => edit(leaf),
        }
    }
}

impl Plan {
    /// Whether other servers' partitions could change the plan.
    pub fn needs_census(&self) -> bool {
        let mut is_needed = self.formula.is_some_and(|formula| formula.family.is_some());
        self.root.for_each_leaf(&mut |leaf| is_needed |= matches!(leaf, Test::Expansion(..)));
        is_needed
    }

    /// `vocabularies` are those from which the plan was made.
    pub fn census(&self, vocabularies: &[SharedVocabulary]) -> Census {
        let mut census = Census::default();
        for vocabulary in vocabularies.iter().map(|vocabulary| vocabulary.read()) {
            census.documents += vocabulary.document_count;
            census.total_length += vocabulary.total_length as usize;
        }
        let count = |source: Source, term: &[u8]| match self.formula {
            Some(_) => vocabularies.iter().map(|it| it.read().count(source, term)).sum(),
            None => 0,
        };
        self.root.for_each_leaf(&mut |leaf| match leaf {
            Test::Term(scope, rated) => census.counts.push(count(scope.source, &rated.term)),
            Test::Expansion(scope, expansion) => {
                let terms = expansion.terms.iter().map(|it| &it.term);
                let terms = terms.map(|term| (term.clone(), count(scope.source, term))).collect();
                census.patterns.push(Matching { terms, is_cut_short: expansion.is_cut_short });
            }
            _ => {}
        });
        census
    }

    /// Adds one census of this plan to another. `None` if they are of different plans.
    pub fn add_census(&self, total: &mut Census, other: Census) -> Option<()> {
        let add = |sum: &mut usize, count| *sum = sum.saturating_add(count);
        if (total.counts.len(), total.patterns.len()) != (other.counts.len(), other.patterns.len())
        {
            return None;
        }
        add(&mut total.documents, other.documents);
        add(&mut total.total_length, other.total_length);
        total.counts.iter_mut().zip(other.counts).for_each(|(sum, count)| add(sum, count));
        for (all, more) in total.patterns.iter_mut().zip(other.patterns) {
            more.terms
                .into_iter()
                .for_each(|(term, count)| add(all.terms.entry(term).or_default(), count));
            all.is_cut_short |= more.is_cut_short;
            // The first terms of all servers are among the first of each.
            while all.terms.len() > self.options.max_expansions {
                all.terms.pop_last();
                all.is_cut_short = true;
            }
        }
        Some(())
    }

    /// `None` if the census is of another plan, or has too many terms. The plan must then be dropped.
    pub fn adopt(&mut self, census: Census) -> Option<()> {
        let Census { documents, total_length, counts, patterns } = census;
        let term_count: usize = patterns.iter().map(|it| it.terms.len()).sum();
        if documents > MAX_COUNT || term_count > MAX_TERMS {
            return None;
        }
        self.formula =
            self.options.scorer.map(|it| Formula::of(it, documents, total_length as u64));
        self.is_cut_short = patterns.iter().any(|it| it.is_cut_short);
        self.highlights = OnceLock::new();
        let formula = self.formula;
        let idf = |count| formula.map_or(0.0, |formula| formula.idf(count));
        let (mut counts, mut patterns) = (counts.into_iter(), patterns.into_iter());
        self.root.edit_leaves(&mut |leaf| {
            match leaf {
                Test::Term(_, rated) => rated.idf = idf(counts.next()?),
                Test::Expansion(_, expansion) => {
                    let Matching { terms, is_cut_short } = patterns.next()?;
                    let last = terms.keys().next_back().filter(|_| is_cut_short);
                    let is_known = |it: &Rated| {
                        terms.contains_key(&it.term) || last.is_some_and(|last| it.term > *last)
                    };
                    // Terms that have come since the census must be looked for again.
                    if !expansion.terms.iter().all(is_known) {
                        expansion.stamps.clear();
                    }
                    let rated =
                        terms.into_iter().map(|(term, count)| Rated { term, idf: idf(count) });
                    (expansion.terms, expansion.is_cut_short) = (rated.collect(), is_cut_short);
                }
                _ => {}
            }
            Some(())
        })?;
        (counts.len() + patterns.len() == 0).then_some(())
    }
}
