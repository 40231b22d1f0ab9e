//! Turning a query's words and patterns into terms, and rating those by how rare they are.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

use slotwise_search_query::query::{Clause, Node, Pattern, Proximity, Target};
use slotwise_search_query::schema::{FieldId, Kind, Language, Schema};

use super::{Expansion, PlanError, PlanOptions, Rated, Scope, Step, Test};
use crate::SharedVocabulary;
use crate::analysis::{self, FIRST_WORD};
use crate::fields::{TextFields, key_range};
use crate::geo::Shape;
use crate::meter::Meter;
use crate::pattern::MAX_PATTERN_LEN;
use crate::scorer::Formula;
use crate::vocabulary::Source;

/// The most terms of a query, with its stems and its patterns' expansions. Tags that it names do not count.
pub(super) const MAX_TERMS: usize = 1 << 18;

/// The most circles, shapes and vector ranges of a query. Each holds all of its matches in memory.
const MAX_REGIONS: usize = 512;

pub(super) struct Planner<'a> {
    schema: &'a Schema,
    options: &'a PlanOptions,
    language: Language,
    formula: Option<Formula>,
    vocabularies: &'a [SharedVocabulary],
    meter: Meter<'a>,
    clause_count: usize,
    term_count: usize,
    region_count: usize,
    pub(super) distance_names: Vec<Vec<u8>>,
    pub(super) is_cut_short: bool,
}

impl From<Test> for Step {
    fn from(test: Test) -> Self {
        Self { test, weight: 1.0 }
    }
}

