//! What the tests of several subjects share.

pub(crate) mod concurrency;
pub(crate) mod files;
