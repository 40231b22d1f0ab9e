//! Connections: their transports, limits, order and permissions.

mod access;
mod connections;
mod half_close;
mod kills;
mod pipelines;
mod subscribers;
mod tls;
pub(crate) mod transports;
