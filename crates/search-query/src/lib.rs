//! What an index holds, and what can be asked of it. Nothing here knows of documents or shards.

mod error;
mod options;
pub mod query;
pub mod schema;
pub mod words;

pub use error::SyntaxError;
pub use options::ParseOptions;

pub fn parse(text: &[u8], schema: &schema::Schema, options: &ParseOptions) -> Result<query::Query, SyntaxError> {
    todo!("{text:?} {schema:?} {options:?}")
}
