//! From a key to the document that an index takes.

use std::borrow::Cow;
use std::sync::Arc;

use slotwise_collections::Map;
use slotwise_engine::Outcome;
use slotwise_engine::args::float;
use slotwise_engine::keyspace::Item;
use slotwise_search_index::{Document, Raw, Rejection};
use slotwise_search_query::schema::{Kind, Language, Schema, VectorOptions};

use crate::definition::{Definition, KeyType};
use crate::fields::{Content, Node, Selector, Stored, View};
use crate::filter::Filter;

/// A definition, made ready for reading keys. All shards share one.
pub(crate) struct Reader {
    pub(crate) schema: Arc<Schema>,
    key_type: KeyType,
    /// In order, and none starts with another. So only the last one up to a key can be its prefix.
    prefixes: Vec<Vec<u8>>,
    filter: Option<Filter>,
    fields: Vec<Selector>,
    language: Selector,
    score: Selector,
    payload: Selector,
    default_score: f64,
}

impl Reader {
    /// Fails if the filter is no expression.
    pub(crate) fn new(definition: &Definition) -> Outcome<Self> {
        let Definition { key_type, schema, .. } = definition;
        let selector = |path: Option<&Vec<u8>>| {
            path.map_or(Selector::Nothing, |it| Selector::at(*key_type, it))
        };
        let mut prefixes = definition.prefixes.clone();
        prefixes.sort_unstable();
        prefixes.dedup_by(|later, earlier| later.starts_with(earlier));
        Ok(Self {
            schema: Arc::clone(schema),
            key_type: *key_type,
            prefixes,
            filter: definition
                .filter
                .as_ref()
                .map(|text| Filter::new(text, definition))
                .transpose()?,
            fields: schema.fields.iter().map(|field| selector(Some(&field.path))).collect(),
            language: selector(definition.language_field.as_ref()),
            score: selector(definition.score_field.as_ref()),
            // As in Redis, JSON documents have no payloads.
            payload: selector(
                definition.payload_field.as_ref().filter(|_| *key_type == KeyType::Hash),
            ),
            default_score: definition.score,
        })
    }

    pub(crate) fn covers(&self, item: &Item) -> bool {
        let has_type = match self.key_type {
            KeyType::Hash => item.get::<Map>().is_ok(),
            KeyType::Json => Node::root_of(item).is_some(),
        };
        has_type && {
            let key = item.key();
            let up_to_key =
                &self.prefixes[..self.prefixes.partition_point(|prefix| **prefix <= *key)];
            up_to_key.last().is_some_and(|prefix| key.starts_with(prefix))
        }
    }

    /// When the document may next change or go, because a hash's field expires.
    pub(crate) fn next_deadline(&self, stored: &Stored) -> Option<u64> {
        if !stored.has_deadlines() {
            return None;
        }
        let filtered = self.filter.iter().flat_map(Filter::selectors);
        let all =
            self.fields.iter().chain([&self.language, &self.score, &self.payload]).chain(filtered);
        all.filter_map(|selector| stored.deadline(selector)).min().or_else(|| stored.any_deadline())
    }

    /// `None` if the index is not to have the key.
    pub(crate) fn document<'a>(
        &'a self,
        stored: &'a Stored,
        expiry: Option<u64>,
    ) -> Result<Option<Document<'a>>, Rejection> {
        if stored.is_gone() || self.filter.as_ref().is_some_and(|filter| !filter.admits(stored)) {
            return Ok(None);
        }
        let mut fields = Vec::with_capacity(self.fields.len());
        for ((id, field), selector) in (0..).zip(&self.schema.fields).zip(&self.fields) {
            fields.push(match stored.get(selector) {
                None => Vec::new(),
                Some(Content::Text(text)) => vec![Raw::Text(text.into())],
                Some(Content::Json(nodes)) => json_values(&field.kind, &nodes)
                    .map_err(|reason| Rejection { field: Some(id), reason: reason.into() })?,
            });
        }
        let text = |selector| stored.get(selector).and_then(|content| content.text(false));
        let score = match stored.get(&self.score) {
            Some(Content::Text(text)) => float(text).ok(),
            content => content.and_then(|content| content.first_node(false)?.as_number()),
        };
        Ok(Some(Document {
            score: score.unwrap_or(self.default_score) as f32,
            language: text(&self.language).and_then(|name| Language::named(&name)),
            expiry,
            payload: text(&self.payload),
            fields,
        }))
    }
}

