//! One shard's part of a search index, and answering queries from it.
