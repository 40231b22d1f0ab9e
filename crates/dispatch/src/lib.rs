//! Order and atomicity across shards.
