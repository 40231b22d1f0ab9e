//! The scripts that EVAL and SCRIPT LOAD have made known.
//!
//! One registry serves all threads. Each thread caches the scripts that it has met, and compiles
//! them in its own Lua states when it first runs them. A thread has more than one state only if a
//! script has begun while another was paused. A cache is never pruned: it is dropped whole after a
//! flush, and after every [`MAX_EVICTABLE`] evictions.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use ahash::HashMap;
use parking_lot::Mutex;
use slotwise_engine::{CommandTable, Context, Error, Outcome};

use crate::digest::Digest;
use crate::execution;
use crate::header::{self, Flags};
use crate::per_thread::{Generation, Slot};
use crate::recent_proofs::RecentProofs;
use crate::scope::{Pace, Scope};
use crate::usage::Usage;
use crate::vm::{Handle, Vm};

/// How many of the scripts that only EVAL has brought are kept.
const MAX_EVICTABLE: usize = 500;

pub(crate) struct Script {
    pub(crate) digest: Digest,
    pub(crate) source: Arc<[u8]>,
    /// `None` without a `#!` line.
    pub(crate) flags: Option<Flags>,
    pub(crate) scope: Scope,
    pub(crate) pace: Pace,
    pub(crate) usage: Usage,
    /// The value of [`Scripts::arrivals`] at the script's last run.
    last_run: AtomicU64,
    is_evicted: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Scripts {
    registry: Mutex<Registry>,
    generation: Generation,
    proofs: RecentProofs,
    /// Counts new scripts. As the clock for eviction, this count lets most runs write nothing
    /// shared.
    arrivals: AtomicU64,
}

#[derive(Default)]
struct Registry {
    by_digest: HashMap<Digest, Arc<Script>>,
    /// The scripts that only EVAL has brought, oldest first.
    evictable: Vec<Arc<Script>>,
    evictions: usize,
    /// How many of the evictions came before CONFIG RESETSTAT.
    evictions_at_reset: usize,
}

#[derive(Default)]
struct Cache {
    by_digest: RefCell<HashMap<Digest, Rc<Cached>>>,
    /// The latest that was found by its digest. Planning asks for it, and then the call does.
    latest: RefCell<Option<Rc<Cached>>>,
    by_source: RefCell<HashMap<Arc<[u8]>, Rc<Cached>>>,
    next_number: Cell<usize>,
    #[expect(clippy::vec_box, reason = "one is taken out and put back for every run")]
    idle: RefCell<Vec<Box<Interpreter>>>,
}

pub(crate) struct Cached {
    pub(crate) script: Arc<Script>,
    /// The script's index in [`Interpreter::compiled`].
    number: usize,
}

struct Interpreter {
    vm: Vm,
    compiled: Vec<Option<Handle>>,
}

thread_local! {
    static CACHE: Slot<Cache> = const { RefCell::new(None) };
}

/// The scripts as one thread sees them.
pub(crate) struct View<'a> {
    shared: &'a Scripts,
    cache: Rc<Cache>,
}

impl Scripts {
    #[inline]
    pub(crate) fn view(&self) -> View<'_> {
        View { shared: self, cache: self.generation.view(&CACHE, Cache::default) }
    }

    pub(crate) fn count(&self) -> usize {
        self.registry.lock().by_digest.len()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Script>> {
        self.registry.lock().by_digest.values().cloned().collect()
    }

    /// The bytes that the known scripts take outside Lua.
    pub(crate) fn memory(&self) -> usize {
        let registry = self.registry.lock();
        registry.by_digest.values().map(|script| size_of::<Script>() + script.source.len()).sum()
    }

    pub(crate) fn evictions(&self) -> usize {
        let registry = self.registry.lock();
        registry.evictions - registry.evictions_at_reset
    }

    pub(crate) fn reset_evictions(&self) {
        let mut registry = self.registry.lock();
        registry.evictions_at_reset = registry.evictions;
    }

    pub(crate) fn flush(&self) {
        let mut registry = self.registry.lock();
        (registry.by_digest, registry.evictable) = Default::default();
        self.generation.advance();
    }

    /// The scope of a source that is not known, and that does not become known by this.
    #[cold]
    pub(crate) fn prove(&self, commands: &CommandTable, digest: Digest, source: &[u8]) -> Scope {
        self.proofs.get_or_prove(digest, || Scope::of_script(commands, source))
    }

    /// Keeps a script until the next flush.
    pub(crate) fn pin(&self, script: &Arc<Script>) {
        let mut registry = self.registry.lock();
        registry.evictable.retain(|other| other.digest != script.digest);
        registry.by_digest.entry(script.digest).or_insert_with(|| {
            // The script has been evicted since the caller found it.
            script.is_evicted.store(false, Relaxed);
            Arc::clone(script)
        });
    }

    /// Returns the script that is registered, which is another thread's copy if that thread came
    /// first.
    fn register(&self, script: Script, evictable: bool) -> Arc<Script> {
        let registry = &mut *self.registry.lock();
        if let Some(known) = registry.by_digest.get(&script.digest) {
            return Arc::clone(known);
        }
        script.last_run.store(self.arrivals.fetch_add(1, Relaxed), Relaxed);
        let script = Arc::new(script);
        if evictable {
            if registry.evictable.len() == MAX_EVICTABLE {
                self.evict(registry);
            }
            registry.evictable.push(Arc::clone(&script));
        }
        registry.by_digest.insert(script.digest, Arc::clone(&script));
        script
    }

    fn evict(&self, registry: &mut Registry) {
        let stalest = (0..MAX_EVICTABLE)
            .min_by_key(|&index| registry.evictable[index].last_run.load(Relaxed));
        let script = registry.evictable.remove(stalest.unwrap_or_default());
        script.is_evicted.store(true, Relaxed);
        registry.by_digest.remove(&script.digest);
        registry.evictions += 1;
        if registry.evictions.is_multiple_of(MAX_EVICTABLE) {
            self.generation.advance();
        }
    }
}

