//! Sorted sets: a count and each member with its score, or the same pairs in one packed string.

use slotwise_collections::Gauge;
use slotwise_collections::sorted_set::{BuildError, Direction, SortedSet, SortedSetBuilder};

use super::fault::{Decoded, Fault, ensure};
use super::input::Input;
use super::packed::{Element, Elements, Packing};
use super::reader::Reader;
use super::{Kind, Limits, Save, SaveInSteps, Writer};
use crate::keyspace::Steps;

impl Save for SortedSet {
    fn save(&self, out: &mut Writer) -> Kind {
        out.count(self.len());
        // Redis loads this order fastest: each member goes to the head of its skip list.
        for (member, score) in self.range(0..self.len(), Direction::Descending) {
            write(member, score, out);
        }
        Kind::SortedSet
    }

    fn can_freeze(&self) -> bool {
        !self.is_packed()
    }

    fn in_steps(&mut self) -> Option<&mut dyn SaveInSteps> {
        Some(self)
    }
}

impl SaveInSteps for SortedSet {
    fn begin_saving(&mut self, out: &mut Writer, gauge: &Gauge) -> (Kind, Steps) {
        out.count(self.len());
        self.freeze(gauge);
        let steps = out.steps(|set: &mut Self, out| {
            set.read_frozen(|member, score| write(member, score, out))
        });
        (Kind::SortedSet, steps)
    }
}

#[inline]
fn write(member: &[u8], score: f64, out: &mut Writer) {
    out.string(member);
    out.bytes(&score.to_le_bytes());
}

pub(super) fn skip(kind: Kind, input: &mut Reader) -> Decoded {
    input.counted(|input| input.skip_strings(1).and_then(|()| score(kind, input).map(drop)))
}

pub(super) fn load(
    limits: &Limits,
    kind: Kind,
    input: &mut impl Input,
) -> Decoded<Option<SortedSet>> {
    let count = input.count()?;
    let mut builder = SortedSetBuilder::new(count as usize, limits.sorted_set);
    for _ in 0..count {
        input.read(|input| add(&mut builder, &input.string()?, score(kind, input)?))?;
    }
    finish(builder)
}

pub(super) fn load_packed(
    limits: &Limits,
    packing: Packing,
    input: &mut impl Input,
) -> Decoded<Option<SortedSet>> {
    let bytes = input.text()?;
    let mut elements = Elements::new(packing, &bytes)?;
    let mut builder = SortedSetBuilder::new(elements.claimed().unwrap_or(0) / 2, limits.sorted_set);
    while let Some(member) = elements.next()? {
        let score = match elements.require()? {
            Element::Integer(score) => score as f64,
            Element::Bytes(text) => parse_score(text),
        };
        add(&mut builder, &member.text(), score)?;
    }
    finish(builder)
}

fn score(kind: Kind, input: &mut Reader) -> Decoded<f64> {
    if kind == Kind::SortedSet {
        return input.array().map(f64::from_le_bytes);
    }
    Ok(match input.byte()? {
        253 => f64::NAN,
        254 => f64::INFINITY,
        255 => f64::NEG_INFINITY,
        len => parse_score(input.bytes(len.into())?),
    })
}

fn parse_score(text: &[u8]) -> f64 {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
}

#[inline]
fn add(builder: &mut SortedSetBuilder, member: &[u8], score: f64) -> Decoded {
    ensure(!score.is_nan(), "a score is not a number")?;
    builder.add(member, score).map_err(fault)
}

fn finish(builder: SortedSetBuilder) -> Decoded<Option<SortedSet>> {
    let set = builder.finish().map_err(fault)?;
    Ok((!set.is_empty()).then_some(set))
}

fn fault(error: BuildError) -> Fault {
    Fault::Invalid(match error {
        BuildError::Repeated => "a sorted set has a member twice",
        BuildError::Full => "a sorted set is too large",
    })
}
