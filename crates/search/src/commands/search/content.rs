//! What a result shows of its document: the payload, the sort key and the fields.

use std::collections::BTreeSet;

use slotwise_engine::{Args, Outcome};
use slotwise_resp::Reply;
use slotwise_search_aggregate::number;
use slotwise_search_index::{Plan, Stopped};
use slotwise_search_query::schema::{FieldId, Kind, Language};

use super::excerpts::{Excerpts, Style};
use super::label;
use super::rows::{Row, SortKey, Sorting};
use crate::arguments::{Arguments, invalid};
use crate::catalog::Part;
use crate::definition::Definition;
use crate::fields::{Content, Node, Selector, Stored, View};
use crate::request::{Options, expand_number};

const MAX_RETURNED_FIELDS: usize = 4096;

/// Is told how many bytes were read and written for each field, and may stop the work.
type Charge<'a> = &'a mut dyn FnMut(usize, usize) -> Result<(), Stopped>;

/// What the options ask for.
#[derive(Default)]
pub(super) struct Shown<'a> {
    pub(super) hides_content: bool,
    pub(super) has_payloads: bool,
    pub(super) has_sort_keys: bool,
    pub(super) returned: Option<Args<'a>>,
    pub(super) excerpts: Excerpts<'a>,
}

pub(super) struct Layout {
    has_payloads: bool,
    has_sort_keys: bool,
    has_content: bool,
    /// The fields that come first. As in Redis, distances lead, and then the field that is sorted by.
    columns: Vec<Column>,
    /// Unless RETURN is given, the key's other fields follow, but for those named here.
    left_out: Option<Vec<Vec<u8>>>,
    /// The text fields that are highlighted or summarized, by their names in a hash.
    styles: Vec<(Vec<u8>, FieldId, Style)>,
    language: Selector,
    has_all_matches: bool,
    pub(super) expands: bool,
}

struct Column {
    name: Vec<u8>,
    source: Source,
}

enum Source {
    Distance(usize),
    Stored(Selector),
}

/// Reads `path [AS name] ...` into paths and names. The first use of a name counts.
fn returned_fields(list: Args<'_>) -> Outcome<Vec<(&[u8], &[u8])>> {
    let (mut arguments, mut fields, mut names) =
        (Arguments::new(list), Vec::new(), BTreeSet::new());
    while let Some(path) = arguments.next() {
        let name = match arguments.accept("AS").then(|| arguments.next()) {
            None => path,
            Some(None) => {
                return Err(invalid("RETURN path AS name - must be accompanied with NAME"));
            }
            Some(Some(name)) if name.eq_ignore_ascii_case(b"AS") => {
                return Err(invalid("Alias for RETURN cannot be `AS`"));
            }
            Some(Some(name)) => name,
        };
        fields.extend(names.insert(name).then_some((path, name)));
        if fields.len() > MAX_RETURNED_FIELDS {
            return Err(format!(
                "SEARCH_LIMIT_OVER RETURN takes {MAX_RETURNED_FIELDS} fields at most"
            )
            .into());
        }
    }
    Ok(fields)
}

impl Layout {
    pub(super) fn new(
        definition: &Definition,
        plan: &Plan,
        sorting: &Sorting,
        options: &Options,
        shown: Shown,
    ) -> Outcome<Self> {
        let (distances, schema) = (plan.distance_names(), &definition.schema);
        let sorted_by = match *sorting {
            Sorting::Field { field, .. } => Some(&schema.fields[usize::from(field)].name[..]),
            _ => None,
        };
        let mut fields = match shown.returned {
            Some(list) => returned_fields(list)?,
            None => distances
                .iter()
                .map(Vec::as_slice)
                .chain(sorted_by)
                .map(|name| (name, name))
                .collect(),
        };
        let distance = |name: &[u8]| distances.iter().position(|it| it == name);
        fields.sort_by_cached_key(|&(_, name)| {
            (distance(name).unwrap_or(usize::MAX), Some(name) != sorted_by)
        });
        let column = |&(path, name): &(&[u8], &[u8])| {
            let stored = || Source::Stored(Selector::named(definition, path));
            let source = distance(name).or(distance(path)).map_or_else(stored, Source::Distance);
            Column { name: name.into(), source }
        };
        let left_out = shown.returned.is_none().then(|| {
            let shown = fields.iter().map(|&(_, name)| name);
            shown.chain(definition.special_fields()).map(Vec::from).collect()
        });
        let mut styles = Vec::new();
        for (id, style) in shown.excerpts.styles(definition)? {
            let field = &schema.fields[usize::from(id)];
            if matches!(field.kind, Kind::Text { .. }) {
                styles.push((field.path.clone(), id, style));
            }
        }
        let language = definition.language_field.as_ref().filter(|_| !styles.is_empty());
        Ok(Self {
            has_payloads: shown.has_payloads,
            has_sort_keys: shown.has_sort_keys,
            has_content: !shown.hides_content && shown.returned.is_none_or(|list| !list.is_empty()),
            columns: fields.iter().map(column).collect(),
            left_out,
            styles,
            language: language
                .map_or(Selector::Nothing, |path| Selector::at(definition.key_type, path)),
            has_all_matches: options.has_all_matches(),
            expands: options.expands,
        })
    }

