//! Makes a [`Query`] of a syntax tree: hands fields and the command's options down to the words, and
//! checks what depends on a field's own options.

use std::ops::Bound;

use crate::error::{Result, error, shown};
use crate::parser::too_deep;
use crate::query::{Clause, Node, Pattern, Proximity, Query};
use crate::schema::{Field, FieldId, Kind, Schema};
use crate::syntax::{Attributes, Expr, Form, Tree};
use crate::{MAX_DEPTH, ParseOptions, vector};

/// A longer fuzzy word matches nothing, as in Redis.
const MAX_FUZZY_LENGTH: usize = 100;

pub(crate) fn resolve(tree: &Tree, schema: &Schema, options: &ParseOptions) -> Result<Query> {
    let mut fields = options.fields.map(<[FieldId]>::to_vec);
    if let Some(fields) = &mut fields {
        fields.sort_unstable();
        fields.dedup();
    }
    let root = match (&tree.root, &tree.nearest) {
        (Some(root), _) => Resolver { schema, options }.node(root, fields.as_deref(), 1)?,
        (None, Some(_)) => unweighted(Clause::Everything),
        (None, None) => unweighted(Clause::Nothing),
    };
    let is_filtered = root.clause != Clause::Everything;
    let nearest =
        tree.nearest.as_ref().map(|(count, it)| vector::nearest(*count, it, is_filtered, schema));
    Ok(Query { root, nearest: nearest.transpose()? })
}

struct Resolver<'a> {
    schema: &'a Schema,
    options: &'a ParseOptions<'a>,
}

