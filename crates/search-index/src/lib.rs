//! One shard's part of a search index, and answering queries from it.
//!
//! A [`Partition`] holds the documents of one shard. A query first becomes a [`Plan`], which takes
//! its statistics from the [`Vocabulary`] of every partition, so that a score does not depend on
//! the number of shards. Each partition then evaluates that plan by itself.

mod analysis;
mod document;
mod evaluate;
mod fields;
mod geo;
mod meter;
mod partition;
mod pattern;
mod plan;
mod results;
mod scorer;
mod statistics;
mod store;
mod table;
mod term_sample;
mod vector;
mod vocabulary;

pub use analysis::{Expander, expansions};
pub use document::{DocId, Document, Raw, Rejection};
pub use evaluate::Exclusion;
pub use meter::Meter;
pub use partition::{Partition, Settings};
pub use plan::{Census, Plan, PlanError, PlanOptions, Word};
pub use results::{Explanation, Found, Hit, Order, Pace, SortValue, Stopped};
pub use scorer::Scorer;
pub use statistics::Statistics;
pub use term_sample::TermSample;
pub use vocabulary::{SharedVocabulary, Vocabulary};
