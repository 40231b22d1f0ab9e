//! Building a map from all its fields, as loading does.
//!
//! Each insertion into a packed map searches it and reallocates it. A builder gathers the fields
//! instead, for as long as they would be appended, and packs them once.

use super::packed::{self, Packed};
use super::{Field, Layout, MAX_PACKED_BYTES, Map, MapLimits};
use crate::batch::Seen;
use crate::{Table, short};

/// The most fields that room is reserved for, on the word of a claimed count.
const MAX_EXPECTED: usize = 512;
const MAX_EXPECTED_IN_TABLE: usize = 1 << 16;
const USUAL_FIELD_SIZE: usize = 32;

pub struct MapBuilder {
    limits: MapLimits,
    /// Empty while fields are being gathered.
    map: Map,
    gathered: Option<Gathered>,
}

struct Gathered {
    strings: Vec<u8>,
    heads: Vec<u8>,
    len: usize,
    /// Where the names begin and end in `strings`. It is never more than half full.
    names: Seen<[u32; 2]>,
}

impl MapBuilder {
    /// The number of `fields` may be wrong, but the map is a table if it is over the limit.
    pub fn new(fields: usize, limits: MapLimits) -> Self {
        let map = match fields > limits.fields {
            true => Map(Layout::Table(Box::new(
                Table::with_capacity(fields.min(MAX_EXPECTED_IN_TABLE)).into(),
            ))),
            false => Map::default(),
        };
        let gathered = (fields <= limits.fields.min(MAX_EXPECTED)).then(|| Gathered {
            strings: Vec::with_capacity((fields + 1) * USUAL_FIELD_SIZE),
            heads: Vec::with_capacity(2 * fields),
            len: 0,
            names: Seen::new(2 * fields),
        });
        Self { limits, map, gathered }
    }

    /// Adds a field, and says whether its name is new.
    #[inline]
    pub fn add(&mut self, field: Field) -> bool {
        match &mut self.gathered {
            Some(gathered) if gathered.takes(field, self.limits) => gathered.add(field),
            _ => {
                self.pack();
                self.map.insert(field, self.limits)
            }
        }
    }

    pub fn finish(mut self) -> Map {
        self.pack();
        self.map
    }

    fn pack(&mut self) {
        if let Some(Gathered { strings, heads, len, .. }) = self.gathered.take() {
            self.map = Map(Layout::Packed(Packed::from_parts(&strings, &heads, len)));
        }
    }
}

impl Gathered {
    #[inline]
    fn takes(&self, field: Field, limits: MapLimits) -> bool {
        field.expiry.is_none()
            && self.len < limits.fields.min(self.names.slots() / 2)
            && field.name.len().max(field.value.len()) <= limits.bytes
            && self.strings.len() + field.name.len() + field.value.len() <= MAX_PACKED_BYTES
    }

    #[inline]
    fn add(&mut self, field: Field) -> bool {
        let place = [0, field.name.len()].map(|offset| (self.strings.len() + offset) as u32);
        let name_at = |[start, end]: [u32; 2]| &self.strings[start as usize..end as usize];
        if self.names.add(field.name, place, name_at).is_err() {
            return false;
        }
        short::append(&mut self.strings, [], field.name, []);
        short::append(&mut self.strings, [], field.value, []);
        packed::write_head(&mut self.heads, field);
        self.len += 1;
        true
    }
}
