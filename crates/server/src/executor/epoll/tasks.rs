//! The tasks of one thread, and the queue of those that have been woken.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use slab::Slab;

use super::{Doorbell, RUNNING};

#[derive(Default)]
pub(super) struct Tasks(RefCell<State>);

#[derive(Default)]
struct State {
    slots: Slab<Slot>,
    woken: VecDeque<usize>,
    yielded: Vec<Waker>,
}

struct Slot {
    /// `None` while the task is polled, so that the task can wake and spawn others.
    task: Option<Task>,
    is_woken: bool,
}

struct Task {
    future: Pin<Box<dyn Future<Output = ()>>>,
    waker: Waker,
}

/// A waker may outlive its task, and then wakes the slot's next task for nothing.
struct TaskWaker {
    task: usize,
    home: Arc<Doorbell>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let woken_here = RUNNING.try_with(|running| {
            let core = running.get().filter(|core| Arc::ptr_eq(&core.doorbell, &self.home));
            core.map(|core| core.tasks.wake(self.task))
        });
        if woken_here != Ok(Some(())) {
            self.home.ring_for(self.task);
        }
    }
}

impl Tasks {
    pub(super) fn spawn(&self, future: Pin<Box<dyn Future<Output = ()>>>, home: &Arc<Doorbell>) {
        let State { slots, woken, .. } = &mut *self.0.borrow_mut();
        let waker = Arc::new(TaskWaker { task: slots.vacant_key(), home: Arc::clone(home) }).into();
        woken.push_back(slots.insert(Slot { task: Some(Task { future, waker }), is_woken: true }));
    }

    #[inline]
    pub(super) fn wake(&self, task: usize) {
        let State { slots, woken, .. } = &mut *self.0.borrow_mut();
        if slots.get_mut(task).is_some_and(|slot| !std::mem::replace(&mut slot.is_woken, true)) {
            woken.push_back(task);
        }
    }

    /// The task is queued behind those that the next events wake.
    pub(super) fn wake_after_events(&self, waker: &Waker) {
        self.0.borrow_mut().yielded.push(waker.clone());
    }

    pub(super) fn resume_yielded(&self) {
        let next = || self.0.borrow_mut().yielded.pop();
        std::iter::from_fn(next).for_each(Waker::wake);
    }

    pub(super) fn is_idle(&self) -> bool {
        let state = self.0.borrow();
        state.woken.is_empty() && state.yielded.is_empty()
    }

    /// Polls the woken tasks in order, then those that they woke, and so on.
    #[inline]
    pub(super) fn run(&self, passes: usize) {
        for _ in 0..passes {
            let count = self.0.borrow().woken.len();
            (0..count).for_each(|_| self.poll_next());
        }
    }

    #[inline]
    fn poll_next(&self) {
        let Some((key, mut task)) = self.0.borrow_mut().take_next() else {
            return;
        };
        if task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_pending() {
            self.0.borrow_mut().slots[key].task = Some(task);
        } else {
            self.0.borrow_mut().slots.remove(key);
        }
    }

    pub(super) fn drop_all(&self) {
        drop(self.0.take());
    }
}

impl State {
    /// `None` for a task that woke itself and then ended.
    #[inline]
    fn take_next(&mut self) -> Option<(usize, Task)> {
        let key = self.woken.pop_front()?;
        let slot = self.slots.get_mut(key)?;
        slot.is_woken = false;
        Some((key, slot.task.take()?))
    }
}
