//! Connections: their transports, limits, order and permissions.

mod access;
mod connections;
mod half_close;
mod kills;
mod packing;
mod pipelines;
mod subscribers;
mod tls;
pub(crate) mod transports;
