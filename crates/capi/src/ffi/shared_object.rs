//! Opening a module's shared object.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};

use super::{Status, module_lock};
use crate::context::{Callback, Ctx};

/// An open shared object. Dropping this closes the shared object, so none of its functions may be
/// kept for longer.
pub(crate) struct SharedObject {
    pub(crate) on_load: Callback,
    pub(crate) on_unload: Option<extern "C" fn(*const Ctx) -> Status>,
    _open: unix::Library,
}

impl SharedObject {
    pub(crate) fn open(path: &[u8]) -> Result<Self, libloading::Error> {
        // SAFETY: the operator vouches for the shared object, which runs its initialisers here. The
        // API fixes the types of the two functions.
        module_lock::enter(None, || unsafe {
            let open = unix::Library::open(Some(OsStr::from_bytes(path)), RTLD_NOW | RTLD_LOCAL)?;
            Ok(Self {
                on_load: *open.get(b"RedisModule_OnLoad")?,
                on_unload: open.get(b"RedisModule_OnUnload").ok().map(|symbol| *symbol),
                _open: open,
            })
        })
    }
}
