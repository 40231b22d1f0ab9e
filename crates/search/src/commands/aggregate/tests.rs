//! FT.AGGREGATE and FT.CURSOR, as a client sees them.
