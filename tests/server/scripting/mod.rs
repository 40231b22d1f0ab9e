//! Lua scripts.

mod long_scripts;
mod read_modify_write;
mod sandbox;
mod scope;
