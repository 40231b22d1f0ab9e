//! Timers. A thread sleeps until the first timer is due, and has that timer fired under a loan of
//! all shards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use slotwise_engine::{Caller, Context};

use crate::background;
use crate::context::{CallKind, Ctx};
use crate::ffi::{Handle, Opaque, Out, Status, module_lock};
use crate::module::Module;

exports! {
    CreateTimer = create,
    StopTimer = stop,
    GetTimerInfo = describe,
}

/// A century, which no clock overflows with.
const MAX_PERIOD: i64 = 100 * 365 * 24 * 60 * 60 * 1000;

static TIMERS: Mutex<Timers> =
    Mutex::new(Timers { by_id: BTreeMap::new(), by_time: BTreeSet::new(), last_id: 0 });
static CHANGED: Condvar = Condvar::new();

struct Timers {
    by_id: BTreeMap<u64, Timer>,
    by_time: BTreeSet<(Instant, u64)>,
    last_id: u64,
}

struct Timer {
    module: Option<Arc<Module>>,
    db: u16,
    due: Instant,
    callback: extern "C" fn(*const Ctx, Opaque),
    data: Opaque,
}

impl Timer {
    fn belongs_to(&self, module: Option<&Arc<Module>>) -> bool {
        self.module.as_ref().map(Arc::as_ptr) == module.map(Arc::as_ptr)
    }
}

impl Timers {
    fn remove(&mut self, id: u64) -> Option<Timer> {
        self.by_id.remove(&id).inspect(|timer| _ = self.by_time.remove(&(timer.due, id)))
    }

    fn take_due(&mut self, now: Instant) -> Option<Timer> {
        let &(_, id) = self.by_time.first().filter(|(due, _)| *due <= now)?;
        self.remove(id)
    }

    fn own(&self, ctx: &Ctx, id: u64) -> Option<&Timer> {
        self.by_id.get(&id).filter(|timer| timer.belongs_to(ctx.module.as_ref()))
    }
}

pub(crate) fn any_of(module: &Arc<Module>) -> bool {
    TIMERS.lock().by_id.values().any(|timer| timer.belongs_to(Some(module)))
}

pub(crate) fn stop_all_of(module: &Arc<Module>) {
    let Timers { by_id, by_time, .. } = &mut *TIMERS.lock();
    by_id.retain(|_, timer| !timer.belongs_to(Some(module)));
    by_time.retain(|(_, id)| by_id.contains_key(id));
}

fn keep_time() {
    let mut timers = TIMERS.lock();
    loop {
        match timers.by_time.first() {
            None => CHANGED.wait(&mut timers),
            Some(&(due, _)) if due > Instant::now() => _ = CHANGED.wait_until(&mut timers, due),
            Some(_) => MutexGuard::unlocked(&mut timers, || {
                let fire = |engine: &mut Context| background::attempt(engine, fire_due);
                if !crate::shards().run(crate::server().all_shards(), fire) {
                    std::thread::sleep(background::RETRY_INTERVAL);
                }
            }),
        }
    }
}

/// Timers that the callbacks create wait for the next loan.
fn fire_due(engine: &mut Context) {
    crate::judge_memory(engine);
    let now = Instant::now();
    let next = || TIMERS.lock().take_due(now);
    while let Some(Timer { module, db, callback, data, .. }) = next() {
        let ctx = Ctx::new(module, CallKind::Other, Caller { db, ..Caller::default() }, None);
        module_lock::enter(Some(engine), || callback(Arc::as_ptr(&ctx), data));
    }
}

extern "C" fn create(
    ctx: Handle<Ctx>,
    period: i64,
    callback: extern "C" fn(*const Ctx, Opaque),
    data: Opaque,
) -> u64 {
    static START: Once = Once::new();
    START.call_once(|| {
        let thread = std::thread::Builder::new().name("module-timers".into());
        thread.spawn(keep_time).expect("a thread can be started");
    });
    let due = Instant::now() + Duration::from_millis(period.clamp(0, MAX_PERIOD).cast_unsigned());
    let mut timers = TIMERS.lock();
    timers.last_id += 1;
    let (id, module, db) = (timers.last_id, ctx.module.clone(), ctx.caller().db);
    timers.by_id.insert(id, Timer { module, db, due, callback, data });
    timers.by_time.insert((due, id));
    CHANGED.notify_one();
    id
}

extern "C" fn stop(ctx: Handle<Ctx>, id: u64, data: Out<Opaque>) -> Status {
    Status::of(|| {
        let mut timers = TIMERS.lock();
        timers.own(&ctx, id)?;
        timers.remove(id).map(|timer| data.set(timer.data))
    })
}

extern "C" fn describe(
    ctx: Handle<Ctx>,
    id: u64,
    remaining: Out<u64>,
    data: Out<Opaque>,
) -> Status {
    Status::of(|| {
        TIMERS.lock().own(&ctx, id).map(|timer| {
            remaining.set(timer.due.saturating_duration_since(Instant::now()).as_millis() as u64);
            data.set(timer.data);
        })
    })
}
