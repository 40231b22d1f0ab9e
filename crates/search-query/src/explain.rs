//! The text of FT.EXPLAIN, laid out as Redis does it.

use std::io::Write;
use std::ops::Bound;

use crate::query::{Pattern, Relation};
use crate::schema::{FieldId, Schema};
use crate::syntax::{Attributes, Expr, Form, Tree, VectorClause};
use crate::vector::default_distance_name;

/// Gives the other terms that a word stands for, given its fields and its `$phonetic`.
pub type Expand<'a> = &'a dyn Fn(&[u8], Option<&[FieldId]>, Option<bool>) -> Vec<Vec<u8>>;

/// Each line repeats its fields, so the text can be far longer than the query.
const MAX_LENGTH: usize = 64 << 20;

/// `None` if the text would be too long.
pub(crate) fn explain(tree: &Tree, schema: &Schema, expand: Expand) -> Option<Vec<u8>> {
    let mut page = Page { text: Vec::new(), schema, expand };
    match (tree.root.as_deref(), &tree.nearest) {
        (Some(root), None) => page.expr(root, None, 0),
        (None, None) => page.put(&[b"<empty>\n"]),
        (filter, Some((count, vector))) => {
            page.put(&[b"VECTOR {"]);
            if let Some(filter) = filter.filter(|it| !matches!(it.form, Form::Everything)) {
                page.put(&[b"\n"]);
                page.expr(filter, None, 1);
                page.put(&[b"} => {"]);
            }
            page.print(format_args!("K={count} nearest vectors to "));
            let name = default_distance_name(vector, schema);
            page.vector(vector, vector.distance_name.or(Some(&name)));
            page.put(&[b"\n"]);
        }
    }
    (page.text.len() <= MAX_LENGTH).then_some(page.text)
}

struct Page<'a> {
    text: Vec<u8>,
    schema: &'a Schema,
    expand: Expand<'a>,
}

impl<'a> Page<'a> {
    fn expr(&mut self, expr: &Expr, outer: Option<&[FieldId]>, depth: usize) {
        let fields = expr.scope(outer);
        let fields = fields.as_deref();
        let (title, children): (&[u8], _) = match &expr.form {
            Form::All(children) => (b"INTERSECT {\n", &children[..]),
            Form::Any(children) => (b"UNION {\n", &children[..]),
            Form::Not(child) => (b"NOT{\n", std::slice::from_ref(&**child)),
            Form::Optional(child) => (b"OPTIONAL{\n", std::slice::from_ref(&**child)),
            _ => return self.leaf(expr, fields, depth),
        };
        self.start_line(fields, depth);
        self.put(&[title]);
        for child in children {
            self.expr(child, fields, depth + 1);
        }
        self.close(depth);
        self.end_line(&expr.attributes);
    }

    fn leaf(&mut self, expr: &Expr, fields: Option<&[FieldId]>, depth: usize) {
        let shows_fields = !matches!(expr.form, Form::Numeric { .. } | Form::Geo { .. });
        self.start_line(fields.filter(|it| shows_fields || it.is_empty()), depth);
        match expr.form {
            Form::Text { pattern: Pattern::Exact(ref term), is_verbatim } => {
                return self.word(term, is_verbatim, &expr.attributes, fields, depth);
            }
            Form::Text { ref pattern, .. } => self.pattern(pattern),
            Form::Everything => self.put(&[b"<WILDCARD>"]),
            Form::Nothing => self.put(&[b"<empty>"]),
            Form::Phrase(ref terms) => {
                self.put(&[b"EXACT {\n"]);
                for term in terms {
                    self.start_line(fields, depth + 1);
                    self.put(&[term, b"\n"]);
                }
                self.close(depth);
            }
            Form::Tag { field, ref patterns } => {
                self.put(&[b"TAG:@", self.name(field), b" {\n"]);
                for pattern in patterns {
                    self.start_line(fields, depth + 1);
                    self.pattern(pattern);
                    self.put(&[b"\n"]);
                }
                self.close(depth);
            }
            Form::Numeric { field, min, max } => {
                let ((min, above), (max, below)) =
                    (bound(min, f64::NEG_INFINITY), bound(max, f64::INFINITY));
                self.print(format_args!("NUMERIC {{{min:.6} {above} @"));
                self.put(&[self.name(field)]);
                self.print(format_args!(" {below} {max:.6}}}"));
            }
            Form::Geo { field, ref circle } => {
                self.put(&[b"GEO ", self.name(field)]);
                self.print(format_args!(
                    ":{{{:.6},{:.6} --> {:.6} {}}}",
                    circle.longitude, circle.latitude, circle.radius, circle.unit
                ));
            }
            Form::Shape { relation, shape, .. } => {
                let number = match relation {
                    Relation::Contains => b"1",
                    Relation::Within => b"2",
                    Relation::Disjoint => b"3",
                    Relation::Intersects => b"4",
                };
                self.put(&[b"GEOSHAPE{", number, b" ", shape, b"}"]);
            }
            Form::VectorRange { radius, ref vector } => {
                self.print(format_args!(
                    "VECTOR {{Vectors that are within {radius} distance radius from "
                ));
                self.vector(vector, vector.distance_name);
            }
            Form::Missing(field) => self.put(&[b"ISMISSING{", self.name(field), b"}"]),
            Form::All(_) | Form::Any(_) | Form::Not(_) | Form::Optional(_) => {
                unreachable!("not a leaf")
            }
        }
        self.end_line(&expr.attributes);
    }

