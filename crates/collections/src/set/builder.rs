//! Building a set from all its members, as loading does.

use super::{Layout, Members, Set, SetLimits, as_integer};
use crate::batch::{Gathered, Repeated};
use crate::{Field, MapBuilder};

pub struct SetBuilder {
    limits: SetLimits,
    stage: Stage,
}

enum Stage {
    /// No member has come yet, of so many that were announced.
    Begun(usize),
    /// A small set whose first member is no integer is built as the map that it is.
    Packing(MapBuilder),
    /// The first members of any other set are gathered, and it is built of them in one go.
    Gathering(Gathered<()>),
    Inserting(Set),
}

impl SetBuilder {
    /// The number of `members` may be wrong.
    pub fn new(members: usize, limits: SetLimits) -> Self {
        Self { limits, stage: Stage::Begun(members) }
    }

    /// A member that comes twice may be noticed only later.
    #[inline]
    pub fn add(&mut self, member: &[u8]) -> Result<(), Repeated> {
        let limits = self.limits;
        let is_new = loop {
            match &mut self.stage {
                &mut Stage::Begun(count) => {
                    let is_small = (1..=limits.packed.fields).contains(&count);
                    self.stage = match is_small && as_integer(member).is_none() {
                        true => Stage::Packing(MapBuilder::new(count, limits.packed)),
                        false => Stage::Gathering(Gathered::new(count)),
                    };
                }
                Stage::Packing(map) => break map.add(Field::new(member, b"")),
                Stage::Gathering(gathered) => {
                    if gathered.push(member, ()) {
                        break true;
                    }
                    self.stage = Stage::Inserting(build(gathered, limits)?);
                }
                Stage::Inserting(set) => break set.insert(member, limits),
            }
        };
        is_new.then_some(()).ok_or(Repeated)
    }

    pub fn finish(self) -> Result<Set, Repeated> {
        match self.stage {
            Stage::Begun(_) => Ok(Set::default()),
            Stage::Packing(map) => Ok(Set(Layout::Strings(map.finish()))),
            Stage::Gathering(gathered) => build(&gathered, self.limits),
            Stage::Inserting(set) => Ok(set),
        }
    }
}

fn build(gathered: &Gathered<()>, limits: SetLimits) -> Result<Set, Repeated> {
    Ok(Members::of(gathered.distinct()?.iter().map(|entry| entry.0)).into_set(limits))
}
