//! The table of commands. Error texts are those that Redis's clients know.

pub(crate) mod aggregate;
mod aliases;
mod by_key;
pub(crate) mod cluster;
mod config;
mod define;
mod hybrid;
mod info;
mod profile;
mod search;
mod synonyms;

use slotwise_engine::{Acl, Command, Effort, Family, Flags, KeySpec, Reach, flags};

use crate::catalog::{self, Catalog};
use crate::spelling::{check, dictionaries, suggestions};
use crate::working::Exempt;

#[rustfmt::skip]
pub(crate) static FAMILY: Family = Family::of_module("search", COMMANDS)
    .state::<Catalog>()
    .after_flush(catalog::after_flush)
    .after_swap(catalog::after_swap)
    .info(info::report);

const READS: Flags = Flags::READONLY;
const QUERIES: Flags = flags!(Flags: READONLY | PAUSES);
const REMOVES: Flags = flags!(Flags: WRITE | GLOBAL);
const DEFINES: Flags = flags!(Flags: WRITE | DENYOOM | GLOBAL);
const DANGEROUS: Acl = flags!(Acl: SLOW | DANGEROUS);

const CREATE: &str = "index [ON <HASH | JSON>] [PREFIX count prefix [prefix ...]] [FILTER filter] \
    [LANGUAGE language] [LANGUAGE_FIELD field] [SCORE score] [SCORE_FIELD field] [PAYLOAD_FIELD field] \
    [MAXTEXTFIELDS] [TEMPORARY seconds] [NOOFFSETS] [NOHL] [NOFIELDS] [NOFREQS] \
    [STOPWORDS count [word ...]] [SKIPINITIALSCAN] [INDEXALL <ENABLE | DISABLE>] \
    SCHEMA <field [AS name] <TEXT | TAG | NUMERIC | GEO | GEOSHAPE | VECTOR> [option ...] ...>";
const ALTER: &str = "index [SKIPINITIALSCAN] SCHEMA ADD \
    <field [AS name] <TEXT | TAG | NUMERIC | GEO | GEOSHAPE | VECTOR> [option ...] ...>";
