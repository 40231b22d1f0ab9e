//! The globals that scripts see: Lua's own less files, modules and environments, a few of them
//! replaced, then the built-in packages and `redis`. Everything that they lead to is frozen.

use std::ffi::{CStr, c_int};

use super::ffi::*;
use super::{Flavor, current_run, errors, redis, side};
use crate::builtins::{self, Builtins};

const REMOVED: &[&CStr] = &[c"dofile", c"getfenv", c"loadfile", c"newproxy", c"print", c"setfenv"];

/// Lua makes these messages where no handler would catch a lack of memory. A message that exists
/// already takes no memory to make.
const PINNED: &[&str] =
    &["error in error handling", "C stack overflow", "cannot resume non-suspended coroutine"];

/// Fills in the globals of a new state, and leaves its stack empty.
pub(super) unsafe fn open(state: State, flavor: Flavor) -> Builtins {
    // SAFETY: the module's rules, with no limit in force.
    unsafe {
        for library in [luaopen_base, luaopen_table, luaopen_string, luaopen_math] {
            lua_pushcfunction(state, library);
            lua_call(state, 0, 0);
        }
        let builtins = builtins::open(state);
        for message in PINNED {
            push_bytes(state, message.as_bytes());
            luaL_ref(state, LUA_REGISTRYINDEX);
        }

        lua_pushvalue(state, LUA_GLOBALSINDEX);
        for name in REMOVED {
            lua_pushnil(state);
            lua_setfield(state, 1, name.as_ptr());
        }
        set_functions(state, &[(c"pcall", pcall)]);
        push_field(state, 1, "collectgarbage");
        lua_pushcclosure(state, collect_garbage, 1);
        lua_setfield(state, 1, c"collectgarbage".as_ptr());
        push_field(state, 1, "math");
        set_functions(state, &[(c"random", random), (c"randomseed", random_seed)]);
        lua_pushcfunction(state, clock);
        wrap(state, c"clock");
        lua_setfield(state, 1, c"os".as_ptr());
        redis::push_table(state, flavor);
        lua_setfield(state, 1, c"redis".as_ptr());
        if flavor == Flavor::PortableLibrary {
            // A table of its own, so that `redis` is the same before a restart and after it.
            redis::push_table(state, flavor);
            redis::set_valkey_constants(state);
            lua_setfield(state, 1, c"server".as_ptr());
        }
        lua_settop(state, 1);
        if flavor == Flavor::Scripts {
            set_functions(state, &[(c"__redis__err__handler", errors::locate)]);
        }
        forbid_missing_fields(state);
        freeze(state);
        push_bytes(state, b"");
        lua_getmetatable(state, -1);
        freeze(state);
        lua_settop(state, 0);
        builtins
    }
}

/// Freezes the table on top, and every table that it leads to.
pub(super) unsafe fn freeze(state: State) {
    // SAFETY: the module's rules. The sandbox's tables nest three deep.
    unsafe {
        if lua_type(state, -1) != LUA_TTABLE || lua_isfrozen(state, -1) != 0 {
            return;
        }
        lua_setfrozen(state, -1, 1);
        if lua_getmetatable(state, -1) != 0 {
            freeze(state);
            lua_pop(state, 1);
        }
        lua_pushnil(state);
        while lua_next(state, -2) != 0 {
            freeze(state);
            lua_pop(state, 1);
        }
    }
}

/// Makes it an error to read what the table on top lacks.
pub(super) unsafe fn forbid_missing_fields(state: State) {
    unsafe extern "C-unwind" fn missing(state: State) -> c_int {
        // SAFETY: the module's rules, and the format takes one C string.
        unsafe {
            let format = c"Script attempted to access nonexistent global variable '%s'";
            luaL_error(state, format.as_ptr(), luaL_checkstring(state, 2))
        }
    }
    // SAFETY: the module's rules.
    unsafe {
        lua_pushcfunction(state, missing);
        wrap(state, c"__index");
        lua_setmetatable(state, -2);
    }
}