impl Resolver<'_> {
    fn node(&self, expr: &Expr, outer: Option<&[FieldId]>, depth: usize) -> Result<Node> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let fields = expr.scope(outer);
        let node = |child| self.node(child, fields.as_deref(), depth + 1);
        let nodes = |children| {
            // A loop, as an unoptimised `collect` would put a dozen frames on the stack for each level.
            let mut nodes = Vec::new();
            for child in children {
                nodes.push(node(child)?);
            }
            Ok(nodes)
        };
        let clause = match &expr.form {
            Form::All(children) => Clause::All {
                children: nodes(children)?,
                proximity: self.proximity(&expr.attributes),
            },
            Form::Any(children) => Clause::Any(nodes(children)?),
            Form::Not(child) => Clause::Not(Box::new(node(child)?)),
            Form::Optional(child) => Clause::Optional(Box::new(node(child)?)),
            _ => self.leaf(expr, fields.as_deref())?,
        };
        Ok(Node { clause, weight: expr.attributes.weight.unwrap_or(1.0) })
    }

    fn proximity(&self, attributes: &Attributes) -> Option<Proximity> {
        let slop = attributes.slop.or(self.options.slop);
        let is_ordered = attributes.is_ordered || self.options.is_ordered;
        (slop.is_some() || is_ordered).then_some(Proximity { slop, is_ordered })
    }

    fn leaf(&self, expr: &Expr, fields: Option<&[FieldId]>) -> Result<Clause> {
        Ok(match expr.form {
            Form::Everything => Clause::Everything,
            Form::Nothing => Clause::Nothing,
            Form::Text { ref pattern, is_verbatim } => {
                self.text(pattern, fields, is_verbatim, expr.attributes.is_phonetic)?
            }
            Form::Phrase(ref terms) => phrase(terms, fields),
            Form::Tag { field, ref patterns } => self.tags(field, patterns)?,
            Form::Numeric { field, min, max } => self.interval(field, min, max)?,
            Form::Geo { field, ref circle } => Clause::Geo {
                field,
                longitude: circle.longitude,
                latitude: circle.latitude,
                meters: circle.radius * circle.meters_in_unit,
            },
            Form::Shape { field, relation, shape } => Clause::Shape {
                field,
                relation,
                shape: String::from_utf8_lossy(shape).into_owned(),
            },
            Form::VectorRange { radius, ref vector } => vector::range(radius, vector, self.schema)?,
            Form::Missing(field) => Clause::Missing(field),
            Form::All(_) | Form::Any(_) | Form::Not(_) | Form::Optional(_) => {
                unreachable!("not a leaf")
            }
        })
    }

    fn text(
        &self,
        pattern: &Pattern,
        fields: Option<&[FieldId]>,
        is_verbatim: bool,
        is_phonetic: Option<bool>,
    ) -> Result<Clause> {
        let is_verbatim = is_verbatim || self.options.is_verbatim;
        let any_field = |has: fn(&Field) -> bool| match fields {
            Some(fields) => fields.iter().any(|&id| has(self.field(id))),
            None => self.schema.fields.iter().any(has),
        };
        if let Pattern::Exact(term) = pattern {
            let has_fields = fields.is_some_and(|fields| !fields.is_empty());
            if term.is_empty() && has_fields && !any_field(|field| field.indexes_empty) {
                return Err(empty_is_not_indexed());
            }
            let has_sounds =
                |field: &Field| matches!(field.kind, Kind::Text { is_phonetic: true, .. });
            if is_phonetic.is_some() && !is_verbatim && !any_field(has_sounds) {
                return Err(error!(QUERY_BAD, "field does not support phonetics"));
            }
        }
        if !self.can_match(pattern) || fields.is_some_and(<[FieldId]>::is_empty) {
            return Ok(Clause::Nothing);
        }
        let fields = fields.map(<[FieldId]>::to_vec);
        Ok(Clause::Text { fields, pattern: pattern.clone(), is_verbatim, is_phonetic })
    }

    fn tags(&self, field: FieldId, patterns: &[Pattern]) -> Result<Clause> {
        if !self.field(field).indexes_empty && patterns.contains(&Pattern::Exact(Vec::new())) {
            return Err(empty_is_not_indexed());
        }
        let patterns: Vec<_> = patterns.iter().filter(|it| self.can_match(it)).cloned().collect();
        Ok(if patterns.is_empty() { Clause::Nothing } else { Clause::Tag { field, patterns } })
    }

    fn can_match(&self, pattern: &Pattern) -> bool {
        match pattern {
            Pattern::Exact(_) | Pattern::Wildcard(_) => true,
            Pattern::Prefix(text) | Pattern::Suffix(text) | Pattern::Infix(text) => {
                text.len() >= self.options.min_prefix
            }
            Pattern::Fuzzy(word, _) => {
                String::from_utf8_lossy(word).chars().count() <= MAX_FUZZY_LENGTH
            }
        }
    }

    fn interval(&self, field: FieldId, min: Bound<f64>, max: Bound<f64>) -> Result<Clause> {
        let (
            Bound::Included(low) | Bound::Excluded(low),
            Bound::Included(high) | Bound::Excluded(high),
        ) = (min, max)
        else {
            return Ok(Clause::Numeric { field, min, max });
        };
        if low < high
            || (low == high && (min, max) == (Bound::Included(low), Bound::Included(high)))
        {
            return Ok(Clause::Numeric { field, min, max });
        }
        // Redis checks a query at all only if some field of words leaves out empty values.
        let is_checked = |it: &Field| {
            matches!(it.kind, Kind::Text { .. } | Kind::Tag { .. }) && !it.indexes_empty
        };
        if low > high && self.schema.fields.iter().any(is_checked) {
            let name = shown(&self.field(field).name);
            return Err(error!(
                SYNTAX,
                "Invalid numeric range (min > max): @{name}:[{low:.6} {high:.6}]"
            ));
        }
        Ok(Clause::Nothing)
    }

    fn field(&self, id: FieldId) -> &Field {
        &self.schema.fields[usize::from(id)]
    }
}

fn phrase(terms: &[Vec<u8>], fields: Option<&[FieldId]>) -> Clause {
    let word = |term: &Vec<u8>| Clause::Text {
        fields: fields.map(<[FieldId]>::to_vec),
        pattern: Pattern::Exact(term.clone()),
        is_verbatim: true,
        is_phonetic: None,
    };
    match terms {
        _ if terms.is_empty() || fields.is_some_and(<[FieldId]>::is_empty) => Clause::Nothing,
        [term] => word(term),
        _ => Clause::All {
            children: terms.iter().map(word).map(unweighted).collect(),
            proximity: Some(Proximity { slop: Some(0), is_ordered: true }),
        },
    }
}

fn unweighted(clause: Clause) -> Node {
    Node { clause, weight: 1.0 }
}

fn empty_is_not_indexed() -> crate::SyntaxError {
    error!(
        SYNTAX,
        "Use `INDEXEMPTY` in field creation in order to index and query for empty strings"
    )
}
