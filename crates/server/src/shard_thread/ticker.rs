//! The task that ticks the worker whenever it has input, mail or a timer that is due.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use slotwise_dispatch::{NextTick, Shards, Worker};

use super::{Shared, socket_task};
use crate::deputy;
use crate::executor::Executor;

pub(super) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub(super) async fn run<E: Executor>(shared: Rc<Shared>, shards: Arc<Shards>) {
    let mut alarm = pin!(E::sleep(Duration::ZERO));
    let mut alarm_at = None;
    loop {
        slotwise_heap::release_pages_if_asked();
        shared.needs_tick.set(false);
        let next = shared.tick_and_log(&shards);
        let arrivals = || shared.worker.borrow_mut().take_arrival();
        for (key, luggage) in std::iter::from_fn(arrivals) {
            socket_task::resume::<E>(Rc::clone(&shared), key, luggage);
        }
        let NextTick::At(at) = next else {
            shared.yield_until_tick::<E>().await;
            continue;
        };
        // An alarm that rings too early only causes a spare tick, which is cheaper than moving it.
        if alarm_at.is_none_or(|set_for| at < set_for) {
            alarm.set(E::sleep(Duration::from_millis(at).saturating_sub(unix_time())));
            alarm_at = Some(at);
        }
        let mut has_waited = false;
        poll_fn(|cx| {
            if shared.needs_tick.get() || shared.worker.borrow().has_mail(cx.waker()) {
                return Poll::Ready(());
            }
            if alarm.as_mut().poll(cx).is_ready() {
                alarm_at = None;
                return Poll::Ready(());
            }
            has_waited = true;
            shared.ticker.get_or_init(|| cx.waker().clone());
            Poll::Pending
        })
        .await;
        if shared.has_throttled.take() || !has_waited {
            // One socket, or other threads, could otherwise keep this thread from all other
            // sockets.
            shared.yield_until_tick::<E>().await;
        }
    }
}

impl Shared {
    /// A thread that serves all the busy connections also writes their log, since nothing would run
    /// beside the log's own thread.
    #[inline]
    fn tick_and_log(&self, shards: &Shards) -> NextTick {
        let worker = &mut *self.worker.borrow_mut();
        if !(self.is_lively.get() && self.packing.has_one_host()) {
            return self.tick(worker);
        }
        let (next, unwritten) = slotwise_persist::aof::hold_back(|| self.tick(worker));
        let Some(unwritten) = unwritten else {
            return next;
        };
        unwritten.write(shards);
        // The replies that the write has released must leave before more requests are read.
        self.tick(worker)
    }

    pub(super) fn tick(&self, worker: &mut Worker) -> NextTick {
        self.unticked.set(0);
        let (meter, start) = (&mut *self.meter.borrow_mut(), unix_time());
        let is_packed = self.hosts().is_some();
        worker.spare_wake_ups(is_packed);
        worker.delegate(is_packed || self.guests.borrow().need_deputies(start));
        let next = worker.tick(start.as_micros() as u64);
        if let Some(window) = meter.count_tick(start..unix_time()) {
            self.packing.review(self.thread, &window, Instant::now());
            self.is_lively.set(meter.is_lively());
        }
        if let needless @ 1.. = deputy::take_needless() {
            let guests = &mut *self.guests.borrow_mut();
            if guests.are_too_many(needless, start) {
                guests.dismiss(start, self.packing.spread_after_misjudging(Instant::now()));
            }
        }
        next
    }

    /// Follows a read. Much input is dealt with at once, while it is still in cache.
    #[inline]
    pub(super) fn note_input(&self, worker: &mut Worker, len: usize) {
        self.meter.borrow_mut().count_read();
        self.unticked.update(|unticked| unticked + len);
        if self.unticked.get() >= worker.bytes_per_tick() {
            self.tick(worker);
        }
        self.request_tick();
    }
}
