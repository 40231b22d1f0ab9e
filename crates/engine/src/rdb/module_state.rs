//! What a module's type keeps outside of any key. It is stored like a value, whose first number
//! says whether it comes before the keys or after them.

use slotwise_resp::Reply;

use super::fault::{Damage, Decoded};
use super::format::opcode;
use super::reader::Reader;
use super::{Writer, module};
use crate::module::{Malformed, Moment};
use crate::{Context, Server};

/// Appends the state of each type that has any at this moment.
pub fn save_module_states(ctx: &Context, moment: Moment, out: &mut Vec<u8>) {
    for known in ctx.server().modules().flat_map(|module| module.types) {
        let (start, mut has_state) = (out.len(), false);
        out.push(opcode::MODULE_STATE);
        module::save_as(known.id, &mut Writer::new(out, ctx.settings()), |out| {
            out.unsigned(moment as u64);
            has_state = match (known.loader.c_module(), known.loader.state()) {
                (Some(c_module), _) => c_module.save_state(moment, out),
                (_, Some(state)) => (state.save)(ctx.server(), moment, out),
                _ => false,
            };
        });
        if !has_state {
            out.truncate(start);
        }
    }
}

/// Writes the commands that would build the built-in modules' states.
pub fn recreate_module_states(server: &Server, out: &mut Reply) {
    let types = server.modules().flat_map(|module| module.types);
    types.filter_map(|known| known.loader.state()).for_each(|state| (state.recreate)(server, out));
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
        match (known.loader.c_module(), known.loader.state()) {
            (Some(c_module), _) => c_module.load_state(ctx, moment, input),
            (_, Some(state)) => (state.load)(&mut ctx.global(), moment, input),
            _ => Err(Malformed("a built-in module has no such state")),
        }
    })
}
