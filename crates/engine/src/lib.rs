//! The keyspace and the commands.
