//! The one way in which collections hash a key, a field or a member.

use std::hash::{BuildHasher, Hasher};

/// `hash_one` would spend a round on the length, which `write` mixes in anyway.
#[inline(always)]
pub(crate) fn hash_bytes(state: &ahash::RandomState, bytes: &[u8]) -> u64 {
    let mut hasher = state.build_hasher();
    hasher.write(bytes);
    hasher.finish()
}
