//! The built-in modules, each behind a Cargo feature.

use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::module::Module;

#[rustfmt::skip]
#[cfg_attr(not(feature = "search"), expect(unused_variables))]
pub(crate) fn built_in(settings: &Settings) -> Vec<&'static Module> {
    let modules: &[Option<&'static Module>] = &[
        #[cfg(feature = "json")] Some(&slotwise_json::MODULE),
        #[cfg(feature = "probabilistic")] Some(&slotwise_probabilistic::MODULE),
        #[cfg(feature = "search")] crate::search::module(settings),
        #[cfg(feature = "timeseries")] Some(&slotwise_timeseries::MODULE),
        #[cfg(feature = "vectorset")] Some(&slotwise_vectorset::MODULE),
    ];
    modules.iter().flatten().copied().collect()
}

#[cfg_attr(not(feature = "search"), expect(unused_variables))]
pub(crate) fn finish_loading(shards: &Shards) {
    #[cfg(feature = "search")]
    crate::search::index_loaded_keys(shards);
}
