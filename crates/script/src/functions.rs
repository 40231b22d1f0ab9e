//! The function libraries that FUNCTION LOAD has made known. They change only under a loan of all
//! shards.
//!
//! A thread loads a library into a Lua state of its own when the thread first calls one of the
//! library's functions. The separate states are invisible unless the library can carry something
//! from one call to the next, in a variable or a table of its top level. Such a library keeps one
//! state for all threads, as it would in Redis, and its calls roam, so they run one at a time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ahash::HashMap;
use parking_lot::Mutex;
use slotwise_engine::rdb::Text;
use slotwise_engine::{Context, Error, Outcome};

use crate::execution::memory_limit;
use crate::header;
use crate::per_thread::{Generation, Slot};
use crate::scope::{Pace, Scope};
use crate::usage::Usage;
use crate::vm::{Dialect, Handle, Loaded, Registration, Vm};

/// How long the top level of a library that a client sends may run.
const MAX_LOAD_TIME: Duration = Duration::from_millis(500);

pub(crate) struct Library {
    pub(crate) name: Vec<u8>,
    pub(crate) source: Box<[u8]>,
    pub(crate) functions: Vec<Function>,
    dialect: Dialect,
    /// The one state of a library that keeps something between calls.
    exclusive: Option<Mutex<Loaded>>,
    /// Set once the library is replaced or deleted, so that threads drop their states of it.
    is_retired: AtomicBool,
}

pub(crate) struct Function {
    pub(crate) registration: Registration,
    pub(crate) scope: Scope,
    pub(crate) pace: Pace,
    pub(crate) usage: Usage,
}

impl Library {
    /// Takes the `spare` state if it suits, and leaves one there if the library has no use for it.
    fn load(
        ctx: &Context,
        name: Vec<u8>,
        source: &[u8],
        dialect: Dialect,
        spare: &mut Option<Vm>,
    ) -> Outcome<Self> {
        let memory_limit = memory_limit(ctx);
        let vm = spare.take().filter(|vm| vm.suits(dialect, memory_limit));
        let vm = vm.unwrap_or_else(|| Vm::for_library(dialect));
        // A stored library met the deadline where it was first loaded, and this machine may be
        // slower.
        let deadline = (!ctx.is_replaying()).then(|| Instant::now() + MAX_LOAD_TIME);
        let (mut loaded, registrations) =
            Loaded::new(vm, header::code(source), dialect, memory_limit, deadline)?;
        if registrations.is_empty() {
            return Err(Error::new("ERR No functions registered"));
        }
        let scope_of = Scope::in_library(ctx.server().commands(), source, &mut loaded);
        let functions = registrations.into_iter().map(|registration| Function {
            scope: scope_of(&registration.name),
            pace: Pace::default(),
            usage: Usage::default(),
            registration,
        });
        let functions: Vec<_> = functions.collect();
        let exclusive = if matches!(functions[0].scope, Scope::Exclusive(_)) {
            Some(Mutex::new(loaded))
        } else {
            *spare = Some(loaded.unload()).filter(|vm| vm.suits(dialect, memory_limit));
            None
        };
        Ok(Self {
            name,
            source: source.into(),
            functions,
            dialect,
            exclusive,
            is_retired: AtomicBool::new(false),
        })
    }

    /// Functions are called by name in any letter case.
    fn folded_names(&self) -> impl Iterator<Item = Vec<u8>> {
        self.functions.iter().map(|function| function.registration.name.to_ascii_lowercase())
    }
}

#[derive(Default)]
pub(crate) struct Functions {
    registry: Mutex<Registry>,
    /// Advances when a library is retired. Threads cache only functions that exist, so a new
    /// library concerns none of them.
    generation: Generation,
    /// The state in which the last library was checked. A new one costs more than most libraries.
    spare: Mutex<Option<Vm>>,
}

/// What FUNCTION RESTORE does with the libraries that exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Policy {
    Flush,
    Append,
    Replace,
}

