//! Lua scripts and functions.

mod libraries;
mod proof;
