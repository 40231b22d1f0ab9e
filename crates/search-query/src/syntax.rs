//! A query as it was written, with its parameters filled in. FT.EXPLAIN shows this tree, and a
//! [`Query`](crate::query::Query) is made of it.

use std::ops::Bound;

use crate::query::{Pattern, Relation};
use crate::schema::FieldId;

pub(crate) struct Tree<'a> {
    /// `None` if nothing but stop words was written.
    pub(crate) root: Option<Box<Expr<'a>>>,
    pub(crate) nearest: Option<(usize, VectorClause<'a>)>,
}

pub(crate) struct Expr<'a> {
    pub(crate) form: Form<'a>,
    /// From `@field:`, in order. They also hold for the expressions within this one.
    pub(crate) fields: Option<Vec<FieldId>>,
    pub(crate) attributes: Attributes,
}

pub(crate) enum Form<'a> {
    Everything,
    Nothing,
    Text { pattern: Pattern, is_verbatim: bool },
    Phrase(Vec<Vec<u8>>),
    All(Vec<Expr<'a>>),
    Any(Vec<Expr<'a>>),
    Not(Box<Expr<'a>>),
    Optional(Box<Expr<'a>>),
    Tag { field: FieldId, patterns: Vec<Pattern> },
    Numeric { field: FieldId, min: Bound<f64>, max: Bound<f64> },
    Geo { field: FieldId, circle: Circle },
    Shape { field: FieldId, relation: Relation, shape: &'a [u8] },
    VectorRange { radius: f64, vector: Box<VectorClause<'a>> },
    Missing(FieldId),
}

/// What `=>{...}` says of any expression.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Attributes {
    pub(crate) weight: Option<f64>,
    pub(crate) slop: Option<u32>,
    pub(crate) is_ordered: bool,
    pub(crate) is_phonetic: Option<bool>,
}

pub(crate) struct Circle {
    pub(crate) longitude: f64,
    pub(crate) latitude: f64,
    pub(crate) radius: f64,
    pub(crate) unit: &'static str,
    pub(crate) meters_in_unit: f64,
}

pub(crate) struct VectorClause<'a> {
    pub(crate) field: FieldId,
    /// The name of the parameter that holds `vector`.
    pub(crate) parameter: &'a [u8],
    pub(crate) vector: &'a [u8],
    /// Such as EF_RUNTIME, by name.
    pub(crate) options: Vec<(&'a [u8], &'a [u8])>,
    pub(crate) distance_name: Option<&'a [u8]>,
}

impl<'a> Expr<'a> {
    pub(crate) fn new(form: Form<'a>) -> Box<Self> {
        Box::new(Self { form, fields: None, attributes: Attributes::default() })
    }

    /// Whether more children can join the expression, and mean what they would outside it.
    fn is_plain(&self) -> bool {
        self.fields.is_none() && self.attributes == Attributes::default()
    }

    pub(crate) fn and(self: Box<Self>, other: Box<Self>) -> Box<Self> {
        self.join(other, Form::All, |form| if let Form::All(all) = form { Some(all) } else { None })
    }

    pub(crate) fn or(self: Box<Self>, other: Box<Self>) -> Box<Self> {
        self.join(other, Form::Any, |form| if let Form::Any(any) = form { Some(any) } else { None })
    }

    fn join(
        mut self: Box<Self>,
        mut other: Box<Self>,
        group: fn(Vec<Self>) -> Form<'a>,
        members: for<'f> fn(&'f mut Form<'a>) -> Option<&'f mut Vec<Self>>,
    ) -> Box<Self> {
        if self.is_plain()
            && let Some(children) = members(&mut self.form)
        {
            children.push(*other);
            self
        } else if other.is_plain()
            && let Some(children) = members(&mut other.form)
        {
            children.insert(0, *self);
            other
        } else {
            Self::new(group(vec![*self, *other]))
        }
    }

    pub(crate) fn negated(self: Box<Self>) -> Box<Self> {
        match *self {
            Self { form: Form::Not(child), fields: Some(fields), .. } => child.within(&fields),
            Self { form: Form::Not(child), .. } => child,
            _ => Self::new(Form::Not(self)),
        }
    }

    pub(crate) fn within(mut self: Box<Self>, fields: &[FieldId]) -> Box<Self> {
        self.fields = self.scope(Some(fields));
        self
    }

    /// The text fields that count here, given those that count around the expression.
    pub(crate) fn scope(&self, outer: Option<&[FieldId]>) -> Option<Vec<FieldId>> {
        match (self.fields.as_deref(), outer) {
            (Some(own), Some(outer)) => {
                Some(own.iter().copied().filter(|id| outer.binary_search(id).is_ok()).collect())
            }
            (own, outer) => own.or(outer).map(<[FieldId]>::to_vec),
        }
    }
}
