//! Being a node of Redis Cluster.

mod commands;

pub use commands::FAMILIES;
