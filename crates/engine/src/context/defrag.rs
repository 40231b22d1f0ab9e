//! Active defragmentation's way to a shard.

use slotwise_collections::defrag::{Defrag, Progress};

use super::Context;
use crate::keyspace::DefragCursor;

impl Context<'_> {
    /// Goes on with a walk over a held shard's allocations, until the budget of `defrag` is spent.
    pub fn defrag_step(
        &mut self,
        shard: usize,
        cursor: &mut DefragCursor,
        defrag: &mut Defrag,
    ) -> Progress {
        let max_fields = self.settings().active_defrag_max_scan_fields;
        self.as_latency_event("active-defrag-cycle", |ctx| {
            cursor.step(&mut ctx.shards[ctx.held.rank(shard)].databases, max_fields, defrag)
        })
    }
}
