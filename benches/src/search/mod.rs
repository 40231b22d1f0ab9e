//! The search tables: documents beside RediSearch, and nearest neighbours beside hnswlib.

mod client;
mod documents;
mod nearest;

use anyhow::Result;

use crate::options::Options;
use crate::server::Lineup;

pub(crate) const PARTS: [&str; 2] = ["documents", "knn"];

const DOCUMENTS: u64 = 1_000_000;
/// A query that is cut short would look fast.
const NO_TIMEOUT: [&str; 2] = ["--search-timeout", "0"];

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let len = options.keys.unwrap_or(DOCUMENTS) as usize;
    for (name, compare) in PARTS.into_iter().zip([documents::compare, nearest::compare]) {
        if options.includes(name) {
            for shards in options.shards_or(&[1]) {
                compare(lineup, options, len, shards)?;
            }
        }
    }
    Ok(())
}
