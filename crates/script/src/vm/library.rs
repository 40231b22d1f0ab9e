//! Loads a library of functions into a state of its own.
//!
//! The top level sees only a small `redis` table, with no clock and no randomness, so loading the
//! same code again on another thread registers the same functions in the same order.

use std::ffi::{c_int, c_void};
use std::mem;
use std::time::Instant;

use ahash::HashSet;
use slotwise_engine::{Error, Outcome};

use super::ffi::*;
use super::{ENTER_SLOT, FUEL, Flavor, HANDLER_SLOT, Handle, Vm, errors, redis, sandbox, side};
use crate::header::{Flags, INVALID_NAME, is_valid_name};

/// A state that is larger than this with its garbage is not used for another library.
const MAX_SPARE_SIZE: usize = 256 << 10;

pub(crate) struct Registration {
    pub(crate) name: Vec<u8>,
    pub(crate) description: Option<Vec<u8>>,
    pub(crate) flags: Flags,
}

/// Which names a library may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Redis,
    /// Also `server`, and the constants that give Valkey's name and version.
    RedisOrValkey,
}

/// A library in one state.
pub(crate) struct Loaded {
    pub(crate) vm: Vm,
    /// The library's functions, in the order of registration.
    pub(crate) handles: Vec<Handle>,
}

#[derive(Default)]
pub(super) struct Loading {
    deadline: Option<Instant>,
    timed_out: bool,
    registrations: Vec<Registration>,
    handles: Vec<Handle>,
    /// The registered names, in lower case.
    names: HashSet<Vec<u8>>,
}

impl Dialect {
    fn flavor(self) -> Flavor {
        match self {
            Self::Redis => Flavor::Library,
            Self::RedisOrValkey => Flavor::PortableLibrary,
        }
    }
}

impl Vm {
    pub(crate) fn for_library(dialect: Dialect) -> Self {
        Self::new(dialect.flavor())
    }

    /// Whether a state that was [unloaded](Loaded::unload) can stand in for a new one.
    pub(crate) fn suits(&self, dialect: Dialect, memory_limit: usize) -> bool {
        // SAFETY: `side` lives as long as `self`.
        let flavor = unsafe { (*self.side).flavor };
        flavor == dialect.flavor() && self.memory_used() <= MAX_SPARE_SIZE.min(memory_limit / 64)
    }
}

impl Loaded {
    /// Runs a library's top level in a state that was made for `dialect`, and holds no library.
    pub(crate) fn new(
        mut vm: Vm,
        code: &[u8],
        dialect: Dialect,
        memory_limit: usize,
        deadline: Option<Instant>,
    ) -> Outcome<(Self, Vec<Registration>)> {
        let (state, side) = (vm.state, vm.side);
        let chunk = vm
            .compile_as(c"@user_function", code, memory_limit)
            .map_err(|message| Error::join(&[b"ERR Error compiling function: ", &message]))?;
        // SAFETY: the module's rules. Only the limited part can raise an error.
        unsafe {
            push_loading_globals(state, dialect);
            let globals = lua_gettop(state);
            lua_rawgeti_(state, LUA_REGISTRYINDEX, chunk.0);
            luaL_unref(state, LUA_REGISTRYINDEX, chunk.0);
            lua_pushvalue(state, globals);
            lua_setfenv(state, -2);
            (*side).loading = Some(Loading { deadline, ..Loading::default() });
            let status = vm.limited(memory_limit, |state| {
                lua_setfuel(state, FUEL, Some(refuel));
                lua_pcall(state, 0, 0, HANDLER_SLOT)
            });
            let Loading { timed_out, registrations, handles, .. } =
                (*side).loading.take().unwrap_or_default();
            if status != 0 {
                let message = if timed_out {
                    b"ERR FUNCTION LOAD timeout".into()
                } else {
                    errors::message(state, status)
                };
                return Err(Error::join(&[b"ERR Error registering functions: ", &message]));
            }
            grant_all_globals(state, globals);
            lua_settop(state, ENTER_SLOT);
            Ok((Self { vm, handles }, registrations))
        }
    }

    /// Gives back the state, in which all of the library is then garbage: a top level has globals of
    /// its own, and reaches nothing else that it could change. No function may have been called.
    pub(crate) fn unload(self) -> Vm {
        for handle in self.handles {
            // SAFETY: the module's rules, with no limit in force.
            unsafe { luaL_unref(self.vm.state, LUA_REGISTRYINDEX, handle.0) };
        }
        self.vm
    }

    /// A line through which one call could leave something for the next: the line of a function
    /// that assigns to a variable of the top level, or `changes_tables` if a function sees a table
    /// made there.
    pub(crate) fn line_keeping_state(&mut self, changes_tables: Option<u32>) -> Option<u32> {
        self.search(|_| changes_tables)
    }

