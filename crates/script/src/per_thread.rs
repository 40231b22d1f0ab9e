//! A thread's private view of shared state, made anew whenever that state's generation changes.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::LocalKey;

/// A view, and the generation that it was made for.
pub(crate) type Slot<T> = RefCell<Option<(u64, Rc<T>)>>;

/// No two generations in a process are equal, so a view cannot be mistaken for another server's.
pub(crate) struct Generation(AtomicU64);

fn unique() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Default for Generation {
    fn default() -> Self {
        Self(AtomicU64::new(unique()))
    }
}

impl Generation {
    pub(crate) fn advance(&self) {
        self.0.store(unique(), Ordering::Release);
    }

    /// This thread's view. A paused script keeps its own view alive even once that view has been
    /// replaced.
    #[inline]
    pub(crate) fn view<T>(
        &self,
        slot: &'static LocalKey<Slot<T>>,
        make: impl FnOnce() -> T,
    ) -> Rc<T> {
        let current = self.0.load(Ordering::Acquire);
        slot.with_borrow_mut(|slot| match slot {
            Some((generation, view)) if *generation == current => Rc::clone(view),
            _ => Rc::clone(&slot.insert((current, Rc::new(make()))).1),
        })
    }
}