fn any(mut steps: Vec<Step>) -> Test {
    if steps.len() == 1 { steps.remove(0).test } else { Test::Any(steps) }
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        schema: &'a Schema,
        options: &'a PlanOptions,
        formula: Option<Formula>,
        vocabularies: &'a [SharedVocabulary],
        meter: Meter<'a>,
    ) -> Self {
        Self {
            schema,
            options,
            language: options.language.unwrap_or(schema.language),
            formula,
            vocabularies,
            meter,
            clause_count: 0,
            term_count: 0,
            region_count: 0,
            distance_names: Vec::new(),
            is_cut_short: false,
        }
    }

    pub(super) fn step(&mut self, node: &Node) -> Result<Step, PlanError> {
        let test = match &node.clause {
            Clause::All { children, proximity } => {
                Test::All(self.steps(children)?, proximity.filter(|it| self.constrains(*it)))
            }
            Clause::Any(children) => Test::Any(self.steps(children)?),
            Clause::Not(child) => Test::Not(Box::new(self.step(child)?)),
            Clause::Optional(child) => Test::Optional(Box::new(self.step(child)?)),
            leaf => self.leaf(leaf)?,
        };
        Ok(Step { test, weight: node.weight })
    }

    fn steps(&mut self, nodes: &[Node]) -> Result<Vec<Step>, PlanError> {
        let mut steps = Vec::with_capacity(nodes.len());
        for node in nodes {
            steps.push(self.step(node)?);
        }
        Ok(steps)
    }

    fn constrains(&self, proximity: Proximity) -> bool {
        self.schema.keeps_positions && (proximity.is_ordered || proximity.slop.is_some())
    }

    fn leaf(&mut self, clause: &Clause) -> Result<Test, PlanError> {
        if matches!(clause, Clause::Geo { .. } | Clause::Shape { .. } | Clause::VectorRange { .. })
        {
            self.region_count += 1;
            if self.region_count > MAX_REGIONS {
                let text = format!(
                    "SEARCH_LIMIT_OVER The query has more than {MAX_REGIONS} geo filters and vector ranges"
                );
                return Err(PlanError::Invalid(text));
            }
        }
        Ok(match *clause {
            Clause::Everything => Test::Everything,
            Clause::Text { ref fields, ref pattern, is_verbatim, is_phonetic } => {
                self.clause_count += 1;
                let fields = fields.as_deref();
                let scope = self.scope(Source::Text, fields);
                match pattern {
                    Pattern::Exact(word) => {
                        self.word(word, scope, fields, is_verbatim, is_phonetic)?
                    }
                    _ => self.expansion(scope, pattern)?,
                }
            }
            Clause::Tag { field, ref patterns } => {
                let scope = self.scope(Source::Tags(field), None);
                let steps = patterns.iter().map(|pattern| match pattern {
                    Pattern::Exact(tag) => self.term(&scope, tag.clone()),
                    _ => self.expansion(scope.clone(), pattern).map(Step::from),
                });
                any(steps.collect::<Result<_, _>>()?)
            }
            Clause::Numeric { field, min, max } => Test::Numeric(field, key_range(min, max)),
            Clause::Geo { field, longitude, latitude, meters } => {
                Test::Geo { field, longitude, latitude, meters }
            }
            Clause::Shape { field, relation, ref shape } => {
                // Checking one polygon may take long, so the deadline is looked at before each.
                self.meter.charge(1 << 20)?;
                let is_spherical = self.schema.fields[usize::from(field)].kind
                    == Kind::GeoShape { is_spherical: true };
                Test::Shape(
                    field,
                    relation,
                    Box::new(Shape::of_query(shape, is_spherical).map_err(PlanError::Invalid)?),
                )
            }
            Clause::VectorRange { ref target, radius, epsilon } => {
                let distance = self.name_distance(target);
                Test::VectorRange { target: Box::new(target.clone()), radius, epsilon, distance }
            }
            Clause::Missing(field) => Test::Missing(field),
            _ => Test::Nothing,
        })
    }

    fn scope(&self, source: Source, fields: Option<&[FieldId]>) -> Scope {
        Scope {
            source,
            fields: TextFields::new(self.schema, fields),
            clause: self.clause_count.saturating_sub(1),
        }
    }

    pub(super) fn name_distance(&mut self, target: &Target) -> Option<usize> {
        let name = target.distance_name.as_ref()?;
        self.distance_names.iter().position(|other| other == name).or_else(|| {
            self.distance_names.push(name.clone());
            Some(self.distance_names.len() - 1)
        })
    }

    fn word(
        &mut self,
        word: &[u8],
        scope: Scope,
        fields: Option<&[FieldId]>,
        is_verbatim: bool,
        is_phonetic: Option<bool>,
    ) -> Result<Test, PlanError> {
        if !word.is_empty() && word < FIRST_WORD {
            return Ok(Test::Nothing);
        }
        if analysis::is_chinese(self.language) && analysis::chinese_word_len(word) < word.len() {
            return self.chinese_phrase(word, &scope);
        }
        let mut steps = vec![self.term(&scope, word.to_vec())?];
        if is_verbatim {
            return Ok(any(steps));
        }
        let mut variants =
            analysis::variants(word, fields, is_phonetic, self.schema, self.language);
        variants.retain(|term| self.options.expander.admits(term));
        for term in variants {
            steps.push(match fields.filter(|_| *term >= *FIRST_WORD) {
                None => self.term(&scope, term)?,
                Some(fields) => {
                    let kind = |id: FieldId| &self.schema.fields[usize::from(id)].kind;
                    let is_stemmed =
                        |id: &FieldId| matches!(kind(*id), Kind::Text { is_stemmed: true, .. });
                    let stemmed = Vec::from_iter(fields.iter().copied().filter(is_stemmed));
                    self.term(&self.scope(Source::Text, Some(&stemmed)), term)?
                }
            });
        }
        Ok(any(steps))
    }

    fn chinese_phrase(&mut self, mut text: &[u8], scope: &Scope) -> Result<Test, PlanError> {
        let mut steps = Vec::new();
        while let Some(word) =
            text.split_off(..analysis::chinese_word_len(text)).filter(|word| !word.is_empty())
        {
            steps.push(self.term(scope, word.to_vec())?);
        }
        Ok(Test::All(
            steps,
            Some(Proximity { slop: Some(0), is_ordered: true }).filter(|it| self.constrains(*it)),
        ))
    }

    fn term(&mut self, scope: &Scope, term: Vec<u8>) -> Result<Step, PlanError> {
        self.count_terms(usize::from(scope.source == Source::Text))?;
        self.meter.charge(32 * self.vocabularies.len() + self.schema.fields.len())?;
        let count =
            || self.vocabularies.iter().map(|it| it.read().count(scope.source, &term)).sum();
        let idf = self.formula.map_or(0.0, |formula| formula.idf(count()));
        Ok(Test::Term(scope.clone(), Rated { term, idf }).into())
    }

    fn count_terms(&mut self, count: usize) -> Result<(), PlanError> {
        self.term_count += count;
        if self.term_count > MAX_TERMS {
            return Err(PlanError::Invalid(format!(
                "SEARCH_LIMIT_OVER The query expands to more than {MAX_TERMS} terms"
            )));
        }
        Ok(())
    }

    /// The first terms of the whole index are among the first of each partition, so each is asked for no more.
    fn expansion(&mut self, scope: Scope, pattern: &Pattern) -> Result<Test, PlanError> {
        if matches!(pattern, Pattern::Wildcard(text) | Pattern::Fuzzy(text, _) if text.len() > MAX_PATTERN_LEN)
        {
            return Err(PlanError::Invalid(format!(
                "SEARCH_LIMIT_OVER A pattern is longer than {MAX_PATTERN_LEN} bytes"
            )));
        }
        let limit = self.options.max_expansions.min(MAX_TERMS + 1);
        let (mut counts, mut stamps) = (BTreeMap::<Vec<u8>, usize>::new(), Vec::new());
        for vocabulary in self.vocabularies {
            let (vocabulary, mut seen) = (vocabulary.read(), 0);
            stamps.push(vocabulary.stamp(scope.source));
            vocabulary.expand(scope.source, pattern, &mut self.meter, |term, count| {
                match counts.get_mut(term) {
                    Some(sum) => *sum += count,
                    None => _ = counts.insert(term.to_vec(), count),
                }
                seen += 1;
                if seen > limit { Break(()) } else { Continue(()) }
            })?;
            self.meter.charge(32 * (seen + 1))?;
        }
        let is_cut_short = counts.len() > limit;
        self.is_cut_short |= is_cut_short;
        let rate = |(term, count)| Rated {
            term,
            idf: self.formula.map_or(0.0, |formula| formula.idf(count)),
        };
        let terms: Vec<_> = counts.into_iter().take(limit).map(rate).collect();
        self.count_terms(terms.len())?;
        Ok(Test::Expansion(
            scope,
            Box::new(Expansion { pattern: pattern.clone(), terms, is_cut_short, stamps }),
        ))
    }
}
