//! The modules that `loadmodule` names.

use std::sync::Arc;

use anyhow::anyhow;
#[cfg(feature = "capi")]
pub(crate) use slotwise_capi::load as open;
use slotwise_dispatch::Shards;

use crate::problems::Problems;

#[cfg(not(feature = "capi"))]
pub(crate) fn open(_: &mut slotwise_engine::Context, _: &[&[u8]]) -> Result<(), String> {
    Err("this build lacks the Cargo feature `capi`".into())
}

/// Loads the modules. This must come before the data is loaded, which may have the modules' types.
pub(crate) fn load(shards: &Arc<Shards>, problems: &mut Problems) {
    #[cfg(feature = "capi")]
    slotwise_capi::serve(shards);
    for words in shards.server().settings().loadmodule.clone() {
        problems.note(shards.run_global(move |ctx| {
            let words: Vec<_> = words.iter().map(Vec::as_slice).collect();
            let path = words[0].escape_ascii();
            open(ctx, &words).map_err(|reason| anyhow!("cannot load module {path}: {reason}"))
        }));
    }
}
