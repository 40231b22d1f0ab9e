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
//! Every write is propagated as it was called, so it must give the same bytes on any machine and in
//! any later release. Chance therefore comes only from `hash`, and no result rests on a function
//! such as `ln` or `powi`, whose last digit varies between platforms.

mod bloom;
mod common;
mod count_min;
mod cuckoo;
mod filter;
mod grid;
mod hash;
mod t_digest;
#[cfg(test)]
mod tests;
mod top_k;

use slotwise_engine::module::Module;

pub static MODULE: Module = Module::new(
    "bf",
    80800,
    &[&bloom::FAMILY, &cuckoo::FAMILY, &count_min::FAMILY, &top_k::FAMILY, &t_digest::FAMILY],
    &[&bloom::TYPE, &cuckoo::TYPE, &count_min::TYPE, &top_k::TYPE, &t_digest::TYPE],
);
