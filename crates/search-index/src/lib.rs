//! One shard's part of a search index, and answering queries from it.
//!
//! A [`Partition`] holds the documents of one shard. A query first becomes a [`Plan`], which takes
//! its statistics from the [`Vocabulary`] of every partition, so that a score does not depend on
//! the number of shards. Each partition then evaluates that plan by itself.

mod document;
mod geo;
mod partition;
mod plan;
mod results;
mod scorer;
mod vector;
mod vocabulary;

pub use document::{DocId, Document, Raw, Rejection};
pub use partition::{Partition, Settings, Statistics};
pub use plan::{Plan, PlanError, PlanOptions, Word};
pub use results::{Explanation, Found, Hit, Order, Pace, SortValue, Stopped};
pub use scorer::Scorer;
pub use vocabulary::{SharedVocabulary, Vocabulary};
