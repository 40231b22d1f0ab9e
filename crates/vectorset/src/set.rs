//! The value under a key.

use std::ops::{Bound, RangeBounds};
use std::sync::atomic::{AtomicU64, Ordering};

use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Output, Progress, Type, Value};
use slotwise_hnsw::{Id, Index, Metric};

use crate::codec::{Codec, Encoded};
use crate::names::{Names, Place};
use crate::projection::Projection;

pub(crate) const DEFAULT_M: usize = 16;
pub(crate) const MAX_M: usize = 4096;

#[derive(Clone)]
pub(crate) struct Element {
    pub(crate) name: Box<[u8]>,
    /// Meant to be a JSON object, but nothing checks that.
    pub(crate) attributes: Option<Box<[u8]>>,
}

#[derive(Clone)]
pub(crate) struct VectorSet {
    index: Index<Codec, Element>,
    names: Names,
    projection: Option<Projection>,
    with_attributes: usize,
    /// How many vectors have ever been added or updated. The count seeds each new node's level.
    insertions: u64,
    uid: Uid,
}

/// A number that no other set in this process has, not even a copy.
struct Uid(u64);

impl Uid {
    fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Clone for Uid {
    fn clone(&self) -> Self {
        Self::new()
    }
}

impl VectorSet {
    pub(crate) fn new(codec: Codec, m: usize, projection: Option<Projection>) -> Self {
        Self::around(Index::new(codec, m), projection, 0).expect("an empty index repeats no name")
    }

    /// `None` if two elements have the same name.
    pub(crate) fn around(
        index: Index<Codec, Element>,
        projection: Option<Projection>,
        insertions: u64,
    ) -> Option<Self> {
        let (names, uid) = (Names::default(), Uid::new());
        let mut set = Self { index, names, projection, with_attributes: 0, insertions, uid };
        for id in set.index.ids() {
            let element = set.index.item(id);
            let (place, None) = set.locate(&element.name) else { return None };
            set.with_attributes += usize::from(element.attributes.is_some());
            set.names.insert(place, id);
        }
        Some(set)
    }

    pub(crate) fn index(&self) -> &Index<Codec, Element> {
        &self.index
    }

    pub(crate) fn codec(&self) -> Codec {
        *self.index.metric()
    }

    pub(crate) fn projection(&self) -> Option<&Projection> {
        self.projection.as_ref()
    }

    pub(crate) fn len(&self) -> usize {
        self.index.len()
    }

    pub(crate) fn with_attributes(&self) -> usize {
        self.with_attributes
    }

    pub(crate) fn insertions(&self) -> u64 {
        self.insertions
    }

    pub(crate) fn uid(&self) -> u64 {
        self.uid.0
    }

    pub(crate) fn name(&self, id: Id) -> &[u8] {
        &self.index.item(id).name
    }

    pub(crate) fn attributes(&self, id: Id) -> Option<&[u8]> {
        self.index.item(id).attributes.as_deref()
    }

    pub(crate) fn find(&self, name: &[u8]) -> Option<Id> {
        self.locate(name).1
    }

    /// Where the name is or would be, and its element if it has one.
    fn locate(&self, name: &[u8]) -> (Place, Option<Id>) {
        let place = self.names.partition_point(|id| self.name(id) < name);
        (place, self.names.iter_from(place).next().filter(|&id| self.name(id) == name))
    }

    /// The names between two bounds, in byte order.
    pub(crate) fn range<'a>(
        &'a self,
        start: Bound<&'a [u8]>,
        end: Bound<&'a [u8]>,
    ) -> impl Iterator<Item = &'a [u8]> {
        let [from_start, to_end] = [(start, Bound::Unbounded), (Bound::Unbounded, end)];
        let place = self
            .names
            .partition_point(|id| !RangeBounds::<[u8]>::contains(&from_start, self.name(id)));
        let names = self.names.iter_from(place).map(|id| self.name(id));
        names.take_while(move |name| RangeBounds::<[u8]>::contains(&to_end, *name))
    }

    /// Adds an element, or gives it a new vector. Returns its ID, and whether the element is new.
    pub(crate) fn insert(&mut self, name: &[u8], values: Vec<f32>, ef: usize) -> (Id, bool) {
        let vector = self.codec().encode(values);
        self.insertions = self.insertions.saturating_add(1);
        let old = match self.find(name) {
            Some(id) if self.index.vector(id) == vector => return (id, false),
            Some(id) => Some(self.take(id)),
            None => None,
        };
        let is_new = old.is_none();
        let element = old.unwrap_or_else(|| Element { name: name.into(), attributes: None });
        let (place, _) = self.locate(name);
        let id = self.index.insert(&vector, element, ef, self.insertions);
        self.names.insert(place, id);
        (id, is_new)
    }

    pub(crate) fn remove(&mut self, id: Id) {
        self.with_attributes -= usize::from(self.take(id).attributes.is_some());
    }

    /// The last element gets the ID of the one that is taken.
    fn take(&mut self, id: Id) -> Element {
        let [place, place_of_last] =
            [id, self.len() as Id - 1].map(|id| self.locate(self.name(id)).0);
        self.names.replace(place_of_last, id);
        self.names.remove(place);
        self.index.swap_remove(id)
    }

    pub(crate) fn set_attributes(&mut self, id: Id, attributes: Option<&[u8]>) {
        let slot = &mut self.index.item_mut(id).attributes;
        self.with_attributes -= usize::from(slot.is_some());
        self.with_attributes += usize::from(attributes.is_some());
        *slot = attributes.map(Box::from);
    }
}

impl Value for VectorSet {
    fn value_type(&self) -> &'static Type {
        &crate::TYPE
    }

    fn save(&self, out: &mut Output) {
        crate::stored::save(self, out);
    }

    fn memory_usage(&self) -> usize {
        let of_element = |Element { name, attributes }: &Element| {
            block_size(name.len()) + attributes.as_ref().map_or(0, |text| block_size(text.len()))
        };
        let matrix = self.projection().map_or(0, |it| block_size(size_of_val(&*it.matrix)));
        self.index.heap_size(of_element) + self.names.heap_size() + matrix
    }

    fn free_effort(&self) -> usize {
        let matrix = self.projection().map_or(0, |it| size_of_val(&*it.matrix));
        let bytes = matrix + self.len() * self.codec().vector_size();
        2 * self.len() + self.with_attributes + bytes / (64 * 1024)
    }

    fn digest(&self, sequence: &mut dyn FnMut(&[&[u8]])) {
        let [len, dimension] = [self.len(), self.codec().dimension].map(|it| it.to_string());
        sequence(&[len.as_bytes(), dimension.as_bytes()]);
        for id in self.index.ids() {
            let parts = [Encoded::split(self.index.vector(id)).components, self.name(id)];
            sequence(&Vec::from_iter(parts.into_iter().chain(self.attributes(id))));
        }
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        if let Some(projection) = &mut self.projection {
            defrag.slice(&mut projection.matrix);
        }
        let defrag_element = |defrag: &mut Defrag, Element { name, attributes }: &mut Element| {
            [name].into_iter().chain(attributes).for_each(|text| defrag.slice(text));
        };
        defrag.in_turn(&mut [
            &mut |defrag| self.index.defrag(defrag, defrag_element),
            &mut |defrag| self.names.defrag(defrag),
        ])
    }
}
