//! Search, on the real binary.

mod memory;
mod model;
mod queries;