    fn word(
        &mut self,
        term: &[u8],
        is_verbatim: bool,
        attributes: &Attributes,
        fields: Option<&[FieldId]>,
        depth: usize,
    ) {
        let others = match is_verbatim || term.is_empty() {
            true => Vec::new(),
            false => (self.expand)(term, fields, attributes.is_phonetic),
        };
        if !others.is_empty() {
            self.put(&[b"UNION {\n"]);
            self.start_line(fields, depth + 1);
        }
        self.term(term);
        if let Some(weight) = attributes.weight.filter(|&weight| weight != 1.0) {
            self.print(format_args!(" => {{$weight: {weight};}}"));
        }
        self.put(&[b"\n"]);
        for other in &others {
            self.start_line(fields, depth + 1);
            self.put(&[other, b"(expanded)\n"]);
        }
        if !others.is_empty() {
            self.close(depth);
            self.put(&[b"\n"]);
        }
    }

    fn term(&mut self, term: &[u8]) {
        self.put(&[if term.is_empty() { b"\"\"" } else { term }]);
    }

    fn pattern(&mut self, pattern: &Pattern) {
        match pattern {
            Pattern::Exact(term) => self.term(term),
            Pattern::Prefix(text) => self.put(&[b"PREFIX{", text, b"*}"]),
            Pattern::Suffix(text) => self.put(&[b"SUFFIX{*", text, b"}"]),
            Pattern::Infix(text) => self.put(&[b"INFIX{*", text, b"*}"]),
            Pattern::Wildcard(text) => self.put(&[b"WILDCARD{", text, b"}"]),
            Pattern::Fuzzy(text, _) => self.put(&[b"FUZZY{", text, b"}"]),
        }
    }

    fn vector(&mut self, vector: &VectorClause, distance_name: Option<&[u8]>) {
        self.put(&[
            b"`$",
            vector.parameter,
            b"` in vector index associated with field @",
            self.name(vector.field),
        ]);
        for (name, value) in &vector.options {
            self.put(&[b", ", name, b" = ", value]);
        }
        if let Some(name) = distance_name {
            self.put(&[b", yields distance as `", name, b"`"]);
        }
        self.put(&[b"}"]);
    }

    fn start_line(&mut self, fields: Option<&[FieldId]>, depth: usize) {
        if self.text.len() > MAX_LENGTH {
            return;
        }
        self.text.resize(self.text.len() + 2 * depth, b' ');
        match fields {
            None => {}
            Some([]) => self.put(&[b"@NULL:"]),
            Some(fields) => {
                let names: Vec<_> = fields.iter().map(|&field| self.name(field)).collect();
                self.put(&[b"@", &names.join(&b'|'), b":"]);
            }
        }
    }

    fn close(&mut self, depth: usize) {
        self.start_line(None, depth);
        self.put(&[b"}"]);
    }

    fn end_line(&mut self, attributes: &Attributes) {
        let weight = attributes.weight.filter(|&weight| weight != 1.0);
        let has_proximity = attributes.slop.is_some() || attributes.is_ordered;
        if weight.is_some() || has_proximity {
            self.put(&[b" => {"]);
            if let Some(weight) = weight {
                self.print(format_args!(" $weight: {weight};"));
            }
            if let Some(slop) = attributes.slop {
                self.print(format_args!(" $slop: {slop};"));
            }
            if has_proximity {
                self.print(format_args!(" $inorder: {};", attributes.is_ordered));
            }
            self.put(&[b" }"]);
        }
        self.put(&[b"\n"]);
    }

    fn name(&self, field: FieldId) -> &'a [u8] {
        &self.schema.fields[usize::from(field)].name
    }

    fn put(&mut self, parts: &[&[u8]]) {
        if self.text.len() <= MAX_LENGTH {
            parts.iter().for_each(|part| self.text.extend_from_slice(part));
        }
    }

    fn print(&mut self, text: std::fmt::Arguments) {
        self.text.write_fmt(text).expect("a vector takes all that is written");
    }
}

fn bound(bound: Bound<f64>, open_end: f64) -> (f64, &'static str) {
    match bound {
        Bound::Included(number) => (number, "<="),
        Bound::Excluded(number) => (number, "<"),
        Bound::Unbounded => (open_end, "<="),
    }
}
