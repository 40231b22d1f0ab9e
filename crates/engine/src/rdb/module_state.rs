//! What a C module's type keeps outside of any key. It is stored like a value, whose first number
//! says whether it comes before the keys or after them.

use super::fault::{Damage, Decoded};
use super::format::opcode;
use super::reader::Reader;
use super::{Writer, module};
use crate::Context;
use crate::module::Malformed;
use crate::module::c_module::Moment;

/// Appends the state of each type that has any at this moment.
pub fn save_module_states(ctx: &Context, moment: Moment, out: &mut Vec<u8>) {
    for known in ctx.server().commands().c_module_types() {
        let (start, mut has_state) = (out.len(), false);
        out.push(opcode::MODULE_STATE);
        module::save_as(known.id, &mut Writer::new(out, ctx.settings()), |out| {
            out.unsigned(moment as u64);
            has_state =
                known.loader.c_module().is_some_and(|c_module| c_module.save_state(moment, out));
        });
        if !has_state {
            out.truncate(start);
        }
    }
}

/// Loads a [`Frame::ModuleState`](super::Frame::ModuleState) that starts at `offset`. The context
/// must hold all shards, with the keys that came before it.
pub fn load_module_state(ctx: &mut Context, state: &[u8], offset: u64) -> Result<(), Damage> {
    load(ctx, &mut Reader::new(state)).map_err(|fault| fault.at(offset))
}

fn load(ctx: &mut Context, reader: &mut Reader) -> Decoded {
    module::load_as(ctx.server(), reader, |known, input| {
        let moment = match input.unsigned()? {
            1 => Moment::BeforeKeys,
            2 => Moment::AfterKeys,
            _ => return Err(Malformed("a module's state is for no known moment")),
        };
        let c_module =
            known.loader.c_module().ok_or(Malformed("a built-in module has no such state"))?;
        c_module.load_state(ctx, moment, input)
    })
}
