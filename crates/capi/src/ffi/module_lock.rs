//! The module lock: only one thread at a time runs a module's code, and that thread may have the
//! engine to work on.
//!
//! The lock is taken after any shards, and its holder never waits for a shard. So the lock cannot
//! deadlock with a loan. The lock is re-entrant, as one module's call may well free another
//! module's value.

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::time::Duration;

use crossbeam_channel::{Sender, bounded};
use parking_lot::{ReentrantMutex, ReentrantMutexGuard};
use slotwise_engine::Context;

use crate::background;

static MODULE_LOCK: ReentrantMutex<()> = ReentrantMutex::new(());

/// A context that holds all shards, and whose owner is waiting for this thread to be done with it.
#[derive(Clone, Copy)]
struct Engine(NonNull<Context<'static>>);

// SAFETY: the owner does nothing until the context is handed back, and the channels that carry it
// order the two threads' uses. A job's context refers to nothing that is bound to its thread.
unsafe impl Send for Engine {}

impl Engine {
    fn of(context: &mut Context) -> Self {
        Self(NonNull::from(context).cast())
    }
}

/// Dropping a loan releases the module lock, and then gives the shards back.
struct Loan {
    _guard: ReentrantMutexGuard<'static, ()>,
    _end: Sender<()>,
}

thread_local! {
    static ENGINE: Cell<Option<Engine>> = const { Cell::new(None) };
    /// One entry for each `lock` that is not yet unlocked: `None` if the thread held the module
    /// lock already.
    static LOANS: RefCell<Vec<Option<Loan>>> = const { RefCell::new(Vec::new()) };
}

/// Runs a module's code. Without an `engine`, the functions that need one fail.
pub(crate) fn enter<T>(engine: Option<&mut Context>, code: impl FnOnce() -> T) -> T {
    let _guard = MODULE_LOCK.lock();
    let outer = ENGINE.replace(engine.map(Engine::of));
    let result = code();
    ENGINE.set(outer);
    result
}

/// `None` if the module's code that is running on this thread was given no engine.
pub(crate) fn with_engine<T>(work: impl FnOnce(&mut Context) -> T) -> Option<T> {
    let mut engine = ENGINE.take()?;
    // SAFETY: the pointer is set only while its owner waits, in `enter` or in the job of `lock`,
    // and it has been taken out, so that nothing which `work` calls can make a second reference.
    let result = work(unsafe { engine.0.as_mut() });
    ENGINE.set(Some(engine));
    Some(result)
}

/// Borrows all shards for a thread of the module's own. False if that took too long, or if
/// threads [must wait](background).
pub(crate) fn lock(timeout: Option<Duration>) -> bool {
    if MODULE_LOCK.is_owned_by_current_thread() {
        LOANS.with_borrow_mut(|loans| loans.push(None));
        return true;
    }
    // With no room in the channel, the context is either received or never sent. The job waits on
    // purpose: that wait is the loan.
    let (lender, lent) = bounded(0);
    let (end, ended) = bounded(1);
    crate::post(move |context| {
        background::attempt(context, |context| {
            context.as_latency_event("module-acquire-GIL", |context| {
                if lender.send(Engine::of(context)).is_ok() {
                    _ = ended.recv();
                }
            });
        });
    });
    let Ok(engine) = lent.recv_timeout(timeout.unwrap_or(Duration::MAX)) else {
        return false;
    };
    LOANS.with_borrow_mut(|loans| loans.push(Some(Loan { _guard: MODULE_LOCK.lock(), _end: end })));
    ENGINE.set(Some(engine));
    true
}

pub(crate) fn unlock() {
    if let Some(Some(_loan)) = LOANS.with_borrow_mut(Vec::pop) {
        ENGINE.set(None);
    }
}
