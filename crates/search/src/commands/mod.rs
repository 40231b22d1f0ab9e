//! The table of commands. Error texts are those that Redis's clients know.

mod aliases;
mod config;
mod define;
mod info;
mod profile;
mod search;
mod synonyms;

use slotwise_engine::{Acl, Command, Family, Flags, KeySpec, flags};

use crate::catalog::{self, Catalog};
use crate::spelling::{check, dictionaries, suggestions};

#[rustfmt::skip]
pub(crate) static FAMILY: Family = Family::of_module("search", COMMANDS)
    .state::<Catalog>()
    .after_flush(catalog::after_flush)
    .after_swap(catalog::after_swap);

const READS: Flags = Flags::READONLY;
const QUERIES: Flags = flags!(Flags: READONLY | PAUSES);
const REMOVES: Flags = flags!(Flags: WRITE | GLOBAL);
const DEFINES: Flags = flags!(Flags: WRITE | DENYOOM | GLOBAL);

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::prepared_gather::<search::Search>("ft.search", -3, QUERIES)
        .doc("1.0.0", "index query [NOCONTENT] [VERBATIM] [NOSTOPWORDS] [WITHSCORES] [WITHPAYLOADS] [WITHSORTKEYS] \
            [FILTER field min max] [GEOFILTER field lon lat radius <M | KM | MI | FT>] [INKEYS count key [key ...]] \
            [INFIELDS count field [field ...]] [RETURN count field [AS name] [field [AS name] ...]] \
            [SUMMARIZE [FIELDS count field [field ...]] [FRAGS count] [LEN words] [SEPARATOR text]] \
            [HIGHLIGHT [FIELDS count field [field ...]] [TAGS open close]] [SLOP slop] [INORDER] [LANGUAGE language] \
            [SCORER scorer] [EXPLAINSCORE] [PAYLOAD payload] [SORTBY field [ASC | DESC]] [LIMIT offset count] \
            [TIMEOUT milliseconds] [PARAMS count name value [name value ...]] [DIALECT dialect] [FORMAT <STRING | EXPAND>]",
            "Finds the documents that match a query."),
    Command::prepared_gather::<profile::Profile>("ft.profile", -5, QUERIES)
        .doc("2.2.0", "index <SEARCH | AGGREGATE | HYBRID> [LIMITED] QUERY query [option [option ...]]",
            "Runs a query, and gives the time that it took on each shard."),
    Command::new("ft._list", -1, READS, info::list)
        .acl(flags!(Acl: ADMIN | SLOW))
        .doc("2.0.0", "", "Names the indexes."),
    Command::new("ft.explain", -3, READS, search::explain::text)
        .doc("1.0.0", "index query [DIALECT dialect]", "Shows how a query is read."),
    Command::new("ft.explaincli", -3, READS, search::explain::lines)
        .doc("1.0.0", "index query [DIALECT dialect]", "Shows how a query is read, line by line."),
    Command::prepared_gather::<check::SpellCheck>("ft.spellcheck", -3, QUERIES)
        .doc("1.4.0", "index query [DISTANCE distance] [TERMS <INCLUDE | EXCLUDE> dictionary] [DIALECT dialect]",
            "Suggests indexed words for those of a query that no document has."),
    Command::new("ft.dictadd", -3, DEFINES, dictionaries::add)
        .doc("1.4.0", "dictionary word [word ...]", "Adds words to a spelling dictionary."),
    Command::new("ft.dictdel", -3, REMOVES, dictionaries::delete)
        .doc("1.4.0", "dictionary word [word ...]", "Removes words from a spelling dictionary."),
    Command::new("ft.dictdump", 2, READS, dictionaries::dump)
        .doc("1.4.0", "dictionary", "Gives the words of a spelling dictionary."),
    Command::new("ft.sugadd", -4, flags!(Flags: WRITE | DENYOOM), suggestions::add)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | UPDATE))])
        .doc("1.0.0", "key string score [INCR] [PAYLOAD payload]", "Adds a suggestion, or changes its score."),
    Command::new("ft.sugdel", 3, Flags::WRITE, suggestions::delete)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | UPDATE))])
        .doc("1.0.0", "key string", "Removes a suggestion."),
    Command::new("ft.sugget", -3, QUERIES, suggestions::get)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))])
        .doc("1.0.0", "key prefix [FUZZY] [WITHSCORES] [WITHPAYLOADS] [TRIM] [MAX count]",
            "Gives the best suggestions that begin with a prefix."),
    Command::new("ft.suglen", 2, READS, suggestions::len)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))])
        .doc("1.0.0", "key", "Counts the suggestions."),
];