    /// Makes the tables of the top level read-only, for a library that keeps no state. A fault in
    /// the proof of that is then an error, and never a change that only one thread sees.
    pub(crate) fn freeze(&mut self) {
        self.search(|state| {
            // SAFETY: a table is on top.
            unsafe { lua_setfrozen(state, -1, 1) };
            None
        });
    }

    /// Walks on until it has a line to blame. `on_table` is called with each table on top.
    fn search(&mut self, on_table: impl Fn(State) -> Option<u32>) -> Option<u32> {
        let state = self.vm.state;
        let mut search = Search { state, seen: HashSet::default(), pending: Vec::new() };
        let mut line = None;
        // SAFETY: the module's rules, with no limit in force.
        unsafe {
            for handle in self.handles.iter().rev() {
                lua_rawgeti_(state, LUA_REGISTRYINDEX, handle.0);
                search.pop_and_note();
            }
            while let (None, Some(reference)) = (line, search.pending.pop()) {
                lua_rawgeti_(state, LUA_REGISTRYINDEX, reference);
                luaL_unref(state, LUA_REGISTRYINDEX, reference);
                line = match lua_type(state, -1) {
                    LUA_TTABLE => on_table(state).or_else(|| search.table()),
                    _ => search.function(),
                };
                lua_settop(state, ENTER_SLOT);
            }
        }
        line
    }
}

/// A walk over all that a library's functions lead to. A library's top level can set no metatable.
struct Search {
    state: State,
    seen: HashSet<*const c_void>,
    /// The values still to visit, as references in Lua's registry.
    pending: Vec<c_int>,
}

impl Search {
    unsafe fn pop_and_note(&mut self) {
        let state = self.state;
        // SAFETY: the module's rules, with no limit in force.
        unsafe {
            let may_change = match lua_type(state, -1) {
                LUA_TTABLE => lua_isfrozen(state, -1) == 0,
                kind => kind == LUA_TFUNCTION,
            };
            if may_change && self.seen.insert(lua_topointer(state, -1)) {
                self.pending.push(luaL_ref(state, LUA_REGISTRYINDEX));
            } else {
                lua_pop(state, 1);
            }
        }
    }

    /// Notes the keys and values of the table on top, which is itself never to blame.
    unsafe fn table(&mut self) -> Option<u32> {
        let state = self.state;
        // SAFETY: as in `pop_and_note`.
        unsafe {
            lua_pushnil(state);
            while lua_next(state, -2) != 0 {
                self.pop_and_note();
                lua_pushvalue(state, -1);
                self.pop_and_note();
            }
        }
        None
    }

    /// Notes the upvalues of the function on top, and returns its line if the function can change
    /// an upvalue. A C function has upvalues only to change them, as an iterator of `gmatch` does.
    unsafe fn function(&mut self) -> Option<u32> {
        let state = self.state;
        // SAFETY: as in `pop_and_note`.
        unsafe {
            let mut upvalue = 1;
            while !lua_getupvalue(state, -1, upvalue).is_null() {
                self.pop_and_note();
                if lua_iscfunction(state, -1) != 0 || lua_assignsupvalue(state, -1, upvalue) != 0 {
                    let mut info = mem::zeroed();
                    lua_getinfo(state, c">S".as_ptr(), &mut info);
                    return Some(info.linedefined.max(1) as u32);
                }
                upvalue += 1;
            }
        }
        None
    }
}

unsafe fn push_loading_globals(state: State, dialect: Dialect) {
    // SAFETY: the module's rules.
    unsafe {
        redis::push_common_table(state);
        set_functions(state, &[(c"register_function", register_function)]);
        if dialect == Dialect::RedisOrValkey {
            redis::set_valkey_constants(state);
        }
        sandbox::forbid_missing_fields(state);
        wrap(state, c"redis");
        if dialect == Dialect::RedisOrValkey {
            lua_getfield_(state, -1, c"redis".as_ptr());
            lua_setfield(state, -2, c"server".as_ptr());
        }
        sandbox::forbid_missing_fields(state);
        sandbox::freeze(state);
    }
}

/// The library's functions keep the table of globals that they were made with, so that table is
/// filled in place.
unsafe fn grant_all_globals(state: State, globals: c_int) {
    // SAFETY: the module's rules.
    unsafe {
        lua_setfrozen(state, globals, 0);
        lua_pushnil(state);
        while lua_next(state, LUA_GLOBALSINDEX) != 0 {
            lua_pushvalue(state, -2);
            lua_insert(state, -2);
            lua_rawset(state, globals);
        }
        lua_setfrozen(state, globals, 1);
    }
}

unsafe extern "C-unwind" fn refuel(state: State) -> isize {
    // SAFETY: the module's rules.
    unsafe {
        if let Some(loading) = &mut (*side(state)).loading
            && loading.deadline.is_some_and(|deadline| Instant::now() > deadline)
        {
            loading.timed_out = true;
            lua_abort(state);
        }
    }
    FUEL
}

