//! Giving a pipeline the values of a match, from the index's columns or from its key.

use std::cell::OnceCell;

use slotwise_engine::Outcome;
use slotwise_search_aggregate::{Document, Inputs, Pipeline, Source, Steps, Text, Value};
use slotwise_search_index::{Hit, Plan, SortValue};
use slotwise_search_query::schema::{FieldId, Kind, Language};
use slotwise_search_query::words::normalize;

use super::refusal;
use crate::catalog::Part;
use crate::definition::{Definition, KeyType};
use crate::fields::{Content, Node, Selector, Stored, View};
use crate::request::Options;
use crate::working::MAX_MEMORY;

/// As many as `matched_terms` gives.
const MAX_TERMS: usize = 100;

/// How to read each of a pipeline's sources.
pub(crate) struct Sources {
    readers: Vec<Reader>,
    has_all_matches: bool,
    expands: bool,
}

enum Reader {
    /// One of the hit's distances, or after those its score.
    Given(usize),
    Key,
    /// The index's column is read in the key's place, if it has the document's value.
    Field {
        column: Option<FieldId>,
        selector: Selector,
    },
    /// All fields, but for those of these names.
    Everything(Vec<Vec<u8>>),
    MatchedTerms {
        texts: Vec<(FieldId, Selector)>,
        language: Selector,
    },
}

impl Sources {
    /// Makes a pipeline for the documents of an index. `given` and `hidden` are those of [`Inputs`].
    pub(crate) fn pipeline(
        index: &Definition,
        options: &Options,
        steps: Steps,
        given: &[&[u8]],
        hidden: &[&[u8]],
    ) -> Outcome<(Pipeline, Self)> {
        let inputs = Inputs {
            given,
            hidden,
            is_sortable: &|name| index.schema.field(name).map(|(_, field)| field.is_sortable),
            is_json: index.key_type == KeyType::Json,
            max_memory: MAX_MEMORY,
        };
        let pipeline = Pipeline::new(steps, &inputs).map_err(refusal)?;
        let readers = pipeline.sources().iter().map(|source| Reader::new(index, source)).collect();
        let (has_all_matches, expands) = (options.has_all_matches(), options.expands);
        Ok((pipeline, Self { readers, has_all_matches, expands }))
    }

    pub(crate) fn document<'a>(
        &'a self,
        plan: &'a Plan,
        part: &'a Part<'a>,
        hit: &'a Hit,
        now: u64,
    ) -> Match<'a> {
        Match { sources: self, plan, part, hit, now, stored: OnceCell::new() }
    }

    fn value(&self, content: &Content) -> Option<Value> {
        let nodes = match content {
            Content::Text(text) => return Some(Value::text(text)),
            Content::Json(nodes) => nodes,
        };
        let first = scalar(&content.first_node(self.has_all_matches)?);
        Some(if self.expands {
            first.shown_as(Value::List(nodes.iter().map(expanded).collect()))
        } else if self.has_all_matches {
            first.shown_as(Value::text(Node::list_to_json(nodes)))
        } else {
            first
        })
    }
}

impl Reader {
    fn new(index: &Definition, source: &Source) -> Self {
        let is_hash = index.key_type == KeyType::Hash;
        match source {
            &Source::Given(position) => Self::Given(position),
            Source::Sortable(name) | Source::Stored(name) => {
                let is_sortable = matches!(source, Source::Sortable(_));
                let column = index.schema.field(name).filter(|(_, field)| match field.kind {
                    Kind::Numeric => is_sortable || is_hash,
                    Kind::Text { .. } | Kind::Tag { .. } => is_sortable,
                    _ => false,
                });
                match Selector::named(index, name) {
                    Selector::Key => Self::Key,
                    selector => Self::Field { column: column.map(|(id, _)| id), selector },
                }
            }
            Source::Everything => Self::Everything(index.special_fields().map(Vec::from).collect()),
            Source::MatchedTerms => {
                let at = |path: &[u8]| Selector::at(index.key_type, path);
                let texts = (0..).zip(&index.schema.fields).filter_map(|(id, field)| {
                    let is_searched = field.is_indexed && matches!(field.kind, Kind::Text { .. });
                    is_searched.then(|| (id, at(&field.path)))
                });
                let language = index.language_field.as_deref().map_or(Selector::Nothing, at);
                Self::MatchedTerms { texts: texts.collect(), language }
            }
        }
    }
}

