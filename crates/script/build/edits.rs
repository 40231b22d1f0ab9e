//! What sets this Lua apart from stock 5.1.5.

/// Replaces the one occurrence of `find` in `file` with `put`, in which `$0` stands for `find`.
pub(crate) struct Edit {
    pub(crate) file: &'static str,
    pub(crate) find: &'static str,
    pub(crate) put: &'static str,
}

pub(crate) const EDITS: &[Edit] = &[];