/// The arguments of `redis.register_function`. The strings stay on the stack.
#[derive(Default)]
struct Request<'a> {
    name: &'a [u8],
    description: Option<&'a [u8]>,
    flags: Flags,
}

unsafe extern "C-unwind" fn register_function(state: State) -> c_int {
    // SAFETY: the module's rules. Reading a request leaves its callback on top.
    unsafe {
        if (*side(state)).loading.is_none() {
            raise(state, "ERR redis.register_function can only be called on FUNCTION LOAD command");
        }
        let request = match lua_gettop(state) {
            1 => read_named(state),
            2 => read_positional(state),
            _ => Err("ERR wrong number of arguments to redis.register_function"),
        };
        let outcome = request.and_then(|request| {
            let handle = Handle(luaL_ref(state, LUA_REGISTRYINDEX));
            (*side(state)).loading.get_or_insert_default().add(request, handle)
        });
        if let Err(message) = outcome {
            raise(state, message);
        }
    }
    0
}

impl Loading {
    fn add(&mut self, request: Request, handle: Handle) -> Result<(), &'static str> {
        if !is_valid_name(request.name) {
            return Err(INVALID_NAME);
        }
        if !self.names.insert(request.name.to_ascii_lowercase()) {
            return Err("ERR Function already exists in the library");
        }
        let description = request.description.map(<[u8]>::to_vec);
        self.registrations.push(Registration {
            name: request.name.to_vec(),
            description,
            flags: request.flags,
        });
        self.handles.push(handle);
        Ok(())
    }
}

unsafe fn read_positional<'a>(state: State) -> Result<Request<'a>, &'static str> {
    // SAFETY: the module's rules.
    unsafe {
        let name = to_bytes(state, 1)
            .ok_or("ERR first argument to redis.register_function must be a string")?;
        if lua_type(state, 2) != LUA_TFUNCTION {
            return Err("ERR second argument to redis.register_function must be a function");
        }
        Ok(Request { name, ..Request::default() })
    }
}

unsafe fn read_named<'a>(state: State) -> Result<Request<'a>, &'static str> {
    const NAME: c_int = 2;
    const DESCRIPTION: c_int = 3;
    const CALLBACK: c_int = 4;
    let mut flags = Flags::empty();
    // SAFETY: the module's rules. Each value is moved to its slot, where it stays.
    unsafe {
        if lua_type(state, 1) != LUA_TTABLE {
            return Err(
                "ERR calling redis.register_function with a single argument is only applicable to Lua table \
                        (representing named arguments).",
            );
        }
        lua_settop(state, CALLBACK);
        lua_pushnil(state);
        while lua_next(state, 1) != 0 {
            let key = match lua_type(state, -2) {
                LUA_TSTRING => to_text(state, -2).unwrap_or_default(),
                LUA_TNUMBER => b"",
                _ => {
                    return Err(
                        "ERR named argument key given to redis.register_function is not a string",
                    );
                }
            };
            let is = |name: &str| key.eq_ignore_ascii_case(name.as_bytes());
            if is("function_name") {
                to_bytes(state, -1).ok_or(
                    "ERR function_name argument given to redis.register_function must be a string",
                )?;
                lua_replace(state, NAME);
            } else if is("description") {
                to_bytes(state, -1).ok_or(
                    "ERR description argument given to redis.register_function must be a string",
                )?;
                lua_replace(state, DESCRIPTION);
            } else if is("callback") {
                if lua_type(state, -1) != LUA_TFUNCTION {
                    return Err(
                        "ERR callback argument given to redis.register_function must be a function",
                    );
                }
                lua_replace(state, CALLBACK);
            } else if is("flags") {
                flags |= pop_flags(state)?;
            } else {
                return Err("ERR unknown argument given to redis.register_function");
            }
        }
        let name = to_bytes(state, NAME)
            .ok_or("ERR redis.register_function must get a function name argument")?;
        if lua_type(state, CALLBACK) != LUA_TFUNCTION {
            return Err("ERR redis.register_function must get a callback argument");
        }
        Ok(Request { name, description: to_bytes(state, DESCRIPTION), flags })
    }
}

unsafe fn pop_flags(state: State) -> Result<Flags, &'static str> {
    let mut flags = Flags::empty();
    // SAFETY: the module's rules.
    unsafe {
        if lua_type(state, -1) != LUA_TTABLE {
            return Err(
                "ERR flags argument to redis.register_function must be a table representing function flags",
            );
        }
        for index in 1.. {
            lua_rawgeti_(state, -1, index);
            if lua_type(state, -1) == LUA_TNIL {
                break;
            }
            let flag = to_text(state, -1).and_then(|name| Flags::named(&name.to_ascii_lowercase()));
            flags |= flag.ok_or("ERR unknown flag given")?;
            lua_pop(state, 1);
        }
        lua_pop(state, 2);
    }
    Ok(flags)
}
