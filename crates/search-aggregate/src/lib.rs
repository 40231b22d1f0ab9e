//! The rows, expressions and steps of FT.AGGREGATE. Nothing here knows of indexes or shards.