#[derive(Clone, Default)]
struct Registry {
    libraries: BTreeMap<Vec<u8>, Arc<Library>>,
    /// By folded name, a function's library and its index there.
    functions: HashMap<Vec<u8>, (Arc<Library>, usize)>,
}

impl Registry {
    /// Replaces and returns a library of the same name. Changes nothing if another library has one
    /// of the new functions.
    fn add(&mut self, library: Arc<Library>) -> Outcome<Option<Arc<Library>>> {
        for (function, folded) in library.functions.iter().zip(library.folded_names()) {
            if self.functions.get(&folded).is_some_and(|(owner, _)| owner.name != library.name) {
                return Err(Error::join(&[
                    b"ERR Function ",
                    &function.registration.name,
                    b" already exists",
                ]));
            }
        }
        let replaced = self.remove(&library.name);
        let entries = library
            .folded_names()
            .enumerate()
            .map(|(index, name)| (name, (Arc::clone(&library), index)));
        self.functions.extend(entries);
        self.libraries.insert(library.name.clone(), library);
        Ok(replaced)
    }

    fn remove(&mut self, name: &[u8]) -> Option<Arc<Library>> {
        let library = self.libraries.remove(name)?;
        library.folded_names().for_each(|name| _ = self.functions.remove(&name));
        Some(library)
    }
}

/// The functions that a thread has called in this generation, by name as registered.
type Cache = RefCell<HashMap<Vec<u8>, Callable>>;

struct CachedLibrary {
    library: Arc<Library>,
    idle: RefCell<Vec<Loaded>>,
}

/// A function as one thread sees it.
#[derive(Clone)]
pub(crate) struct Callable {
    cached: Rc<CachedLibrary>,
    index: usize,
}

thread_local! {
    static CACHE: Slot<Cache> = const { RefCell::new(None) };
    /// The libraries that this thread has called, by name. They last from generation to generation.
    static LIBRARIES: RefCell<HashMap<Vec<u8>, Rc<CachedLibrary>>> = RefCell::default();
}

impl Functions {
    /// Returns the library's name. The context must hold all shards.
    pub(crate) fn load(&self, ctx: &Context, source: &[u8], replace: bool) -> Outcome<Vec<u8>> {
        let is_taken = |name: &[u8]| !replace && self.registry.lock().libraries.contains_key(name);
        let dialect = if ctx.is_replaying() { Dialect::RedisOrValkey } else { Dialect::Redis };
        let library = self.compile(ctx, source, dialect, is_taken)?;
        let name = library.name.clone();
        let replaced = self.registry.lock().add(library)?;
        self.retire(replaced);
        Ok(name)
    }

    /// Loads several libraries, or none if one fails. The context must hold all shards.
    pub(crate) fn restore(&self, ctx: &Context, sources: &[Text], policy: Policy) -> Outcome {
        let mut incoming = Registry::default();
        for source in sources {
            let is_taken = |name: &[u8]| incoming.libraries.contains_key(name);
            // A dump may hold any library that was stored.
            incoming.add(self.compile(ctx, source, Dialect::RedisOrValkey, is_taken)?)?;
        }
        let mut merged = match policy {
            Policy::Flush => Registry::default(),
            Policy::Append | Policy::Replace => self.registry.lock().clone(),
        };
        for name in incoming.libraries.keys() {
            if merged.remove(name).is_some() && policy == Policy::Append {
                return Err(Error::join(&[b"ERR Library ", name, b" already exists"]));
            }
        }
        let mut retired = self.libraries();
        retired.retain(|library| !merged.libraries.contains_key(&library.name));
        incoming.libraries.into_values().try_for_each(|library| merged.add(library).map(drop))?;
        *self.registry.lock() = merged;
        self.retire(retired);
        Ok(())
    }

    /// Has all threads let go of libraries that have left the registry.
    fn retire(&self, libraries: impl IntoIterator<Item = Arc<Library>>) {
        for library in libraries {
            library.is_retired.store(true, Relaxed);
            self.generation.advance();
        }
    }