/// Makes `KEYS` and `ARGV`, the only globals that are not frozen.
pub(super) unsafe fn add_inputs(state: State) -> [RawTable; 2] {
    // SAFETY: the module's rules. The frozen globals keep both tables alive.
    unsafe {
        lua_setfrozen(state, LUA_GLOBALSINDEX, 0);
        let [args, keys] = [c"ARGV", c"KEYS"].map(|name| {
            lua_newtable(state);
            let table = lua_topointer(state, -1);
            lua_setglobal(state, name.as_ptr());
            table
        });
        lua_setfrozen(state, LUA_GLOBALSINDEX, 1);
        [keys, args]
    }
}

/// Like Lua's `pcall`, but an error reply is caught as its text.
unsafe extern "C-unwind" fn pcall(state: State) -> c_int {
    // SAFETY: the module's rules.
    unsafe {
        let count = lua_gettop(state);
        luaL_checkany(state, 1);
        lua_pushboolean(state, 1);
        lua_insert(state, 1);
        if lua_pcall(state, count - 1, LUA_MULTRET, 0) != 0 {
            lua_pushboolean(state, 0);
            lua_replace(state, 1);
            if lua_type(state, 2) == LUA_TTABLE {
                lua_getfield_(state, 2, c"err".as_ptr());
                if lua_isstring(state, 3) != 0 {
                    lua_replace(state, 2);
                }
                lua_settop(state, 2);
            }
        }
        lua_gettop(state)
    }
}

/// Lua's function, which is the upvalue, with a note to put the collector right afterwards.
unsafe extern "C-unwind" fn collect_garbage(state: State) -> c_int {
    // SAFETY: the module's rules. Lua's function uses no upvalues of its own.
    unsafe {
        (*side(state)).collector_touched = true;
        lua_tocfunction(state, lua_upvalueindex(1)).map_or(0, |original| original(state))
    }
}

unsafe extern "C-unwind" fn clock(state: State) -> c_int {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the module's rules, and `time` is valid for writing.
    unsafe {
        libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time);
        lua_pushnumber(state, time.tv_sec as f64 + time.tv_nsec as f64 / 1e9);
    }
    1
}

/// POSIX's `lrand48`, so that a seeded script draws the same numbers as in Redis.
fn next_random(seed: &mut u64) -> i32 {
    *seed = seed.wrapping_mul(0x5_DEEC_E66D).wrapping_add(0xB) % (1 << 48);
    (*seed >> 17) as i32
}

unsafe extern "C-unwind" fn random_seed(state: State) -> c_int {
    // SAFETY: the module's rules.
    unsafe {
        let seed = luaL_checkinteger(state, 1) as u32;
        (*current_run(state)).random = Some(u64::from(seed) << 16 | 0x330E);
    }
    0
}

unsafe extern "C-unwind" fn random(state: State) -> c_int {
    // SAFETY: the module's rules.
    unsafe {
        let run = &mut *current_run(state);
        let seed = run.random.get_or_insert_with(|| run.host.random_seed());
        let fraction = f64::from(next_random(seed) % i32::MAX) / f64::from(i32::MAX);
        let bound = |position| luaL_checkinteger(state, position) as i32;
        let count = lua_gettop(state);
        let (low, high) = match count {
            0 => {
                lua_pushnumber(state, fraction);
                return 1;
            }
            1 => (1, bound(1)),
            2 => (bound(1), bound(2)),
            _ => return luaL_error(state, c"wrong number of arguments".as_ptr()),
        };
        if low > high {
            return luaL_argerror(state, count, c"interval is empty".as_ptr());
        }
        let (low, high) = (f64::from(low), f64::from(high));
        lua_pushnumber(state, (fraction * (high - low + 1.0)).floor() + low);
    }
    1
}
