//! The module `bf`: types that answer approximately, in far less memory than their items take.
//!
//! | Commands | Type | Built on |
//! |---|---|---|
//! | `BF.*` | `bloom`: was this item added? | `filter` |
//! | `CF.*` | `cuckoo`: the same, with removal | `filter` |
//! | `CMS.*` | `count_min`: how often was it added? | `grid` |
//! | `TOPK.*` | `top_k`: which were added most often? | `grid` |
//! | `TDIGEST.*` | `t_digest`: what is the 99th percentile? | |
//!
//! Hashes, growth and stored forms are Redis's, so the same commands give the same bytes in both.
//! `legacy` keeps the values of Slotwise 0.1.0 working.

mod bloom;
mod common;
mod count_min;
mod cuckoo;
mod fields;
mod filter;
mod grid;
mod legacy;
mod memory;
mod t_digest;
#[cfg(test)]
mod tests;
mod top_k;

use slotwise_engine::module::Module;

pub static MODULE: Module = Module::new(
    "bf",
    80800,
    &[&bloom::FAMILY, &cuckoo::FAMILY, &count_min::FAMILY, &top_k::FAMILY, &t_digest::FAMILY],
    &[
        &bloom::TYPE,
        &cuckoo::TYPE,
        &count_min::TYPE,
        &top_k::TYPE,
        &t_digest::TYPE,
        &legacy::BLOOM,
        &legacy::CUCKOO,
        &legacy::COUNT_MIN,
        &legacy::TOP_K,
    ],
);
