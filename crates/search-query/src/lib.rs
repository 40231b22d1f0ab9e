//! What an index holds, and what can be asked of it. Nothing here knows of documents or shards.
//!
//! The `lexer` cuts a query into tokens, the `parser` reads them into the tree of `syntax`, and
//! `resolve` makes a [`Query`] of that. Dialects 2 to 4 have one grammar, and dialect 1 another.

mod error;
mod explain;
mod lexer;
mod options;
mod parser;
pub mod query;
mod resolve;
pub mod schema;
mod syntax;
#[cfg(test)]
mod tests;
mod vector;
pub mod words;

pub use error::SyntaxError;
pub use explain::Expand;
pub use options::ParseOptions;
use parser::Parser;
use query::Query;
use schema::Schema;

/// How deeply a query can be nested, and so the most levels that the tree of a [`Query`] has above its words.
pub const MAX_DEPTH: usize = 256;
/// The most words, tags, fields and attributes in a query.
pub const MAX_TERMS: usize = 250_000;
/// The most bytes in a query. A parameter's value counts each time that it is used.
pub const MAX_SIZE: usize = 32 << 20;
/// The most characters in a prefix, a suffix, an infix or a wildcard pattern.
pub const MAX_PATTERN_LENGTH: usize = 1024;

pub fn parse(text: &[u8], schema: &Schema, options: &ParseOptions) -> Result<Query, SyntaxError> {
    resolve::resolve(&Parser::parse(text, schema, options)?, schema, options)
}

/// The text of FT.EXPLAIN, for any query that [`parse`] takes.
pub fn explain(
    text: &[u8],
    schema: &Schema,
    options: &ParseOptions,
    expand: Expand,
) -> Result<Vec<u8>, SyntaxError> {
    let tree = Parser::parse(text, schema, options)?;
    resolve::resolve(&tree, schema, options)?;
    let expand: Expand = if options.is_verbatim { &|_, _, _| Vec::new() } else { expand };
    explain::explain(&tree, schema, expand)
        .ok_or_else(|| error::error!(LIMIT_OVER, "The query is too big to explain"))
}
