//! JSON documents, and the commands of Redis's `ReJSON` module.
//!
//! A document is a tree (`value`, `object`), so an edit touches only the containers on its way.
//! Text is read and written at the edges (`parse`, `print`). A `path` finds values without changing
//! anything; a write checks all of its matches first and then edits them, so an error leaves the
//! document as it was. Every command depends on its arguments and documents alone, and is
//! propagated as it was called.

mod commands;
mod number;
mod object;
mod parse;
mod path;
mod print;
mod stored;
mod value;

use slotwise_engine::module::Module;

pub static MODULE: Module = Module::new("ReJSON", 80800, &[&commands::FAMILY], &[&stored::TYPE]);
