//! A sandboxed Lua 5.1 state, which knows nothing of keys or shards: a [`Host`] runs its commands.
//!
//! This is written against the raw C API, which is several times faster than a safe wrapper, and
//! so it keeps three rules. They are what the `SAFETY` notes below mean by "the module's rules".
//!
//! - A Lua error is a `longjmp`, and any call that allocates may raise one. Such calls are made
//!   only in protected mode, from frames that own nothing with a destructor. Buffers live in
//!   [`Side`] instead.
//! - Lua gives a C function room for 20 values, and only code that recurses needs more.
//! - [`Side`] is reached through a raw pointer, and no borrow of a field outlives a call that
//!   could run Lua code.
#![expect(unsafe_code)]

mod errors;
mod ffi;
mod from_lua;
mod library;
mod memory;
mod redis;
mod sandbox;
mod slots;
#[cfg(test)]
mod tests;
mod to_lua;

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::ops::ControlFlow;
use std::ptr;

use errors::Position;
use ffi::*;
pub(crate) use ffi::{lua_burn, lua_setfrozen};
pub(crate) use library::{Dialect, Loaded, Registration};
pub(crate) use memory::{EVAL_MEMORY, FUNCTION_MEMORY, total_memory};
pub(crate) use slots::{frame_len, reserve_slots};
use slotwise_engine::{Error, Outcome};
use slotwise_resp::{Protocol, Reply};

use crate::builtins::Builtins;

/// The work between two calls of [`Host::poll`]: as many jumps, or 64 calls of C functions.
const FUEL: isize = 1024;

/// A run is followed by a full collection if it leaves this much more than Lua's own pace would,
/// or has used up half of the room below the limit.
const MAX_GARBAGE: usize = 1 << 20;

/// The main thread's stack always holds these two functions, so that a run allocates neither.
const HANDLER_SLOT: c_int = 1;
const ENTER_SLOT: c_int = 2;

/// The server, as a running script sees it.
pub(crate) trait Host {
    /// Runs a command and writes its reply, or refuses it.
    ///
    /// `note` is a byte that stays with the string in `args[1]`, which is mostly a key. It is 0 until the
    /// host sets it, and may become 0 again.
    fn call(&mut self, args: &[&[u8]], note: &Cell<u8>, reply: &mut Reply);

    /// Whether the user may run a command.
    fn permits(&mut self, args: &[&[u8]]) -> Result<bool, &'static str>;

    /// Says where the effects of later commands go.
    fn replicate(&mut self, to_aof: bool, to_replicas: bool);

    fn random_seed(&mut self) -> u64;

    /// Called every few microseconds, except in short scripts. A break kills the script.
    fn poll(&mut self) -> ControlFlow<()>;
}

/// A function in the [`Vm`] that compiled or registered it.
#[derive(Clone, Copy)]
pub(crate) struct Handle(c_int);

pub(crate) struct Invocation<'a> {
    pub(crate) function: Handle,
    /// What error messages call the script or function.
    pub(crate) name: &'a [u8],
    pub(crate) keys: &'a [&'a [u8]],
    pub(crate) args: &'a [&'a [u8]],
    /// The limit for the state and the reply together.
    pub(crate) memory_limit: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Flavor {
    /// Keys and arguments arrive in the globals `KEYS` and `ARGV`. Nothing of a script outlives
    /// it, since every other table that it can reach is frozen. So the same two tables serve every
    /// run, and all that a run has made is freed at its end, without the collector.
    Scripts,
    /// Keys and arguments arrive as parameters.
    Library,
    /// A library that may have been written for Valkey, and so also has the global `server`.
    PortableLibrary,
}

/// One call in progress.
struct Run<'a> {
    invocation: &'a Invocation<'a>,
    host: &'a mut dyn Host,
    reply: &'a mut Reply,
    /// The state of `math.random`, once it has been seeded or used.
    random: Option<u64>,
    killed_at: Option<Position>,
}

/// The Rust side of a state.
struct Side {
    flavor: Flavor,
    /// `KEYS` and `ARGV`, in a state for scripts. They are empty between runs.
    inputs: Option<[RawTable; 2]>,
    /// The call in progress. Null between runs.
    run: *mut Run<'static>,
    /// Present while a library's top level runs.
    loading: Option<library::Loading>,
    /// Room for the arguments of the command in hand, and for the text of those that are numbers.
    args: Vec<&'static [u8]>,
    numbers: Vec<redis::NumberText>,
    /// The reply to the command in hand. Its protocol is the one that `redis.setresp` chose.
    scratch: Reply,
    /// Whether this run has called `collectgarbage`, which can stop or tune the collector.
    collector_touched: bool,
}

