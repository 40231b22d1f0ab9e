//! Search, on the real binary.

mod model;
mod queries;
