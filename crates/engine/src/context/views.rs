//! What only some holders of a [`Context`] may do. Each view has all of the context's methods too.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::{Context, ContextInit};
use crate::{Effects, Server, SharedState};

/// The dispatcher's view. It says whose command runs next and at which position, lets a command
/// block, and does the work that no client asked for.
pub struct DispatchContext<'a>(Context<'a>);

/// The view of code that holds every shard, and so stops the whole server while it runs.
///
/// The users of this type are the global stops that change anything: the settings, the status, the
/// users, the role, whole databases, C modules, and the starts of snapshots.
pub struct GlobalContext<'c, 'a>(&'c mut Context<'a>);

impl<'a> DispatchContext<'a> {
    #[inline]
    pub fn new(init: ContextInit<'a>) -> Self {
        Self(Context::new(init))
    }

    /// Does `work` that needs no shard, and has no effects.
    #[inline]
    pub fn without_shards<T>(
        server: &Server,
        shared: &Arc<SharedState>,
        micros: u64,
        work: impl FnOnce(&mut DispatchContext) -> T,
    ) -> T {
        work(&mut DispatchContext::new(ContextInit {
            server,
            shards: &mut Vec::new(),
            shared,
            micros,
            seed: micros,
            effects: &mut Effects::default(),
            logs_writes: false,
            scheduler: None,
        }))
    }
}

impl<'a> Context<'a> {
    /// # Panics
    /// Unless every shard is held, as it is for a command flagged `GLOBAL`.
    #[track_caller]
    pub fn global(&mut self) -> GlobalContext<'_, 'a> {
        assert!(self.holds_everything(), "this needs a loan of all shards");
        GlobalContext(self)
    }
}

impl<'a> Deref for DispatchContext<'a> {
    type Target = Context<'a>;

    #[inline(always)]
    fn deref(&self) -> &Context<'a> {
        &self.0
    }
}

impl DerefMut for DispatchContext<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<'a> Deref for GlobalContext<'_, 'a> {
    type Target = Context<'a>;

    fn deref(&self) -> &Context<'a> {
        self.0
    }
}

impl DerefMut for GlobalContext<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.0
    }
}