pub(crate) struct Vm {
    state: State,
    side: *mut Side,
    builtins: Builtins,
    share: memory::Share,
    /// The memory in use after the last full collection.
    live: usize,
}

// SAFETY: a `Vm` owns all that it points to, and Lua keeps nothing per thread.
unsafe impl Send for Vm {}

impl Vm {
    /// A state for the bodies of `EVAL`.
    pub(crate) fn for_scripts() -> Self {
        Self::new(Flavor::Scripts)
    }

    fn new(flavor: Flavor) -> Self {
        let total = if flavor == Flavor::Scripts { &EVAL_MEMORY } else { &FUNCTION_MEMORY };
        let side = Box::into_raw(Box::new(Side {
            flavor,
            inputs: None,
            run: ptr::null_mut(),
            loading: None,
            args: Vec::new(),
            numbers: Vec::new(),
            scratch: Reply::default(),
            collector_touched: false,
        }));
        // SAFETY: `side` outlives the state. There is no memory limit yet, so an error could only
        // mean that the process has no memory left, and it ends the process as it would in Rust.
        unsafe {
            let state = lua_newstate(memory::allocate, side.cast());
            assert!(!state.is_null(), "out of memory");
            lua_keepspares(state, memory::spare_room());
            let builtins = sandbox::open(state, flavor);
            (*side).inputs = (flavor == Flavor::Scripts).then(|| sandbox::add_inputs(state));
            lua_pushcfunction(state, errors::locate);
            from_lua::NAMES.iter().for_each(|name| push_bytes(state, name.as_bytes()));
            lua_pushcclosure(state, enter, lua_gettop(state) - HANDLER_SLOT);
            Self { state, side, builtins, share: memory::Share::of(total), live: 0 }
        }
    }

    fn memory_used(&self) -> usize {
        // SAFETY: the state lives as long as `self`.
        unsafe { lua_usedmemory(self.state) }
    }

    /// Compiles a script, or returns Lua's complaint.
    pub(crate) fn compile(&mut self, code: &[u8], memory_limit: usize) -> Result<Handle, Vec<u8>> {
        self.compile_as(c"@user_script", code, memory_limit)
    }

    fn compile_as(
        &mut self,
        name: &CStr,
        code: &[u8],
        memory_limit: usize,
    ) -> Result<Handle, Vec<u8>> {
        let state = self.state;
        // SAFETY: the module's rules. Loading catches its own errors, and leaves one value. The
        // registry grows with no limit in force, as a table that fails to grow can lose entries.
        let compiled = unsafe {
            let status = self.limited(memory_limit, |state| {
                luaL_loadbuffer(state, code.as_ptr().cast(), code.len(), name.as_ptr())
            });
            let compiled = match status {
                0 => {
                    if (*self.side).flavor == Flavor::Scripts {
                        lua_hoistfunctions(state);
                    }
                    Ok(Handle(luaL_ref(state, LUA_REGISTRYINDEX)))
                }
                _ => Err(to_text(state, -1).unwrap_or_default().to_vec()),
            };
            lua_settop(state, ENTER_SLOT);
            compiled
        };
        self.tidy(memory_limit);
        compiled
    }

    /// Calls a function and writes its result. After an error, part of a reply may have been
    /// written.
    pub(crate) fn run(
        &mut self,
        invocation: &Invocation,
        host: &mut dyn Host,
        reply: &mut Reply,
    ) -> Outcome {
        let mut run = Run { invocation, host, reply, random: None, killed_at: None };
        let (state, side) = (self.state, self.side);
        let mut outcome = Ok(());
        // SAFETY: the module's rules. `run` is left alone while `side` points to it. Of what is
        // older than a script's run, only the inputs and the stack can refer to anything young.
        unsafe {
            let inputs = (*side).inputs;
            if inputs.is_some() {
                lua_beginyoung(state);
            }
            (*side).run = (&raw mut run).cast();
            (*side).scratch.set_protocol(Protocol::Resp2);
            let status = self.limited(invocation.memory_limit, |state| {
                lua_setfuel(state, FUEL, Some(refuel));
                lua_pushvalue(state, ENTER_SLOT);
                lua_pcall(state, 0, 0, HANDLER_SLOT)
            });
            (*side).run = ptr::null_mut();
            if status != 0 {
                outcome = Err(Error::join(&[&errors::describe(
                    state,
                    status,
                    run.killed_at,
                    invocation.name,
                )]));
                lua_settop(state, ENTER_SLOT);
            }
            if let Some(inputs) = inputs {
                inputs.into_iter().for_each(|table| lua_cleartable(state, table));
                lua_freeyoung(state);
            }
        }
        self.tidy(invocation.memory_limit);
        outcome
    }

