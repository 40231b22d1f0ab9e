//! Redis Cluster's bus, as a state machine with no I/O.
