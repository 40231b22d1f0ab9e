//! Sets: a count and the members, or one packed string.

use slotwise_collections::Set;

use super::fault::{Decoded, ensure};
use super::packed::{Elements, Packing};
use super::reader::Reader;
use super::{Kind, Save, Writer};
use crate::Context;
use crate::types::set::limits;

impl Save for Set {
    fn save(&self, out: &mut Writer) -> Kind {
        out.count(self.len());
        self.iter().for_each(|member| out.string(&member));
        Kind::Set
    }
}

pub(super) fn load(
    ctx: &Context,
    packing: Option<Packing>,
    input: &mut Reader,
) -> Decoded<Option<Set>> {
    let (mut set, limits) = (Set::default(), limits(ctx));
    let mut add = |member: &[u8]| ensure(set.insert(member, limits), "a set has a member twice");
    match packing {
        Some(packing) => Elements::new(packing, &input.string()?)?.for_each(add)?,
        None => input.counted(|input| add(&input.string()?))?,
    }
    Ok((!set.is_empty()).then_some(set))
}
