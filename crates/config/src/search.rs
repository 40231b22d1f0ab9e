//! The settings of search.

use super::syntax::Choice;

pub(super) const SCORERS: Choice<&str> = Choice(&[
    ("BM25STD", "BM25STD"),
    ("BM25STD.NORM", "BM25STD.NORM"),
    ("BM25STD.TANH", "BM25STD.TANH"),
    ("BM25", "BM25"),
    ("TFIDF", "TFIDF"),
    ("TFIDF.DOCNORM", "TFIDF.DOCNORM"),
    ("DISMAX", "DISMAX"),
    ("DOCSCORE", "DOCSCORE"),
    ("HAMMING", "HAMMING"),
]);

/// The names that FT.CONFIG and the module's arguments have for settings, each with the setting's own.
pub const OPTIONS: &[(&str, &str)] = &[
    ("BG_INDEX_SLEEP_DURATION_US", "search-bg-index-sleep-duration-us"),
    ("BG_INDEX_SLEEP_GAP", "search-bg-index-sleep-gap"),
    ("BM25STD_TANH_FACTOR", "search-bm25std-tanh-factor"),
    ("CONNECT_TIMEOUT", "search-connect-timeout"),
    ("CONN_PER_SHARD", "search-conn-per-shard"),
    ("CURSOR_MAX_IDLE", "search-cursor-max-idle"),
    ("CURSOR_REPLY_THRESHOLD", "search-cursor-reply-threshold"),
    ("DEFAULT_DIALECT", "search-default-dialect"),
    ("DEFAULT_SCORER", "search-default-scorer"),
    ("EXTLOAD", "search-ext-load"),
    ("FORKGC_SLEEP_BEFORE_EXIT", "search-fork-gc-sleep-before-exit"),
    ("FORK_GC_CLEAN_THRESHOLD", "search-fork-gc-clean-threshold"),
    ("FORK_GC_RETRY_INTERVAL", "search-fork-gc-retry-interval"),
    ("FORK_GC_RUN_INTERVAL", "search-fork-gc-run-interval"),
    ("FRISOINI", "search-friso-ini"),
    ("GCSCANSIZE", "search-gc-scan-size"),
    ("INDEXER_YIELD_EVERY_OPS", "search-indexer-yield-every-ops"),
    ("INDEX_CURSOR_LIMIT", "search-index-cursor-limit"),
    ("MAXAGGREGATERESULTS", "search-max-aggregate-results"),
    ("MAXDOCTABLESIZE", "search-max-doctablesize"),
    ("MAXEXPANSIONS", "search-max-prefix-expansions"),
    ("MAXPREFIXEXPANSIONS", "search-max-prefix-expansions"),
    ("MAXSEARCHRESULTS", "search-max-search-results"),
    ("MINPREFIX", "search-min-prefix"),
    ("MINSTEMLEN", "search-min-stem-len"),
    ("MIN_OPERATION_WORKERS", "search-min-operation-workers"),
    ("MIN_PHONETIC_TERM_LEN", "search-min-phonetic-term-len"),
    ("MULTI_TEXT_SLOP", "search-multi-text-slop"),
    ("ON_OOM", "search-on-oom"),
    ("ON_TIMEOUT", "search-on-timeout"),
    ("SEARCH_IO_THREADS", "search-io-threads"),
    ("SEARCH_THREADS", "search-threads"),
    ("TIERED_HNSW_BUFFER_LIMIT", "search-tiered-hnsw-buffer-limit"),
    ("TIMEOUT", "search-timeout"),
    ("TOPOLOGY_VALIDATION_TIMEOUT", "search-topology-validation-timeout"),
    ("UNION_ITERATOR_HEAP", "search-union-iterator-heap"),
    ("VSS_MAX_RESIZE", "search-vss-max-resize"),
    ("WORKERS", "search-workers"),
    ("WORKERS_PRIORITY_BIAS_THRESHOLD", "search-workers-priority-bias-threshold"),
];

/// A value as FT.CONFIG or an argument gives it, in the setting's own syntax. There, -1 lifts a
/// limit on results.
pub fn option_value<'a>(setting: &str, value: &'a [u8]) -> &'a [u8] {
    if setting.ends_with("-results") && value == b"-1" { b"2147483648" } else { value }
}
