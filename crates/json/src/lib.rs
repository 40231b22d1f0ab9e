//! JSON documents, and the commands of Redis's `ReJSON` module.
//!
//! A document is a tree (`value`, `object`, `array`), so an edit touches only the containers on its
//! way. Text is read and written at the edges (`parse`, `print`), and so is the `stored` form. A
//! `path` finds values without changing anything; a write checks all of its matches first and then
//! edits them, so an error leaves the document as it was. Every command depends on its arguments
//! and documents alone.

mod array;
mod bson;
mod commands;
mod number;
mod object;
mod old_log;
mod packing;
mod parse;
mod path;
mod prefetch;
mod print;
pub mod read;
mod stored;
mod value;

use slotwise_engine::Context;
use slotwise_engine::module::Module;

pub static MODULE: Module = Module::new("ReJSON", 80800, &[&commands::FAMILY], &[&stored::TYPE]);

/// Who sent a command.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Client,
    /// A log or a primary. The write was accepted where it first ran, and a refusal would lose it.
    Replay,
}

impl Origin {
    fn of(ctx: &Context) -> Self {
        if ctx.is_replaying() { Self::Replay } else { Self::Client }
    }
}
