//! Values that name other keys, so that a command on one key goes on to touch another.
//!
//! Planning cannot look into a shard, so the server remembers the *names* of linked keys, and a
//! command that [cares](crate::Command::links) holds all shards when one of its keys has such a
//! name. A name is added under a loan of all shards and advances the epoch, which sends back
//! whatever was planned without it. (Loading adds names on each shard, but then ends with a new
//! epoch.) So a handler always holds the keys that its values link to, and other keys pay nothing.
//!
//! The names are kept in a Bloom filter, which planning reads without a lock. It knows no
//! databases and forgets only at FLUSHALL: a wrong guess costs a loan, never a wrong result.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::Server;

/// One megabyte, which guesses wrong for under one name in 1,000 with 100,000 keys linked.
const WORDS: usize = 1 << 17;

/// What a command does about its keys' links.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Links {
    /// The command touches the linked keys, so only links to other shards matter.
    Followed,
    /// As `Followed`. Where the settings [link new keys](slotwise_config::Settings::links_new_keys),
    /// the command may also create its key with links to keys on any shard.
    Made,
    /// The command may put a linked value under another name, on any shard.
    Moved,
}

#[derive(Default)]
pub(crate) struct LinkedNames {
    hasher: ahash::RandomState,
    words: OnceLock<Box<[AtomicU64]>>,
    crosses_shards: AtomicBool,
}

impl Server {
    /// Whether any value may link to a key on another shard. This becomes true only with a new
    /// epoch, so a [`Reach::Decided`](crate::Reach::Decided) may ask.
    pub fn may_have_links_across_shards(&self) -> bool {
        self.linked_names.crosses_shards.load(Relaxed)
    }
}

impl LinkedNames {
    #[inline]
    pub(crate) fn is_unused(&self) -> bool {
        self.words.get().is_none()
    }

    /// Whether `key` may have such links. The epoch orders these loads after the insertions that
    /// matter.
    pub(crate) fn may_contain(&self, key: &[u8], links: Links) -> bool {
        let (word, bits) = self.place(key, links);
        self.words.get().is_some_and(|words| words[word].load(Relaxed) & bits == bits)
    }

    /// Adds a name. False if the filter seemed to have the name already.
    pub(crate) fn insert(&self, key: &[u8], links: Links) -> bool {
        let (word, bits) = self.place(key, links);
        let words = self.words.get_or_init(|| (0..WORDS).map(|_| AtomicU64::new(0)).collect());
        let is_first = links == Links::Followed && !self.crosses_shards.swap(true, Relaxed);
        words[word].fetch_or(bits, Relaxed) & bits != bits || is_first
    }

    /// Forgets every name. All shards must be held, and empty.
    pub(crate) fn clear(&self) {
        self.crosses_shards.store(false, Relaxed);
        self.words.get().into_iter().flatten().for_each(|word| word.store(0, Relaxed));
    }

    /// A word and some of its bits. The bits for `Followed` include those for `Moved`, since a link
    /// to another shard matters to both kinds of command.
    fn place(&self, key: &[u8], links: Links) -> (usize, u64) {
        let hash = self.hasher.hash_one(key);
        let count = if links == Links::Moved { 4 } else { 6 };
        let bits = (0..count).fold(0, |bits, nth| bits | 1 << (hash >> (6 * nth) & 63));
        ((hash >> 40) as usize % WORDS, bits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_every_linked_name_and_few_others() {
        let names = LinkedNames::default();
        let known = |keys: std::ops::Range<u32>| {
            keys.filter(|key| names.may_contain(&key.to_le_bytes(), Links::Moved)).count()
        };
        for key in 0..100_000_u32 {
            names.insert(&key.to_le_bytes(), Links::Followed);
        }
        assert_eq!(known(0..100_000), 100_000);
        assert!(known(100_000..200_000) < 100);
        names.clear();
        assert_eq!(known(0..1000), 0);
    }
}
