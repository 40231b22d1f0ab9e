//! The logs of Slotwise 0.1.0, whose commands made filters and sketches with other hashes.
//!
//! Later releases and Redis 8 add `startoffset` to an incremental file's line in the manifest. Redis 7
//! and Valkey do not, but their snapshots have another version than those of 0.1.0.

use std::io::Read;

use slotwise_dispatch::Shards;

use super::folder::Folder;
use super::loading::MAGICS;
use super::manifest::{Manifest, Part};
use crate::Persistence;

const SNAPSHOT_HEAD: &[u8] = b"REDIS0014";

/// Runs `load`, which loads `part`, and tells the commands whether 0.1.0 wrote that file.
pub(super) fn noting_writer<T>(
    shards: &Shards,
    folder: &Folder,
    part: &Part,
    load: impl FnOnce() -> T,
) -> T {
    if !part.is_bare || !began_as_legacy(shards, folder) {
        return load();
    }
    let note = |is_legacy| {
        shards.run_global(move |ctx| ctx.change_status(|it| it.is_loading_legacy_log = is_legacy));
    };
    note(true);
    let loaded = load();
    note(false);
    loaded
}

fn began_as_legacy(shards: &Shards, folder: &Folder) -> bool {
    let Manifest { base: Some(base), increments, .. } = folder.manifest() else {
        return false;
    };
    let head = || {
        let path = folder.locate(base).ok()?;
        let mut input = Persistence::of(shards.server()).disk().read(&path).ok()?;
        let mut head = [0; SNAPSHOT_HEAD.len()];
        input.reader.read_exact(&mut head).ok().map(|()| head)
    };
    let is_foreign =
        |head: &[u8]| head != SNAPSHOT_HEAD && MAGICS.iter().any(|magic| head.starts_with(magic));
    increments.first().is_some_and(|first| first.is_bare)
        && !head().is_some_and(|head| is_foreign(&head))
}
