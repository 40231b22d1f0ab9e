//! The built-in modules, each behind a Cargo feature.

use slotwise_engine::module::Module;

#[rustfmt::skip]
pub(crate) static BUILT_IN: &[&Module] = &[
    #[cfg(feature = "json")] &slotwise_json::MODULE,
    #[cfg(feature = "probabilistic")] &slotwise_probabilistic::MODULE,
    #[cfg(feature = "timeseries")] &slotwise_timeseries::MODULE,
    #[cfg(feature = "vectorset")] &slotwise_vectorset::MODULE,
];
