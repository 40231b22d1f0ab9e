//! The folder and the threads of `stream-max-memory`.

use std::io;
use std::path::Path;
use std::sync::Arc;

use slotwise_engine::Server;
use slotwise_spill::Folder;

/// Must precede loading. Nothing is written until there is a limit.
pub(crate) fn start(server: &Server, folder: Arc<Folder>) -> io::Result<()> {
    if let Err(error) = Folder::remove_leftovers(Path::new(".")) {
        tracing::warn!(%error, "Cannot remove the left-over files of streams");
    }
    server.spill().attach(folder);
    server.spill().start_threads()
}
