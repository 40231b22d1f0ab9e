//! Search over all primaries of a cluster.

use slotwise_engine::Error;
use slotwise_fanout::Span;

const REFUSED: Span = Span::Query(|_, _| {
    Err(Error::new("ERR This command needs all slots, and cannot yet reach the other primaries"))
});

/// The commands that span a cluster.
pub static SPANS: &[(&str, Span)] = &[
    ("ft.search", REFUSED),
    ("ft.aggregate", REFUSED),
    ("ft.hybrid", REFUSED),
    ("ft.profile", REFUSED),
    ("ft.get", REFUSED),
    ("ft.mget", REFUSED),
    ("ft.info", REFUSED),
    ("ft.tagvals", REFUSED),
    ("ft.spellcheck", REFUSED),
    ("ft.create", REFUSED),
    ("ft._createifnx", REFUSED),
    ("ft.alter", REFUSED),
    ("ft._alterifnx", REFUSED),
    ("ft.dropindex", REFUSED),
    ("ft._dropindexifx", REFUSED),
    ("ft.drop", REFUSED),
    ("ft._dropifx", REFUSED),
    ("ft.aliasadd", REFUSED),
    ("ft._aliasaddifnx", REFUSED),
    ("ft.aliasupdate", REFUSED),
    ("ft.aliasdel", REFUSED),
    ("ft._aliasdelifx", REFUSED),
    ("ft.synupdate", REFUSED),
    ("ft.dictadd", REFUSED),
    ("ft.dictdel", REFUSED),
];
