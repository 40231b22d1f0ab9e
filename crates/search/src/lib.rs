//! Search: the commands of Redis's `search` module.
