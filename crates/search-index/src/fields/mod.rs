//! The index of each kind of field.

mod numbers;
mod sortable;
mod tags;
mod text;

use std::borrow::Cow;

use roaring::RoaringBitmap;
use slotwise_search_query::schema::{Field, Kind};
use slotwise_search_query::words;

pub(crate) use numbers::{Key, NumberIndex, key_of, key_range};
use sortable::SortableTexts;
use tags::TagIndex;
pub(crate) use text::{Term, TextFields, TextIndex, frequency, text_fields};

use crate::geo::{GeoIndex, Points, Shape, ShapeIndex};
use crate::vector::{VectorIndex, Vectors};
use crate::{DocId, Raw, Rejection, SortValue, Statistics, Vocabulary};

pub(crate) struct FieldIndex {
    pub(crate) values: Values,
    sortable: Option<SortableTexts>,
    /// Under INDEXMISSING, the documents without the field.
    pub(crate) missing: Option<RoaringBitmap>,
}

pub(crate) enum Values {
    /// Is in the partition's one [`TextIndex`].
    Text,
    Tags(TagIndex),
    Numbers(NumberIndex),
    Points(GeoIndex),
    Shapes(ShapeIndex),
    Vectors(Box<VectorIndex>),
}

/// A field's values once they are known to be valid. All fields are parsed before any is indexed.
pub(crate) enum Parsed {
    Texts,
    Numbers(Vec<Key>),
    Points(Points),
    Shape(Option<Shape>),
    Vectors(Vectors),
}

impl FieldIndex {
    pub(crate) fn new(field: &Field) -> Self {
        let values = match &field.kind {
            Kind::Text { .. } => Values::Text,
            Kind::Tag { .. } => Values::Tags(TagIndex::new()),
            Kind::Numeric => Values::Numbers(NumberIndex::new(field.is_indexed)),
            Kind::Geo => Values::Points(GeoIndex::new()),
            Kind::GeoShape { is_spherical } => Values::Shapes(ShapeIndex::new(*is_spherical)),
            Kind::Vector(options) => Values::Vectors(Box::new(VectorIndex::new(options))),
        };
        let sorts_by_text =
            field.is_sortable && !matches!(field.kind, Kind::Numeric | Kind::Vector(_));
        let missing = field.indexes_missing.then(RoaringBitmap::new);
        Self { values, sortable: sorts_by_text.then(SortableTexts::new), missing }
    }

    pub(crate) fn parse(&self, values: &[Raw]) -> Result<Parsed, Rejection> {
        Ok(match &self.values {
            Values::Text | Values::Tags(_) if values.iter().all(|value| value.text().is_some()) => {
                Parsed::Texts
            }
            Values::Text | Values::Tags(_) => {
                return Err(Rejection::new(
                    "Invalid JSON type: Numeric type can represent only NUMERIC field",
                ));
            }
            Values::Numbers(_) => Parsed::Numbers(NumberIndex::parse(values)?),
            Values::Points(index) => Parsed::Points(index.parse(values)?),
            Values::Shapes(index) => Parsed::Shape(index.parse(values)?),
            Values::Vectors(index) => Parsed::Vectors(index.parse(values)?),
        })
    }

    /// Puts the field's tags, which is the part that needs the vocabulary.
    pub(crate) fn put_tags(
        &mut self,
        doc: DocId,
        id: usize,
        field: &Field,
        values: &[Raw],
        into: &mut Vocabulary,
    ) {
        if let Values::Tags(index) = &mut self.values
            && field.is_indexed
        {
            index.put(doc, field, values, into.tag_dictionary_mut(id));
        }
    }

    /// Puts all but words and tags.
    pub(crate) fn put(&mut self, doc: DocId, field: &Field, values: &[Raw], parsed: Parsed) {
        match (&mut self.values, parsed) {
            (Values::Numbers(index), Parsed::Numbers(keys)) => index.put(doc, &keys),
            (Values::Points(index), Parsed::Points(points)) if field.is_indexed => {
                index.put(doc, points)
            }
            (Values::Shapes(index), Parsed::Shape(shape)) if field.is_indexed => {
                index.put(doc, shape)
            }
            (Values::Vectors(index), Parsed::Vectors(vectors)) => index.put(doc, vectors),
            _ => {}
        }
        if let Some(sortable) = &mut self.sortable {
            let normalize =
                |text| if field.is_unnormalized { Cow::Borrowed(text) } else { words::lower(text) };
            sortable.put(doc, values.first().and_then(Raw::text).map(normalize).as_deref());
        }
        match &mut self.missing {
            Some(missing) if values.is_empty() => _ = missing.insert(doc),
            Some(missing) => _ = missing.remove(doc),
            None => {}
        }
    }

    /// Removes all but words and tags.
    pub(crate) fn remove(&mut self, doc: DocId) {
        match &mut self.values {
            Values::Text | Values::Tags(_) => {}
            Values::Numbers(index) => index.put(doc, &[]),
            Values::Points(index) => index.remove(doc),
            Values::Shapes(index) => index.remove(doc),
            Values::Vectors(index) => index.remove(doc),
        }
        if let Some(sortable) = &mut self.sortable {
            sortable.put(doc, None);
        }
        if let Some(missing) = &mut self.missing {
            missing.remove(doc);
        }
    }

    pub(crate) fn has_column(&self) -> bool {
        self.sortable.is_some() || matches!(self.values, Values::Numbers(_))
    }

    #[inline]
    pub(crate) fn sort_value(&self, doc: DocId) -> Option<SortValue<'_>> {
        match &self.values {
            Values::Numbers(index) => {
                index.keys.first(doc).map(|key| SortValue::Number(numbers::number_of(key)))
            }
            _ => self.sortable.as_ref()?.get(doc).map(SortValue::Text),
        }
    }

    pub(crate) fn count_into(&self, statistics: &mut Statistics, id: u16, vocabulary: &Vocabulary) {
        match &self.values {
            Values::Text => {}
            Values::Tags(index) => {
                vocabulary
                    .tag_dictionary(id)
                    .into_iter()
                    .for_each(|tags| index.count_into(statistics, tags));
            }
            Values::Numbers(index) => index.count_into(statistics),
            Values::Points(index) => {
                statistics.records += index.len();
                statistics.inverted_size += index.heap_size();
            }
            Values::Shapes(index) => statistics.shape_size += index.heap_size(),
            Values::Vectors(index) => statistics.vector_size += index.heap_size(),
        }
        statistics.sortable_size += self.sortable.as_ref().map_or(0, SortableTexts::heap_size);
        statistics.inverted_size += self.missing.as_ref().map_or(0, RoaringBitmap::serialized_size);
    }
}
