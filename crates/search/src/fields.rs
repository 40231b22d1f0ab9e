//! Reading a key's fields, for an index or for a reply.

use std::borrow::Cow;

use slotwise_collections::Map;
use slotwise_engine::keyspace::Item;
use slotwise_engine::types::hash::access::is_expired;
pub(crate) use slotwise_json::read::{Node, View};
use slotwise_json::read::{Nodes, Selection};

use crate::definition::{Definition, KeyType};

/// What stands for the key's name among its fields.
pub(crate) const KEY: &[u8] = b"__key";

/// Where in a key a field is. Make one for each query, and not for each document.
pub(crate) enum Selector {
    HashField(Vec<u8>),
    Path(Selection),
    Key,
    /// Finds nothing in any document.
    Nothing,
}

impl Selector {
    /// A hash's field, or a JSON path in either syntax.
    pub(crate) fn at(key_type: KeyType, path: &[u8]) -> Self {
        match key_type {
            _ if path == KEY => Self::Key,
            KeyType::Hash => Self::HashField(path.into()),
            KeyType::Json => Selection::new(path).map_or(Self::Nothing, Self::Path),
        }
    }

    /// What RETURN and LOAD mean by `name`: a field of the schema, or else a hash's field or a path
    /// that starts with `$`.
    pub(crate) fn named(definition: &Definition, name: &[u8]) -> Self {
        match definition.schema.field(name) {
            Some((_, field)) => Self::at(definition.key_type, &field.path),
            None if definition.key_type == KeyType::Json
                && name != KEY
                && !name.starts_with(b"$") =>
            {
                Self::Nothing
            }
            None => Self::at(definition.key_type, name),
        }
    }
}

/// A key that an index covers.
#[derive(Clone)]
pub(crate) struct Stored<'a> {
    pub(crate) key: &'a [u8],
    value: Value<'a>,
}

#[derive(Clone)]
enum Value<'a> {
    /// With the time by which its fields count as expired.
    Hash(&'a Map, u64),
    Json(Node<'a>),
}

/// What a selector finds.
pub(crate) enum Content<'a> {
    Text(&'a [u8]),
    /// A path's matches, of which there is at least one.
    Json(Nodes<'a>),
}

impl<'a> Stored<'a> {
    /// `None` unless the item is a hash or a JSON document.
    pub(crate) fn new(item: &'a Item, now: u64) -> Option<Self> {
        let value = match item.get::<Map>() {
            Ok(map) => Value::Hash(map, now),
            Err(_) => Value::Json(Node::root_of(item)?),
        };
        Some(Self { key: item.key(), value })
    }

    pub(crate) fn get<'s>(&'s self, selector: &'s Selector) -> Option<Content<'s>> {
        match (selector, &self.value) {
            (Selector::Key, _) => Some(Content::Text(self.key)),
            (Selector::HashField(name), &Value::Hash(map, now)) => {
                let field = map.get(name).filter(|&field| !is_expired(field, now))?;
                Some(Content::Text(field.value))
            }
            (Selector::Path(path), Value::Json(root)) => {
                path.select(root).filter(|nodes| !nodes.is_empty()).map(Content::Json)
            }
            _ => None,
        }
    }

    /// Whether this is a hash that has fields with an expiry.
    pub(crate) fn has_deadlines(&self) -> bool {
        matches!(self.value, Value::Hash(map, _) if map.earliest_expiry().is_some())
    }

    /// When a hash's field expires, unless it has expired already.
    pub(crate) fn deadline(&self, selector: &Selector) -> Option<u64> {
        let (Selector::HashField(name), &Value::Hash(map, now)) = (selector, &self.value) else {
            return None;
        };
        map.get(name).filter(|&field| !is_expired(field, now))?.expiry
    }

    /// When one of a hash's fields that are left expires. The hash is not gone before then.
    pub(crate) fn any_deadline(&self) -> Option<u64> {
        let Value::Hash(map, now) = self.value else { return None };
        map.iter().find(|&field| !is_expired(field, now))?.expiry
    }

    /// Whether this is a hash whose fields have all expired.
    pub(crate) fn is_gone(&self) -> bool {
        matches!(self.value, Value::Hash(map, now) if now > 0 && map.iter().all(|it| is_expired(it, now)))
    }

    /// Visits each field of a hash, or the whole of a JSON document under the name `$`.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&'a [u8], Content<'a>)) {
        match &self.value {
            &Value::Hash(map, now) => (map.iter().filter(|&field| !is_expired(field, now)))
                .for_each(|field| visit(field.name, Content::Text(field.value))),
            Value::Json(root) => visit(b"$", Content::Json([root.clone()].into_iter().collect())),
        }
    }
}

impl<'a> Content<'a> {
    /// The content as a reply shows it. With `has_all_matches`, as from dialect 3 on, a path gives
    /// the JSON array of its matches. Otherwise it gives the first: a string as it is, a boolean as
    /// 1 or 0, and null as `None`.
    pub(crate) fn text(&self, has_all_matches: bool) -> Option<Cow<'a, [u8]>> {
        let first = match self {
            Self::Text(text) => return Some(Cow::Borrowed(text)),
            Self::Json(nodes) if has_all_matches => return Some(Node::list_to_json(nodes).into()),
            Self::Json(nodes) => nodes.first()?,
        };
        match first.view() {
            View::Null => None,
            View::String(text) => Some(text.as_bytes().into()),
            View::Bool(is_true) => Some(Cow::Borrowed(if is_true { b"1" } else { b"0" })),
            View::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
                Some(number.to_string().into_bytes().into())
            }
            _ => Some(first.to_json().into()),
        }
    }

    /// What sorting and expressions see of a path's matches: the first. With `has_all_matches`, that
    /// of an array is its first element. `None` for a hash's field.
    pub(crate) fn first_node(&self, has_all_matches: bool) -> Option<Node<'a>> {
        let Self::Json(nodes) = self else { return None };
        let first = nodes.first()?;
        match first.view() {
            View::Array if has_all_matches => first.elements().next(),
            _ => Some(first.clone()),
        }
    }
}