    /// Runs `work`, which must catch Lua's errors, under a memory limit. Outside of `work` there is
    /// no limit and no aborting, so nothing raises an error.
    #[inline]
    fn limited<T>(&mut self, limit: usize, work: impl FnOnce(State) -> T) -> T {
        // SAFETY: the state lives as long as `self`.
        unsafe {
            lua_setlimit(self.state, limit);
            let result = work(self.state);
            lua_setlimit(self.state, usize::MAX);
            lua_setfuel(self.state, FUEL, None);
            result
        }
    }

    /// Leaves nothing of a run for the next.
    #[inline]
    fn tidy(&mut self, memory_limit: usize) {
        const DEFAULT_PERCENT: c_int = 200;
        let (state, side) = (self.state, self.side);
        // SAFETY: the module's rules, with no limit in force.
        unsafe {
            self.builtins.reset();
            if (*side).collector_touched {
                (*side).collector_touched = false;
                lua_gc(state, LUA_GCSETPAUSE, DEFAULT_PERCENT);
                lua_gc(state, LUA_GCSETSTEPMUL, DEFAULT_PERCENT);
                lua_gc(state, LUA_GCRESTART, 0);
            }
        }
        let used = self.memory_used();
        self.share.report(used);
        if used > (2 * self.live + MAX_GARBAGE).min(self.live.midpoint(memory_limit)) {
            self.collect();
        }
    }

    #[cold]
    fn collect(&mut self) {
        let (state, side) = (self.state, self.side);
        // SAFETY: the module's rules, with no limit in force.
        unsafe {
            for table in (*side).inputs.into_iter().flatten() {
                lua_sizetable(state, table, 0);
            }
            (*side).scratch = Reply::default();
            // Lua's buffer for concatenation only halves with each cycle.
            loop {
                self.live = self.memory_used();
                lua_gc(state, LUA_GCCOLLECT, 0);
                if self.memory_used() + MAX_GARBAGE / 8 > self.live {
                    break;
                }
            }
            // The sizes that this run has freed may not be those that the next ones need.
            lua_keepspares(state, memory::spare_room());
        }
        self.live = self.memory_used();
        self.share.report(self.live);
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: both are owned, and the state goes first, because it points to `side`.
        unsafe {
            lua_close(self.state);
            drop(Box::from_raw(self.side));
        }
    }
}

/// The Rust side of a state. The state must be a [`Vm`]'s.
#[inline]
unsafe fn side(state: State) -> *mut Side {
    // SAFETY: the caller's promise. This Lua keeps the allocator's argument before each thread.
    unsafe { *state.cast::<*mut Side>().sub(1) }
}

/// The call in progress. There must be a run, as there is wherever a script's globals can be
/// reached.
#[inline]
unsafe fn current_run(state: State) -> *mut Run<'static> {
    // SAFETY: the caller's promise.
    unsafe { (*side(state)).run }
}

/// All of a run that can raise an error: passing the inputs, the call, and converting its result.
unsafe extern "C-unwind" fn enter(state: State) -> c_int {
    // SAFETY: the module's rules. The function's slot is the only one left below its result.
    unsafe {
        let run = current_run(state);
        let invocation = (*run).invocation;
        lua_rawgeti_(state, LUA_REGISTRYINDEX, invocation.function.0);
        let mut parameters = 0;
        for (input, strings) in [invocation.keys, invocation.args].into_iter().enumerate() {
            let len = strings.len() as c_int;
            let table = if let Some(inputs) = &(*side(state)).inputs {
                lua_sizetable(state, inputs[input], len);
                inputs[input]
            } else {
                lua_createtable(state, len, 0);
                parameters += 1;
                lua_topointer(state, -1)
            };
            for (at, string) in (0..).zip(strings) {
                set_string_element(state, table, at, string);
            }
        }
        lua_call(state, parameters, 1);
        from_lua::write_result(state);
    }
    0
}

unsafe extern "C-unwind" fn refuel(state: State) -> isize {
    // SAFETY: the module's rules. The position is handed over before the jump.
    unsafe {
        let run = current_run(state);
        if (*run).host.poll().is_break() {
            (*run).killed_at.get_or_insert_with(|| Position::current(state));
            lua_abort(state);
        }
    }
    FUEL
}