const SYNUPDATE: &str = "index group [SKIPINITIALSCAN] term [term ...]";

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::prepared_gather::<Exempt<search::Search>>("ft.search", -3, QUERIES)
        .reach(Reach::Decided(search::reach))
        .doc("1.0.0", "index query [NOCONTENT] [VERBATIM] [NOSTOPWORDS] [WITHSCORES] [WITHPAYLOADS] [WITHSORTKEYS] \
            [FILTER field min max] [GEOFILTER field lon lat radius <M | KM | MI | FT>] [INKEYS count key [key ...]] \
            [INFIELDS count field [field ...]] [RETURN count field [AS name] [field [AS name] ...]] \
            [SUMMARIZE [FIELDS count field [field ...]] [FRAGS count] [LEN words] [SEPARATOR text]] \
            [HIGHLIGHT [FIELDS count field [field ...]] [TAGS open close]] [SLOP slop] [INORDER] [LANGUAGE language] \
            [SCORER scorer] [EXPLAINSCORE] [PAYLOAD payload] [SORTBY field [ASC | DESC]] [LIMIT offset count] \
            [TIMEOUT milliseconds] [PARAMS count name value [name value ...]] [DIALECT dialect] [FORMAT <STRING | EXPAND>]",
            "Finds the documents that match a query."),
    Command::prepared_gather::<Exempt<aggregate::Aggregate>>("ft.aggregate", -3, QUERIES)
        .doc("1.1.0", "index query [VERBATIM] [LOAD <* | count field [AS name] [field [AS name] ...]>] \
            [GROUPBY count [property ...] [REDUCE function count [argument ...] [AS name]]] \
            [SORTBY count property [ASC | DESC] [property [ASC | DESC] ...] [MAX count]] [APPLY expression AS name] \
            [FILTER expression] [LIMIT offset count] [WITHCURSOR [COUNT count] [MAXIDLE milliseconds]] [SCORER scorer] \
            [ADDSCORES] [TIMEOUT milliseconds] [PARAMS count name value [name value ...]] [DIALECT dialect] \
            [FORMAT <STRING | EXPAND>]",
            "Groups, sorts and transforms the documents that match a query."),
    Command::container("ft.cursor", aggregate::cursor::SUBCOMMANDS).doc("1.1.0", "", "Reads an aggregation in parts."),
    Command::prepared_gather::<Exempt<hybrid::Hybrid>>("ft.hybrid", -7, QUERIES)
        .doc("8.4.0", "index SEARCH query [SCORER scorer] [YIELD_SCORE_AS name] VSIM field vector \
            [KNN count K k [EF_RUNTIME ef] | RANGE count RADIUS radius [EPSILON epsilon]] [FILTER query] [YIELD_SCORE_AS name] \
            [COMBINE <RRF | LINEAR> count name value [name value ...]] [NOSORT] [step ...] \
            PARAMS count name value [name value ...] [TIMEOUT milliseconds]",
            "Fuses the rankings of a text search and a vector search."),
    Command::prepared_gather::<Exempt<profile::Profile>>("ft.profile", -5, QUERIES)
        .doc("2.2.0", "index <SEARCH | AGGREGATE | HYBRID> [LIMITED] QUERY query [option [option ...]]",
            "Runs a query, and gives the time that it took on each shard."),
    Command::prepared_gather::<Exempt<by_key::Get<false>>>("ft.get", 3, READS)
        .effort(Effort::Brief)
        .doc("1.0.0", "index document", "Gives a hash's fields, if the index has it."),
    Command::prepared_gather::<Exempt<by_key::Get<true>>>("ft.mget", -3, READS)
        .effort(Effort::Brief)
        .doc("1.0.0", "index document [document ...]", "Gives the fields of those hashes that the index has."),
    Command::new("ft.del", -3, Flags::WRITE, by_key::delete)
        .keys(&[KeySpec::at(2, flags!(KeyFlags: RM | DELETE))])
        .doc("1.0.0", "index key [DD]", "Deletes a document's key."),
    Command::new("ft._list", -1, READS, info::list)
        .acl(flags!(Acl: ADMIN | SLOW))
        .doc("2.0.0", "", "Names the indexes."),
    Command::prepared_gather::<info::Info>("ft.info", -2, READS)
        .effort(Effort::Brief)
        .doc("1.0.0", "index", "Describes an index, its size, and the documents that it has refused."),
    Command::prepared_gather::<Exempt<info::TagValues>>("ft.tagvals", 3, READS)
        .acl(DANGEROUS)
        .doc("1.0.0", "index field", "Lists the different values of a tag field."),
    Command::new("ft.create", -5, DEFINES, define::create).doc("1.0.0", CREATE, "Creates an index of hashes or JSON documents."),
    Command::new("ft.alter", -5, DEFINES, define::alter).doc("1.0.0", ALTER, "Adds fields to an index."),
    Command::new("ft.dropindex", -2, REMOVES, define::drop_index)
        .acl(DANGEROUS)
        .doc("2.0.0", "index [DD]", "Removes an index, and with DD its documents too."),
    Command::new("ft.drop", -2, REMOVES, define::drop_documents)
        .acl(DANGEROUS)
        .doc("1.0.0", "index [KEEPDOCS]", "Removes an index, and without KEEPDOCS its documents too."),
    Command::new("ft.aliasadd", 3, DEFINES, aliases::add).doc("1.0.0", "alias index", "Gives an index a further name."),
    Command::new("ft.aliasupdate", 3, DEFINES, aliases::update).doc("1.0.0", "alias index", "Adds an alias, or moves it to another index."),
    Command::new("ft.aliasdel", 2, REMOVES, aliases::delete).doc("1.0.0", "alias", "Removes an alias."),
    Command::new("ft.synupdate", -4, DEFINES, synonyms::update).doc("1.2.0", SYNUPDATE, "Adds terms to a group of synonyms."),
    Command::new("ft.syndump", 2, READS, synonyms::dump)
        .doc("1.2.0", "index", "Lists the terms that have synonyms, each with its groups."),
    Command::container("ft.config", config::SUBCOMMANDS).acl(Acl::ADMIN).doc("1.0.0", "", "Reads and changes search's settings by their older names."),

    // The forms that Redis's logs and replication streams have. Redis Enterprise's lack the first underscore.
    Command::new("ft._createifnx", -5, DEFINES, define::create_if_absent).doc("2.0.0", CREATE, "As FT.CREATE, unless the index exists."),
    Command::new("ft._alterifnx", -5, DEFINES, define::alter_if_absent).doc("2.0.0", ALTER, "As FT.ALTER, unless the first field exists."),
    Command::new("ft._dropindexifx", -2, REMOVES, define::drop_index_if_present).acl(DANGEROUS).doc("2.0.0", "index [DD]", "As FT.DROPINDEX, if the index exists."),
    Command::new("ft._dropifx", -2, REMOVES, define::drop_documents_if_present).acl(DANGEROUS).doc("2.0.0", "index [KEEPDOCS]", "As FT.DROP, if the index exists."),
    Command::new("ft._aliasaddifnx", 3, DEFINES, aliases::add_if_absent).doc("2.0.0", "alias index", "As FT.ALIASADD, unless the index has that alias."),
    Command::new("ft._aliasdelifx", 2, REMOVES, aliases::delete_if_present).doc("2.0.0", "alias", "As FT.ALIASDEL, if the alias exists."),
    Command::new("_ft._createifnx", -5, DEFINES, define::create_if_absent).doc("2.0.0", CREATE, "FT.CREATE, as it is propagated."),
    Command::new("_ft._alterifnx", -5, DEFINES, define::alter_if_absent).doc("2.0.0", ALTER, "FT.ALTER, as it is propagated."),
    Command::new("_ft._dropindexifx", -2, REMOVES, define::drop_index_if_present).acl(DANGEROUS).doc("2.0.0", "index [DD]", "FT.DROPINDEX, as it is propagated."),
    Command::new("_ft._aliasaddifnx", 3, DEFINES, aliases::add_if_absent).doc("2.0.0", "alias index", "FT.ALIASADD, as it is propagated."),
    Command::new("_ft._aliasdelifx", 2, REMOVES, aliases::delete_if_present).doc("2.0.0", "alias", "FT.ALIASDEL, as it is propagated."),
    Command::new("_ft.aliasupdate", 3, DEFINES, aliases::update).doc("2.0.0", "alias index", "FT.ALIASUPDATE, as a cluster propagates it."),
    Command::new("_ft.dictadd", -3, DEFINES, dictionaries::add).doc("2.0.0", "dict term [term ...]", "FT.DICTADD, as a cluster propagates it."),
    Command::new("_ft.dictdel", -3, REMOVES, dictionaries::delete).doc("2.0.0", "dict term [term ...]", "FT.DICTDEL, as a cluster propagates it."),
    Command::new("_ft.synupdate", -4, DEFINES, synonyms::update).doc("2.0.0", SYNUPDATE, "FT.SYNUPDATE, as a cluster propagates it."),
    Command::new("ft.explain", -3, READS, search::explain::text)
        .doc("1.0.0", "index query [DIALECT dialect]", "Shows how a query is read."),
    Command::new("ft.explaincli", -3, READS, search::explain::lines)
        .doc("1.0.0", "index query [DIALECT dialect]", "Shows how a query is read, line by line."),
    Command::prepared_gather::<Exempt<check::SpellCheck>>("ft.spellcheck", -3, QUERIES)
        .doc("1.4.0", "index query [DISTANCE distance] [TERMS <INCLUDE | EXCLUDE> dictionary] [DIALECT dialect]",
            "Suggests indexed words for those of a query that no document has."),
    Command::new("ft.dictadd", -3, DEFINES, dictionaries::add)
        .doc("1.4.0", "dictionary word [word ...]", "Adds words to a spelling dictionary."),
    Command::new("ft.dictdel", -3, REMOVES, dictionaries::delete)
        .doc("1.4.0", "dictionary word [word ...]", "Removes words from a spelling dictionary."),
    Command::new("ft.dictdump", 2, READS, dictionaries::dump)
        .doc("1.4.0", "dictionary", "Gives the words of a spelling dictionary."),
    Command::new("ft.sugadd", -4, flags!(Flags: WRITE | DENYOOM), suggestions::add)
        .effort(Effort::Brief)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | UPDATE))])
        .doc("1.0.0", "key string score [INCR] [PAYLOAD payload]", "Adds a suggestion, or changes its score."),
    Command::new("ft.sugdel", 3, Flags::WRITE, suggestions::delete)
        .effort(Effort::Brief)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | UPDATE))])
        .doc("1.0.0", "key string", "Removes a suggestion."),
    Command::new("ft.sugget", -3, QUERIES, suggestions::get)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))])
        .doc("1.0.0", "key prefix [FUZZY] [WITHSCORES] [WITHPAYLOADS] [TRIM] [MAX count]",
            "Gives the best suggestions that begin with a prefix."),
    Command::new("ft.suglen", 2, READS, suggestions::len)
        .effort(Effort::Brief)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))])
        .doc("1.0.0", "key", "Counts the suggestions."),
];
