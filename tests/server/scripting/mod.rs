//! Lua scripts.

mod long_scripts;
mod new_sources;
mod read_modify_write;
mod sandbox;
mod scope;
mod stats;
