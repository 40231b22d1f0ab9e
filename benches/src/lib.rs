//! What the benchmarks send, and how.
//!
//! [`workloads`] and [`shapes`] say what is sent, as [`template::Template`]s. [`load`] sends it over
//! sockets, and [`wire`] checks the replies.

pub mod load;
pub mod os;
pub mod shapes;
pub mod template;
pub mod wire;
pub mod workloads;
