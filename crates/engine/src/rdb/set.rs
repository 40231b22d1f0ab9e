//! Sets: a count and the members, or one packed string.

use slotwise_collections::{Gauge, Repeated, Set, SetBuilder, SetForm};

use super::fault::{Decoded, Fault};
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
    let repeated = |Repeated| Fault::Invalid("a set has a member twice");
    let mut builder;
    if let Some(packing) = packing {
        let bytes = input.text()?;
        let elements = Elements::new(packing, &bytes)?;
        builder = SetBuilder::new(elements.claimed().unwrap_or(0), limits.set);
        elements.for_each(|member| builder.add(member).map_err(repeated))?;
    } else {
        let count = input.count()?;
        builder = SetBuilder::new(count as usize, limits.set);
        for _ in 0..count {
            input.read(|input| builder.add(&input.string()?).map_err(repeated))?;
        }
    }
    let set = builder.finish().map_err(repeated)?;
    Ok((!set.is_empty()).then_some(set))
}