    /// How many things [`write`](Self::write) gives.
    pub(super) fn width(&self) -> usize {
        [self.has_payloads, self.has_sort_keys, self.has_content].map(usize::from).iter().sum()
    }

    pub(super) fn write(
        &self,
        plan: &Plan,
        part: &Part,
        row: &Row,
        now: u64,
        charge: Charge,
        reply: &mut Reply,
    ) -> Result<(), Stopped> {
        if self.has_payloads {
            label(reply, "payload");
            reply.bulk_or_null(part.partition.payload(row.hit.doc));
        }
        if self.has_sort_keys {
            label(reply, "sortkey");
            reply.bulk_or_null(row.sort_key.as_ref().map(|key| match key {
                SortKey::Number(value) => {
                    format!("#{}", number::with_digits(*value, 17)).into_bytes()
                }
                SortKey::Text(text) => [b"$", &text[..]].concat(),
            }));
        }
        if self.has_content {
            label(reply, "extra_attributes");
            match part.stored(row.hit.doc, now) {
                Some(stored) => self.write_fields(plan, &stored, row, charge, reply)?,
                None => reply.null(),
            }
        }
        Ok(())
    }

    fn write_fields(
        &self,
        plan: &Plan,
        stored: &Stored,
        row: &Row,
        charge: Charge,
        reply: &mut Reply,
    ) -> Result<(), Stopped> {
        let (start, mut count) = (reply.mark(), 0);
        let language = stored.get(&self.language).and_then(|it| Language::named(&it.text(false)?));
        let mut write = |name: &[u8], path: &[u8], content: Content, reply: &mut Reply| {
            let (len, mut read) = (reply.as_bytes().len(), 0);
            reply.bulk(name);
            match (content, self.styles.iter().find(|(styled, ..)| styled == path)) {
                (Content::Text(text), Some((_, field, style))) => {
                    read = text.len();
                    reply.bulk(style.apply(text, &plan.words(*field, text, language)));
                }
                (Content::Json(nodes), _) if self.expands => {
                    reply.array(nodes.len());
                    nodes.iter().for_each(|node| expand(node, reply));
                }
                (content, _) => reply.bulk_or_null(content.text(self.has_all_matches)),
            }
            charge(read, reply.as_bytes().len() - len)
        };
        for Column { name, source } in &self.columns {
            match source {
                Source::Distance(index) => {
                    let Some(distance) = row.hit.distances[*index] else { continue };
                    reply.bulk(name);
                    if self.expands {
                        expand_number(distance, reply)
                    } else {
                        reply.bulk(number::text(distance))
                    }
                }
                Source::Stored(selector) => {
                    let Some(content) = stored.get(selector) else { continue };
                    let path = if let Selector::HashField(path) = selector { path } else { name };
                    write(name, path, content, reply)?;
                }
            }
            count += 1;
        }
        let mut outcome = Ok(());
        if let Some(left_out) = &self.left_out {
            stored.for_each(|name, content| {
                if outcome.is_ok() && !left_out.iter().any(|it| it == name) {
                    outcome = write(name, name, content, reply);
                    count += 1;
                }
            });
        }
        reply.insert(start, |reply| reply.map(count));
        outcome
    }
}

/// Writes JSON in RESP3's own types. No document nests deeply enough to endanger the stack.
fn expand(node: &Node, reply: &mut Reply) {
    match node.view() {
        View::Null => reply.null(),
        View::Bool(is_true) => reply.flag(is_true),
        View::Integer(value) => reply.integer(value),
        View::Float(value) => expand_number(value, reply),
        View::String(text) => reply.bulk(text),
        View::Array => {
            reply.array(node.elements().count());
            node.elements().for_each(|element| expand(&element, reply));
        }
        View::Object => {
            reply.map(node.members().count());
            for (name, member) in node.members() {
                reply.bulk(name);
                expand(&member, reply);
            }
        }
    }
}
