//! Only one thread at a time runs a module's code, and it may have the engine to work on.
//!
//! The gate is taken after any shards, and whoever has it never waits for a shard. So it cannot
//! deadlock with a loan. It is re-entrant, as a module's call may well free another's value.

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::sync::mpsc;
use std::time::Duration;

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

/// Dropping it opens the gate, and then gives the shards back.
struct Loan {
    _turn: ReentrantMutexGuard<'static, ()>,
    _end: mpsc::Sender<()>,
}

thread_local! {
    static ENGINE: Cell<Option<Engine>> = const { Cell::new(None) };
    /// One for each lock that is not yet unlocked: `None` if the thread had its turn already.
    static LOANS: RefCell<Vec<Option<Loan>>> = const { RefCell::new(Vec::new()) };
}

/// Runs a module's code. Without an `engine`, the functions that need one fail.
pub(crate) fn enter<T>(engine: Option<&mut Context>, code: impl FnOnce() -> T) -> T {
    let _turn = MODULE_LOCK.lock();
    let outer = ENGINE.replace(engine.map(Engine::of));
    let result = code();
    ENGINE.set(outer);
    result
}

/// `None` if the module's code that is running on this thread was given no engine.
pub(crate) fn with_engine<T>(work: impl FnOnce(&mut Context) -> T) -> Option<T> {
    let mut engine = ENGINE.take()?;
    // SAFETY: it is set only while its owner waits, in `enter` or in the job of `lock`, and it has
    // been taken out, so that nothing which `work` calls can make a second reference.
    let result = work(unsafe { engine.0.as_mut() });
    ENGINE.set(Some(engine));
    Some(result)
}

/// Borrows all shards for a thread of the module's own. False if that took too long, or if
/// threads [must wait](background).
pub(crate) fn lock(patience: Option<Duration>) -> bool {
    if MODULE_LOCK.is_owned_by_current_thread() {
        LOANS.with_borrow_mut(|loans| loans.push(None));
        return true;
    }
    // With no room in the channel, the context is either received or never sent.
    let (lender, lent) = mpsc::sync_channel(0);
    let (end, ended) = mpsc::channel();
    crate::post(move |context| {
        background::attempt(context, |context| {
            if lender.send(Engine::of(context)).is_ok() {
                _ = ended.recv();
            }
        });
    });
    let Ok(engine) = lent.recv_timeout(patience.unwrap_or(Duration::MAX)) else {
        return false;
    };
    LOANS.with_borrow_mut(|loans| loans.push(Some(Loan { _turn: MODULE_LOCK.lock(), _end: end })));
    ENGINE.set(Some(engine));
    true
}

pub(crate) fn unlock() {
    if let Some(Some(_loan)) = LOANS.with_borrow_mut(Vec::pop) {
        ENGINE.set(None);
    }
}
