//! Work on many fields at once, and ahead of time.

use std::ops::Deref;

use ahash::AHashSet;
use either::Either;

use super::packed::{Packed, write_head};
use super::{Field, Hashed, Layout, MAX_PACKED_BYTES, Map, MapLimits};
use crate::batch::is_worth_hashing;
use crate::{Probe, Table};

impl Map {
    /// A map with empty values, of names that all differ.
    pub(crate) fn of_names(names: &[impl Deref<Target = [u8]>], limits: MapLimits) -> Self {
        let fields = names.iter().map(|name| Field::new(name, b""));
        let bytes = || names.iter().map(|name| name.len()).sum::<usize>();
        let fits = names.len() <= limits.fields
            && names.iter().all(|name| name.len() <= limits.bytes)
            && bytes() <= MAX_PACKED_BYTES;
        Self(if fits {
            let mut strings = Vec::with_capacity(bytes());
            let mut heads = Vec::with_capacity(2 * names.len());
            for field in fields {
                strings.extend_from_slice(field.name);
                write_head(&mut heads, field);
            }
            Layout::Packed(Packed::from_parts(&strings, &heads, names.len()))
        } else {
            let table = Table::from_distinct(fields.map(Field::to_record));
            Layout::Table(Box::new(Hashed::from(table)))
        })
    }

    /// The names, in the order of [`iter`](Self::iter). A loop can tell the two forms apart beforehand.
    pub(crate) fn names(&self) -> Either<impl Iterator<Item = &[u8]>, impl Iterator<Item = &[u8]>> {
        match &self.0 {
            Layout::Packed(packed) => Either::Left(packed.rows().map(|(_, field)| field.name)),
            Layout::Table(table) => Either::Right(table.iter_prefetching().map(|it| it.key())),
        }
    }

    /// Sets each of `found` to whether the name in the same place is in the map.
    pub(crate) fn contains_each(&self, names: &[impl Deref<Target = [u8]>], found: &mut [bool]) {
        match &self.0 {
            Layout::Table(table) => table.contains_each(names, found),
            Layout::Packed(packed) if is_worth_hashing(packed.len(), names.len()) => {
                let mut present = AHashSet::with_capacity(packed.len());
                present.extend(packed.rows().map(|(_, field)| field.name));
                names.iter().zip(found).for_each(|(name, it)| *it = present.contains(&**name));
            }
            Layout::Packed(packed) => {
                names.iter().zip(found).for_each(|(name, it)| *it = packed.search(name).is_ok());
            }
        }
    }

    /// Takes the probe's stage of looking `names` up, and says whether another stage is needed.
    #[inline]
    pub fn prefetch_fields<'n>(
        &self,
        names: impl Iterator<Item = &'n [u8]>,
        probe: &mut Probe,
    ) -> bool {
        match &self.0 {
            Layout::Table(table) => table.prefetch_keys(names, probe),
            Layout::Packed(packed) => packed.prefetch(),
        }
        matches!(self.0, Layout::Table(_))
    }
}