impl View<'_> {
    #[inline]
    pub(crate) fn named(&self, digest: &[u8]) -> Option<Rc<Cached>> {
        let mut latest = self.cache.latest.borrow_mut();
        let digits: &[u8; 40] = digest.try_into().ok()?;
        current(latest.as_ref().filter(|cached| cached.script.digest.is(digits))).or_else(|| {
            *latest =
                self.cached(Digest::verbatim(digits)).or_else(|| self.named_in_any_case(digest));
            latest.clone()
        })
    }

    #[cold]
    fn named_in_any_case(&self, digest: &[u8]) -> Option<Rc<Cached>> {
        let digest = Digest::parse(digest)?;
        self.cached(digest).or_else(|| self.fetch(digest))
    }

    #[inline]
    fn cached(&self, digest: Digest) -> Option<Rc<Cached>> {
        current(self.cache.by_digest.borrow().get(&digest))
    }

    /// The script with this source, or else the digest that it would have.
    #[inline]
    pub(crate) fn with_source(&self, source: &[u8]) -> Result<Rc<Cached>, Digest> {
        if let Some(cached) = current(self.cache.by_source.borrow().get(source)) {
            return Ok(cached);
        }
        let digest = Digest::of(source);
        self.fetch(digest).ok_or(digest)
    }

    #[cold]
    fn fetch(&self, digest: Digest) -> Option<Rc<Cached>> {
        let script = Arc::clone(self.shared.registry.lock().by_digest.get(&digest)?);
        Some(self.remember(script, self.cache.new_number()))
    }

    fn remember(&self, script: Arc<Script>, number: usize) -> Rc<Cached> {
        let (digest, source) = (script.digest, Arc::clone(&script.source));
        let cached = Rc::new(Cached { script, number });
        self.cache.by_digest.borrow_mut().insert(digest, Rc::clone(&cached));
        self.cache.by_source.borrow_mut().insert(source, Rc::clone(&cached));
        cached
    }

    /// The script with this source, which is added if it is new.
    #[inline]
    pub(crate) fn get_or_add(
        &self,
        ctx: &Context,
        source: &[u8],
        evictable: bool,
    ) -> Outcome<Rc<Cached>> {
        self.with_source(source).or_else(|digest| self.add(ctx, digest, source, evictable))
    }

    /// Compiles and registers a script, and proves it unless planning has.
    #[cold]
    fn add(
        &self,
        ctx: &Context,
        digest: Digest,
        source: &[u8],
        evictable: bool,
    ) -> Outcome<Rc<Cached>> {
        let flags = header::script_flags(source)?;
        let memory_limit = execution::memory_limit(ctx);
        let number = self.cache.with_interpreter(|interpreter| {
            let handle = interpreter.compile(source, memory_limit)?;
            let number = self.cache.new_number();
            *interpreter.slot(number) = Some(handle);
            Outcome::Ok(number)
        })?;
        let script = Script {
            digest,
            source: source.into(),
            flags,
            scope: self.shared.prove(ctx.server().commands(), digest, source),
            pace: Pace::default(),
            usage: Usage::default(),
            last_run: AtomicU64::new(0),
            is_evicted: AtomicBool::new(false),
        };
        Ok(self.remember(self.shared.register(script, evictable), number))
    }

    /// Makes a script the last to be evicted.
    #[inline]
    pub(crate) fn touch(&self, script: &Script) {
        let now = self.shared.arrivals.load(Relaxed);
        if script.last_run.load(Relaxed) != now {
            script.last_run.store(now, Relaxed);
        }
    }

    /// Lends `run` a Lua state in which the script is compiled.
    #[inline]
    pub(crate) fn with_compiled(
        &self,
        cached: &Cached,
        memory_limit: usize,
        run: impl FnOnce(&mut Vm, Handle) -> Outcome,
    ) -> Outcome {
        self.touch(&cached.script);
        self.cache.with_interpreter(|interpreter| {
            let handle = match *interpreter.slot(cached.number) {
                Some(handle) => handle,
                None => {
                    let handle = interpreter.compile(&cached.script.source, memory_limit)?;
                    *interpreter.slot(cached.number).insert(handle)
                }
            };
            run(&mut interpreter.vm, handle)
        })
    }
}

#[inline]
fn current(cached: Option<&Rc<Cached>>) -> Option<Rc<Cached>> {
    cached.filter(|cached| !cached.script.is_evicted.load(Relaxed)).cloned()
}

impl Cache {
    fn new_number(&self) -> usize {
        self.next_number.replace(self.next_number.get() + 1)
    }

    #[inline]
    fn with_interpreter<T>(&self, work: impl FnOnce(&mut Interpreter) -> T) -> T {
        let idle = self.idle.borrow_mut().pop();
        let mut interpreter = idle.unwrap_or_else(|| {
            Box::new(Interpreter { vm: Vm::for_scripts(), compiled: Vec::new() })
        });
        let result = work(&mut interpreter);
        self.idle.borrow_mut().push(interpreter);
        result
    }
}

impl Interpreter {
    #[inline]
    fn slot(&mut self, number: usize) -> &mut Option<Handle> {
        if number >= self.compiled.len() {
            self.compiled.resize(number + 1, None);
        }
        &mut self.compiled[number]
    }

    fn compile(&mut self, source: &[u8], memory_limit: usize) -> Outcome<Handle> {
        let compiled = self.vm.compile(header::code(source), memory_limit);
        compiled.map_err(|message| {
            Error::join(&[b"ERR Error compiling script (new function): ", &message])
        })
    }
}
