//! A set of byte strings.
//!
//! While all members spell integers the set is a sorted array of those integers. Otherwise, or past
//! the caller's [`SetLimits`], the set is a [`Map`] with empty values: packed in order of arrival,
//! then a table.

mod algebra;
mod builder;
mod integers;
#[cfg(test)]
mod tests;

use std::ops::Deref;

pub use algebra::Members;
pub use builder::SetBuilder;
use either::Either;
use fastrand::Rng;
use integers::Integers;

use crate::batch::keep_random;
use crate::defrag::{Defrag, Progress};
use crate::{Field, Gauge, Map, MapForm, MapLimits, Probe};

/// The length of `i64::MIN` in decimal.
const MAX_DIGITS: usize = 20;
/// Limits under which a map becomes a table at once.
const UNPACKED: MapLimits = MapLimits { fields: 0, bytes: 0 };

/// How far a [`Set`] keeps its two small forms.
#[derive(Debug, Clone, Copy)]
pub struct SetLimits {
    pub integers: usize,
    pub packed: MapLimits,
}

/// How a [`Set`] is laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SetForm {
    Integers,
    Packed,
    Table,
}

/// A member's bytes: borrowed from the set, or an integer spelled out in place.
#[derive(Clone, Copy)]
pub struct Member<'a>(Spelling<'a>);

#[derive(Clone, Copy)]
enum Spelling<'a> {
    Borrowed(&'a [u8]),
    Digits([u8; MAX_DIGITS], u8),
}

impl<'a> Member<'a> {
    /// The bytes, unless the member comes from a set of integers.
    #[inline]
    pub fn stored(self) -> Option<&'a [u8]> {
        match self.0 {
            Spelling::Borrowed(bytes) => Some(bytes),
            Spelling::Digits(..) => None,
        }
    }

    #[inline]
    fn of_field(field: Field<'a>) -> Self {
        Self(Spelling::Borrowed(field.name))
    }

    fn of_integer(value: i64) -> Self {
        let mut buffer = itoa::Buffer::new();
        let text = buffer.format(value).as_bytes();
        let mut digits = [0; MAX_DIGITS];
        digits[..text.len()].copy_from_slice(text);
        Self(Spelling::Digits(digits, text.len() as u8))
    }
}

impl PartialEq for Member<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Member<'_> {}

impl std::hash::Hash for Member<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl Deref for Member<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Spelling::Borrowed(bytes) => bytes,
            Spelling::Digits(digits, len) => &digits[..usize::from(*len)],
        }
    }
}

/// The integer that prints as exactly these bytes.
fn as_integer(member: &[u8]) -> Option<i64> {
    let digits = member.strip_prefix(b"-").unwrap_or(member);
    // Nineteen digits cannot overflow the magnitude.
    if !matches!(digits, [b'1'..=b'9', ..]) || digits.len() >= MAX_DIGITS {
        return (member == b"0").then_some(0);
    }
    let magnitude = digits.iter().try_fold(0, |sum: u64, digit| {
        digit.is_ascii_digit().then(|| sum * 10 + u64::from(digit - b'0'))
    })?;
    if member[0] == b'-' {
        0_i64.checked_sub_unsigned(magnitude)
    } else {
        magnitude.try_into().ok()
    }
}

#[derive(Clone)]
pub struct Set(Layout);

#[derive(Clone)]
enum Layout {
    Integers(Integers),
    Strings(Map),
}

impl Default for Set {
    fn default() -> Self {
        Self(Layout::Integers(Integers::default()))
    }
}

impl Set {
    pub fn len(&self) -> usize {
        match &self.0 {
            Layout::Integers(integers) => integers.len(),
            Layout::Strings(map) => map.len(),
        }
    }

    /// The bytes that the set points to, judged by `samples` of its members.
    pub fn heap_size(&self, samples: usize) -> usize {
        match &self.0 {
            Layout::Integers(integers) => integers.heap_size(),
            Layout::Strings(map) => map.heap_size(samples),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn form(&self) -> SetForm {
        match &self.0 {
            Layout::Integers(_) => SetForm::Integers,
            Layout::Strings(map) if map.form() == MapForm::Table => SetForm::Table,
            Layout::Strings(_) => SetForm::Packed,
        }
    }

    pub fn contains(&self, member: &[u8]) -> bool {
        match &self.0 {
            Layout::Integers(integers) => {
                as_integer(member).is_some_and(|value| integers.search(value).is_ok())
            }
            Layout::Strings(map) => map.get(member).is_some(),
        }
    }

    /// For each of the members, whether it is in the set.
    pub fn contains_each(&self, members: &[impl Deref<Target = [u8]>]) -> Vec<bool> {
        let Layout::Strings(map) = &self.0 else {
            return members.iter().map(|member| self.contains(member)).collect();
        };
        let mut found = vec![false; members.len()];
        map.contains_each(members, &mut found);
        found
    }

    /// The members in ascending order, if the set has the form of integers.
    pub fn integers(&self) -> Option<impl Iterator<Item = i64>> {
        match &self.0 {
            Layout::Integers(integers) => Some(integers.iter()),
            Layout::Strings(_) => None,
        }
    }

    /// Starts loading what any use of a small set reads.
    pub fn prefetch(&self) {
        match &self.0 {
            Layout::Integers(integers) => integers.prefetch(),
            Layout::Strings(map) => map.prefetch(),
        }
    }

    /// As [`Map::prefetch_fields`].
    #[inline]
    pub fn prefetch_members(&self, members: &[&[u8]], probe: &mut Probe) -> bool {
        match &self.0 {
            Layout::Integers(integers) => integers.prefetch(),
            Layout::Strings(map) => return map.prefetch_fields(members.iter().copied(), probe),
        }
        false
    }

    /// Adds a member, and says whether the member is new.
    pub fn insert(&mut self, member: &[u8], limits: SetLimits) -> bool {
        let mut packed = limits.packed;
        match &mut self.0 {
            Layout::Integers(integers) => {
                if let Some(value) = as_integer(member) {
                    let Err(index) = integers.search(value) else {
                        return false;
                    };
                    if integers.len() < limits.integers {
                        integers.insert(index, value);
                        return true;
                    }
                    packed = UNPACKED;
                }
            }
            // A member that is there changes nothing, even if the limits have been lowered.
            Layout::Strings(map)
                if map.form() != MapForm::Table
                    && (map.len() > packed.fields || member.len() > packed.bytes)
                    && map.get(member).is_some() =>
            {
                return false;
            }
            Layout::Strings(_) => {}
        }
        self.spell_out(packed).insert(Field::new(member, b""), packed)
    }

    /// Removes a member, and says whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match &mut self.0 {
            Layout::Integers(integers) => {
                let index = as_integer(member).and_then(|value| integers.search(value).ok());
                index.map(|index| integers.remove(index)).is_some()
            }
            Layout::Strings(map) => map.remove(member),
        }
    }