type Values<'a> = Result<Vec<Raw<'a>>, &'static str>;

/// What a field takes from its path's matches, or why it cannot. Nulls count for nothing.
fn json_values<'a>(kind: &Kind, nodes: &[Node<'a>]) -> Values<'a> {
    let [node] = nodes else { return several_values(kind, nodes.iter().cloned()) };
    let text = |text: &'a str| Ok(vec![Raw::Text(Cow::Borrowed(text.as_bytes()))]);
    match (node.view(), kind) {
        (View::Null, _) => Ok(Vec::new()),
        (View::String(_), Kind::Numeric | Kind::Vector(_)) => Err(
            "SEARCH_JSON_TYPE_INVALID Invalid JSON type: String type can represent only TEXT, TAG, GEO or GEOMETRY field",
        ),
        (View::String(string), _) => text(string),
        (View::Integer(number), Kind::Numeric) => Ok(vec![Raw::Number(number as f64)]),
        (View::Float(number), Kind::Numeric) => Ok(vec![Raw::Number(number)]),
        (View::Integer(_) | View::Float(_), _) => Err(
            "SEARCH_JSON_TYPE_INVALID Invalid JSON type: Numeric type can represent only NUMERIC field",
        ),
        (View::Bool(is_true), Kind::Tag { .. }) => text(if is_true { "true" } else { "false" }),
        (View::Bool(_), _) => Err(
            "SEARCH_JSON_TYPE_INVALID Invalid JSON type: Boolean type can represent only TAG field",
        ),
        (View::Array, Kind::Vector(_)) => match node.elements().next().map(|first| first.view()) {
            None => Err("SEARCH_VALUE_BAD Empty array for vector field on JSON document"),
            Some(View::Array) => several_values(kind, node.elements()),
            Some(_) => Ok(vec![vector(node)?]),
        },
        (View::Array, _) => several_values(kind, node.elements()),
        (View::Object, _) => {
            Err("SEARCH_JSON_TYPE_INVALID Invalid JSON type: Object type is not supported")
        }
    }
}

fn several_values<'a>(kind: &Kind, nodes: impl Iterator<Item = Node<'a>>) -> Values<'a> {
    let value = |node: Node<'a>| match (kind, node.view()) {
        (Kind::Numeric, _) => (node.as_number().map(Raw::Number))
            .ok_or("SEARCH_VALUE_BAD NUMERIC fields can only contain numeric or nulls"),
        (Kind::Vector(VectorOptions { is_multi_valued: true, .. }), View::Array) => vector(&node),
        (Kind::Vector(_), _) => {
            Err("SEARCH_VALUE_BAD Several vectors need a path with several matches, each an array")
        }
        (Kind::GeoShape { .. }, _) => {
            Err("SEARCH_JSON_TYPE_INVALID A GEOSHAPE field takes one string")
        }
        (_, View::String(text)) => Ok(Raw::Text(text.as_bytes().into())),
        _ => Err("SEARCH_VALUE_BAD TEXT/TAG fields can only contain strings or nulls"),
    };
    nodes.filter(|node| node.view() != View::Null).map(value).collect()
}

fn vector(array: &Node) -> Result<Raw<'static>, &'static str> {
    let numbers: Option<_> = array.elements().map(|element| element.as_number()).collect();
    numbers.map(Raw::Floats).ok_or("SEARCH_VALUE_BAD Invalid vector element")
}