    fn compile(
        &self,
        ctx: &Context,
        source: &[u8],
        dialect: Dialect,
        is_taken: impl Fn(&[u8]) -> bool,
    ) -> Outcome<Arc<Library>> {
        let name = header::library_name(source)?;
        if is_taken(&name) {
            return Err(Error::join(&[b"ERR Library '", &name, b"' already exists"]));
        }
        Library::load(ctx, name, source, dialect, &mut self.spare.lock()).map(Arc::new)
    }

    pub(crate) fn delete(&self, library: &[u8]) -> Outcome {
        let removed = self.registry.lock().remove(library);
        self.retire([removed.ok_or(Error::new("ERR Library not found"))?]);
        Ok(())
    }

    pub(crate) fn flush(&self) {
        let Registry { libraries, .. } = std::mem::take(&mut *self.registry.lock());
        self.retire(libraries.into_values());
        *self.spare.lock() = None;
    }

    /// The function libraries, in order of name.
    pub(crate) fn libraries(&self) -> Vec<Arc<Library>> {
        self.registry.lock().libraries.values().cloned().collect()
    }

    pub(crate) fn library_count(&self) -> usize {
        self.registry.lock().libraries.len()
    }

    pub(crate) fn function_count(&self) -> usize {
        self.registry.lock().functions.len()
    }

    #[inline]
    pub(crate) fn named(&self, name: &[u8]) -> Option<Callable> {
        let cache = self.generation.view(&CACHE, || {
            LIBRARIES.with_borrow_mut(|libraries| {
                libraries.retain(|_, cached| !cached.library.is_retired.load(Relaxed));
            });
            Cache::default()
        });
        let known = cache.borrow().get(name).cloned();
        known.or_else(|| self.fetch(&cache, name))
    }

    #[cold]
    fn fetch(&self, cache: &Cache, name: &[u8]) -> Option<Callable> {
        let (library, index) =
            self.registry.lock().functions.get(&name.to_ascii_lowercase())?.clone();
        let cached = LIBRARIES.with_borrow_mut(|libraries| match libraries.get(&library.name) {
            // A planner may get here while the library is being replaced.
            Some(cached) if Arc::ptr_eq(&cached.library, &library) => Rc::clone(cached),
            _ => {
                let cached = Rc::new(CachedLibrary { library, idle: RefCell::default() });
                libraries.insert(cached.library.name.clone(), Rc::clone(&cached));
                cached
            }
        });
        let callable = Callable { cached, index };
        cache.borrow_mut().insert(callable.function().registration.name.clone(), callable.clone());
        Some(callable)
    }
}

impl Callable {
    #[inline]
    pub(crate) fn function(&self) -> &Function {
        &self.cached.library.functions[self.index]
    }

    /// Lends `run` a Lua state in which the function's library is loaded.
    #[inline]
    pub(crate) fn with_loaded(
        &self,
        memory_limit: usize,
        run: impl FnOnce(&mut Vm, Handle) -> Outcome,
    ) -> Outcome {
        let CachedLibrary { library, idle } = &*self.cached;
        let run = |loaded: &mut Loaded| run(&mut loaded.vm, loaded.handles[self.index]);
        if let Some(exclusive) = &library.exclusive {
            return run(&mut exclusive.lock());
        }
        let spare = idle.borrow_mut().pop();
        let mut loaded = match spare {
            Some(loaded) => loaded,
            // The library has loaded in time once, and its top level does the same every time.
            None => {
                let (vm, code) = (Vm::for_library(library.dialect), header::code(&library.source));
                let (mut loaded, _) = Loaded::new(vm, code, library.dialect, memory_limit, None)?;
                loaded.freeze();
                loaded
            }
        };
        let outcome = run(&mut loaded);
        idle.borrow_mut().push(loaded);
        outcome
    }
}
