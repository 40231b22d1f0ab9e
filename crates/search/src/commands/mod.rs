//! The table of commands. Error texts are those that Redis's clients know.

mod aliases;
mod config;
mod define;
mod info;
mod profile;
mod search;
mod synonyms;

use slotwise_engine::{Acl, Command, Family, Flags, flags};

use crate::catalog::{self, Catalog};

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
];