pub(crate) struct Match<'a> {
    sources: &'a Sources,
    plan: &'a Plan,
    part: &'a Part<'a>,
    hit: &'a Hit,
    now: u64,
    /// The key is looked up only if a source needs it.
    stored: OnceCell<Option<Stored<'a>>>,
}

impl Document for Match<'_> {
    fn key(&self) -> &[u8] {
        self.part.partition.key(self.hit.doc)
    }

    /// The nearest come first, or else the best.
    fn rank(&self) -> f64 {
        self.hit.nearness.unwrap_or(-self.hit.score)
    }

    #[inline(always)]
    fn read(&mut self, source: usize) -> Option<Value> {
        let reader = &self.sources.readers[source];
        match reader {
            &Reader::Field { column: Some(field), .. } => self.column(field),
            _ => None,
        }
        .or_else(|| self.read_without_column(reader))
    }
}

impl<'a> Match<'a> {
    #[inline(never)]
    fn read_without_column(&self, reader: &Reader) -> Option<Value> {
        match reader {
            &Reader::Given(position) => {
                self.hit.distances.get(position).unwrap_or(&Some(self.hit.score)).map(Value::Number)
            }
            Reader::Key => Some(Value::text(self.key())),
            Reader::Field { column, selector } => self.field(*column, selector),
            Reader::Everything(left_out) => {
                let mut pairs = Vec::new();
                self.stored()?.for_each(|name, content| {
                    if !left_out.iter().any(|it| it == name) {
                        pairs.extend(self.sources.value(&content).map(|it| (Text::new(name), it)));
                    }
                });
                Some(Value::Map(pairs.into()))
            }
            Reader::MatchedTerms { texts, language } => self.matched_terms(texts, language),
        }
    }

    fn stored(&self) -> Option<&Stored<'a>> {
        self.stored.get_or_init(|| self.part.stored(self.hit.doc, self.now)).as_ref()
    }

    #[inline(always)]
    fn column(&self, field: FieldId) -> Option<Value> {
        let partition = Some(self.part.partition).filter(|it| it.has_column(field))?;
        Some(match partition.sort_value(field, self.hit.doc)? {
            SortValue::Number(number) => Value::Number(number),
            SortValue::Text(text) => Value::text(text),
        })
    }

    fn field(&self, column: Option<FieldId>, selector: &Selector) -> Option<Value> {
        let kind = |field| &self.part.partition.schema().fields[usize::from(field)].kind;
        match self.stored()?.get(selector)? {
            Content::Text(text) if column.map(kind) == Some(&Kind::Numeric) => {
                Some(Value::numeric(text))
            }
            content => self.sources.value(&content),
        }
    }

    fn matched_terms(&self, texts: &[(FieldId, Selector)], language: &Selector) -> Option<Value> {
        let stored = self.stored()?;
        let language = stored.get(language).and_then(|it| Language::named(&it.text(false)?));
        let mut terms = Vec::new();
        let mut search = |field, text: &[u8]| {
            for word in self.plan.words(field, text, language).iter().filter(|it| it.term.is_some())
            {
                let term = Value::text(normalize(&text[word.range.clone()]));
                if terms.len() < MAX_TERMS && !terms.contains(&term) {
                    terms.push(term);
                }
            }
        };
        for (field, selector) in texts {
            match stored.get(selector) {
                Some(Content::Text(text)) => search(*field, text),
                Some(Content::Json(nodes)) => {
                    for node in nodes.iter().flat_map(|node| node.elements().chain([node.clone()]))
                    {
                        if let View::String(text) = node.view() {
                            search(*field, text.as_bytes());
                        }
                    }
                }
                None => {}
            }
        }
        Some(Value::List(terms.into()))
    }
}

/// An array or an object gives its text.
fn scalar(node: &Node) -> Value {
    match node.view() {
        View::Null => Value::Null,
        View::Bool(is_true) => Value::Number(is_true.into()),
        View::Integer(number) => Value::Number(number as f64),
        View::Float(number) => Value::Number(number),
        View::String(text) => Value::text(text),
        View::Array | View::Object => Value::text(node.to_json()),
    }
}

/// No document nests deeply enough to endanger the stack.
fn expanded(node: &Node) -> Value {
    match node.view() {
        View::Array => Value::List(node.elements().map(|element| expanded(&element)).collect()),
        View::Object => Value::Map(
            node.members().map(|(name, it)| (Text::new(name.as_bytes()), expanded(&it))).collect(),
        ),
        _ => scalar(node),
    }
}