    /// Adds a batch, and counts the new members. A batch too long for the present form makes the
    /// set a table at once; an empty set chooses its form by the first member.
    pub fn insert_all(&mut self, members: &[&[u8]], limits: SetLimits) -> usize {
        let count = members.len();
        let takes_integers = self.form() == SetForm::Integers
            && (!self.is_empty() || members.first().is_none_or(|m| as_integer(m).is_some()));
        if !takes_integers || count > limits.integers {
            let packed = if takes_integers && !self.is_empty() { UNPACKED } else { limits.packed };
            self.spell_out(packed).expect(count, packed);
        }
        members.iter().filter(|member| self.insert(member, limits)).count()
    }

    /// Integers come in ascending order, and packed members in the order in which they arrived.
    pub fn iter(&self) -> impl Iterator<Item = Member<'_>> {
        match &self.0 {
            Layout::Integers(integers) => Either::Left(integers.iter().map(Member::of_integer)),
            Layout::Strings(map) => Either::Right(map.iter().map(Member::of_field)),
        }
    }

    /// One step of a scan, as [`Map::scan`].
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        wanted: usize,
        mut visit: impl FnMut(Member<'a>),
    ) -> u64 {
        match &self.0 {
            Layout::Integers(_) => {
                self.iter().for_each(visit);
                0
            }
            Layout::Strings(map) => {
                map.scan(cursor, wanted, |field| visit(Member::of_field(field)))
            }
        }
    }

    /// Picks a member, each with the same chance.
    pub fn random(&self, rng: &mut Rng) -> Option<Member<'_>> {
        match &self.0 {
            Layout::Integers(integers) => {
                let index = rng.choice(0..integers.len())?;
                Some(Member::of_integer(integers.get(index)))
            }
            Layout::Strings(map) => map.random(rng).map(Member::of_field),
        }
    }

    /// Picks members without end and with repeats, each in constant time.
    pub fn draws<'a>(&'a self, rng: &mut Rng) -> impl Iterator<Item = Member<'a>> {
        match &self.0 {
            Layout::Integers(_) => Either::Left(std::iter::from_fn(|| self.random(rng))),
            Layout::Strings(map) => Either::Right(map.draws(rng).map(Member::of_field)),
        }
    }

    /// Picks `count` different members. If there are no more than that, they all come, in order.
    pub fn sample(&self, count: usize, rng: &mut Rng) -> Vec<Member<'_>> {
        match &self.0 {
            Layout::Integers(integers) => {
                let mut all = Vec::new();
                integers.append_to(&mut all, 0..integers.len());
                keep_random(all, count, rng).into_iter().map(Member::of_integer).collect()
            }
            Layout::Strings(map) => {
                map.sample(count, rng).into_iter().map(Member::of_field).collect()
            }
        }
    }

    /// As [`Map::freeze`].
    pub fn freeze(&mut self, gauge: &Gauge) {
        self.spell_out(UNPACKED).freeze(gauge);
    }

    /// As [`Map::read_frozen`].
    pub fn read_frozen(&mut self, mut visit: impl FnMut(&[u8])) -> bool {
        self.spell_out(UNPACKED).read_frozen(|field| visit(field.name))
    }

    /// Leaves the integer form, for a map within `limits`.
    fn spell_out(&mut self, limits: MapLimits) -> &mut Map {
        if let Layout::Integers(_) = self.0 {
            let members: Vec<_> = self.iter().collect();
            self.0 = Layout::Strings(Map::of_names(&members, limits));
        }
        match &mut self.0 {
            Layout::Strings(map) => map,
            Layout::Integers(_) => unreachable!("the integers have just been spelled out"),
        }
    }

    pub fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        match &mut self.0 {
            Layout::Integers(integers) => integers.defrag(defrag),
            Layout::Strings(map) => map.defrag(defrag)?,
        }
        Ok(())
    }
}
