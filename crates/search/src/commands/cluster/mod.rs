//! Search over all primaries of a cluster.
//!
//! A primary is to the cluster what a shard is to a server: each finds its own matches with the statistics of all, and
//! the coordinator runs the usual reduce. Each command's own `cluster` module says how its shares travel.

mod definitions;
pub(super) mod fingerprint;
pub(super) mod strays;
mod whole;

use slotwise_fanout::{Span, prepare};
pub(crate) use whole::{Clustered, MAX_COUNT, Whole, count_use, uncount_use};

use super::aggregate::Aggregate;
use super::by_key::Get;
use super::hybrid::Hybrid;
use super::search::Search;
use super::{info, profile};
use crate::spelling::check::SpellCheck;

/// The commands that span a cluster. The others have a key, or show only the node's own catalog and cursors. Those
/// that begin with `_FT.` are for logs, and change only one node.
pub static SPANS: &[(&str, Span)] = &[
    ("ft.search", Span::Query(prepare::<Whole<Search>>)),
    ("ft.aggregate", Span::Query(prepare::<Whole<Aggregate>>)),
    ("ft.hybrid", Span::Query(prepare::<Whole<Hybrid>>)),
    ("ft.profile", Span::Query(profile::cluster::prepare)),
    ("ft.get", Span::Query(prepare::<Whole<Get<false>>>)),
    ("ft.mget", Span::Query(prepare::<Whole<Get<true>>>)),
    ("ft.info", Span::Query(prepare::<info::cluster::WholeInfo>)),
    ("ft.tagvals", Span::Query(prepare::<Whole<info::TagValues>>)),
    ("ft.spellcheck", Span::Query(prepare::<Whole<SpellCheck>>)),
    ("ft.create", definitions::CREATE),
    ("ft._createifnx", definitions::CREATE),
    ("ft.alter", definitions::ALTER),
    ("ft._alterifnx", definitions::ALTER),
    ("ft.dropindex", definitions::DROP_INDEX),
    ("ft._dropindexifx", definitions::DROP_INDEX),
    ("ft.drop", definitions::DROP),
    ("ft._dropifx", definitions::DROP),
    ("ft.aliasadd", definitions::ADD_ALIAS),
    ("ft._aliasaddifnx", definitions::ADD_ALIAS),
    ("ft.aliasupdate", definitions::UPDATE_ALIAS),
    ("ft.aliasdel", definitions::DELETE_ALIAS),
    ("ft._aliasdelifx", definitions::DELETE_ALIAS),
    ("ft.synupdate", definitions::SYNONYMS),
    ("ft.dictadd", definitions::DICTIONARY),
    ("ft.dictdel", definitions::DICTIONARY),
];

#[cfg(test)]
mod tests {
    use super::SPANS;

    /// A command that is missing from the table would answer for one node, and not say so.
    #[test]
    fn each_command_spans_the_cluster_or_is_known_not_to() {
        let names = super::super::COMMANDS.iter().map(|command| command.name);
        let local = names.filter(|name| !SPANS.iter().any(|(spanning, _)| spanning == name));
        let mut local = Vec::from_iter(local.filter(|name| !name.starts_with("_ft.")));
        local.sort_unstable();
        let expected = "ft._list ft.config ft.cursor ft.del ft.dictdump ft.explain ft.explaincli \
            ft.sugadd ft.sugdel ft.sugget ft.suglen ft.syndump";
        assert_eq!(local.join(" "), expected);
    }
}
