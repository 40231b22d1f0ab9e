//! Sets: a count and the members, or one packed string.

use slotwise_collections::{Gauge, Set, SetForm};

use super::fault::{Decoded, ensure};
use super::input::Input;
use super::packed::{Elements, Packing};
use super::{Kind, Limits, Save, SaveInSteps, Writer};
use crate::keyspace::Steps;

impl Save for Set {
    fn save(&self, out: &mut Writer) -> Kind {
        out.count(self.len());
        self.iter().for_each(|member| out.string(&member));
        Kind::Set
    }

    fn can_freeze(&self) -> bool {
        self.form() == SetForm::Table
    }

    fn in_steps(&mut self) -> Option<&mut dyn SaveInSteps> {
        Some(self)
    }
}

impl SaveInSteps for Set {
    fn begin_saving(&mut self, out: &mut Writer, gauge: &Gauge) -> (Kind, Steps) {
        out.count(self.len());
        self.freeze(gauge);
        (Kind::Set, out.steps(|set: &mut Self, out| set.read_frozen(|member| out.string(member))))
    }
}

pub(super) fn load(
    limits: &Limits,
    packing: Option<Packing>,
    input: &mut impl Input,
) -> Decoded<Option<Set>> {
    let mut set = Set::default();
    let mut add =
        |member: &[u8]| ensure(set.insert(member, limits.set), "a set has a member twice");
    match packing {
        Some(packing) => Elements::new(packing, &input.text()?)?.for_each(add)?,
        None => input.each(|input| add(&input.string()?))?,
    }
    Ok((!set.is_empty()).then_some(set))
}
