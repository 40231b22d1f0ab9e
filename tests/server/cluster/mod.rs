//! Members of a cluster. Larger clusters, and those with Redis nodes, are in tests/interop/cluster.

mod node;
mod roles;
mod safety;
mod startup;
