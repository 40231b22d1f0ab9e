//! Reading documents from another module, as search does.

use std::borrow::Cow;

use slotwise_engine::keyspace::Item;
use smallvec::SmallVec;

use crate::Origin;
use crate::number::as_float;
use crate::path::Path;
use crate::print::compact;
use crate::value::Json;

/// A value in a document.
#[derive(Debug, Clone)]
pub struct Node<'j>(Cow<'j, Json>);

pub type Nodes<'j> = SmallVec<[Node<'j>; 2]>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum View<'j> {
    Null,
    Bool(bool),
    Integer(i64),
    /// Also an integer that is too large for the above.
    Float(f64),
    String(&'j str),
    /// See [`Node::elements`].
    Array,
    /// See [`Node::members`].
    Object,
}

impl<'j> Node<'j> {
    /// The document that an item holds, if it holds one.
    pub fn root_of(item: &'j Item) -> Option<Self> {
        item.module_value::<Json>().map(|root| Self(Cow::Borrowed(root)))
    }

    pub fn view(&self) -> View<'j> {
        match (&*self.0, self.in_place()) {
            (Json::Bool(value), _) => View::Bool(*value),
            (Json::Number(number), _) => {
                number.as_i64().map_or_else(|| View::Float(as_float(number)), View::Integer)
            }
            (_, Some(Json::String(text))) => View::String(text),
            (_, Some(Json::Array(_))) => View::Array,
            (_, Some(Json::Object(_))) => View::Object,
            _ => View::Null,
        }
    }

    pub fn as_number(&self) -> Option<f64> {
        self.0.as_number().map(as_float)
    }

    /// There are none unless the value is an array.
    pub fn elements(&self) -> impl Iterator<Item = Self> + use<'j> {
        let array = self.in_place().and_then(Json::as_array);
        array.into_iter().flat_map(|array| array.iter().map(Self))
    }

    /// There are none unless the value is an object.
    pub fn members(&self) -> impl Iterator<Item = (&'j str, Self)> + use<'j> {
        let members =
            self.in_place().and_then(Json::as_object).into_iter().flat_map(|it| it.iter());
        members.map(|(name, value)| (name, Self(Cow::Borrowed(value))))
    }

    pub fn to_json(&self) -> Vec<u8> {
        compact(&self.0)
    }

    /// The text of an array of these values.
    pub fn list_to_json(nodes: &[Self]) -> Vec<u8> {
        let texts: Vec<_> = nodes.iter().map(Self::to_json).collect();
        [b"[", &texts.join(&b',')[..], b"]"].concat()
    }

    /// Only the numbers of a packed array are copies.
    fn in_place(&self) -> Option<&'j Json> {
        if let Cow::Borrowed(value) = self.0 { Some(value) } else { None }
    }
}

self_cell::self_cell! {
    struct OwnedPath {
        owner: String,
        #[covariant]
        dependent: Path,
    }
}

/// A path that is read once, and followed in many documents.
pub struct Selection(OwnedPath);

impl Selection {
    /// `None` unless the text is a path, in either syntax.
    pub fn new(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        let path = OwnedPath::new(text.into(), |text| Path::new(text, Origin::Client));
        path.borrow_dependent().is_valid().then_some(Self(path))
    }

    /// Whether the path has one match at most.
    pub fn is_single(&self) -> bool {
        self.0.borrow_dependent().is_single()
    }

    /// The matches, or `None` if the path is too costly for this document.
    pub fn select<'j>(&'j self, root: &'j Node) -> Option<Nodes<'j>> {
        let matches = self.0.borrow_dependent().select(&root.0).ok()?;
        Some(matches.into_iter().map(Node).collect())
    }
}
