//! Lua's C API, the additions in `build/`, and shorthands over both.
//!
//! Every function here needs a live state, valid indices, and room for what it pushes.

use std::ffi::{CStr, c_int, c_void};
use std::{mem, slice};

pub(super) use mlua_sys::lauxlib::*;
pub(super) use mlua_sys::lua::*;
pub(super) use mlua_sys::lualib::*;

use super::slots::Slot;

pub(crate) type State = *mut lua_State;

/// A table, as `lua_topointer` gives it. Something else must keep it from the collector.
pub(super) type RawTable = *const c_void;

/// Returns more fuel, or calls [`lua_abort`]. It must not grow the Lua stack.
pub(super) type Refuel = unsafe extern "C-unwind" fn(State) -> isize;

unsafe extern "C-unwind" {
    pub(crate) fn lua_setfrozen(state: State, index: c_int, frozen: c_int);
    pub(super) fn lua_isfrozen(state: State, index: c_int) -> c_int;
    pub(super) fn lua_setfuel(state: State, fuel: isize, refuel: Option<Refuel>);
    pub(crate) fn lua_burn(state: State, amount: isize);
    pub(super) fn lua_abort(state: State) -> !;
    pub(super) fn lua_assignsupvalue(state: State, index: c_int, upvalue: c_int) -> c_int;
    pub(super) fn lua_wantsresults(state: State) -> c_int;
    pub(super) fn lua_cleartable(state: State, table: RawTable);
    pub(super) fn lua_sizetable(state: State, table: RawTable, len: c_int);
    pub(super) fn lua_arrayelements(state: State, index: c_int, first: *mut *const Slot) -> c_int;
    pub(super) fn lua_hoistfunctions(state: State);
    pub(super) fn lua_setlimit(state: State, limit: usize);
    pub(super) fn lua_usedmemory(state: State) -> usize;
    pub(super) fn lua_keepspares(state: State, bytes: usize);
    pub(super) fn lua_beginyoung(state: State);
    pub(super) fn lua_freeyoung(state: State);
    fn lua_setstringelement(state: State, table: RawTable, at: c_int, start: *const u8, len: usize);
}

#[inline]
pub(super) unsafe fn push_bytes(state: State, bytes: &[u8]) {
    // SAFETY: the caller's promise. Lua copies the bytes.
    unsafe { lua_pushlstring_(state, bytes.as_ptr().cast(), bytes.len()) }
}

/// Sets an element, counted from 0, for which the table's array must have room.
#[inline]
pub(super) unsafe fn set_string_element(state: State, table: RawTable, at: c_int, bytes: &[u8]) {
    // SAFETY: the caller's promise. Lua copies the bytes.
    unsafe { lua_setstringelement(state, table, at, bytes.as_ptr(), bytes.len()) }
}

/// A string, or a number, which becomes one in its slot. The bytes last while the value does.
#[inline]
pub(super) unsafe fn to_bytes<'a>(state: State, index: c_int) -> Option<&'a [u8]> {
    let mut len = 0;
    // SAFETY: the caller's promise. Lua returns null, or the start of `len` bytes.
    unsafe {
        let start = lua_tolstring(state, index, &mut len);
        (!start.is_null()).then(|| slice::from_raw_parts(start.cast(), len))
    }
}

/// Like [`to_bytes`], up to the first zero byte.
pub(super) unsafe fn to_text<'a>(state: State, index: c_int) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise. Lua ends every string with a zero byte.
    unsafe { to_bytes(state, index).map(|bytes| CStr::from_ptr(bytes.as_ptr().cast()).to_bytes()) }
}

/// Pushes a field of the table at `index`, which must be positive, without metamethods.
pub(super) unsafe fn push_field(state: State, index: c_int, name: &str) {
    // SAFETY: the caller's promise.
    unsafe {
        push_bytes(state, name.as_bytes());
        lua_rawget_(state, index);
    }
}

/// Replaces the value on top with the table `{[name] = value}`.
#[inline]
pub(super) unsafe fn wrap(state: State, name: &CStr) {
    // SAFETY: the caller's promise.
    unsafe {
        lua_createtable(state, 0, 1);
        lua_insert(state, -2);
        lua_setfield(state, -2, name.as_ptr());
    }
}

/// Adds functions to the table on top.
pub(super) unsafe fn set_functions(state: State, functions: &[(&CStr, lua_CFunction)]) {
    for &(name, function) in functions {
        // SAFETY: the caller's promise.
        unsafe {
            lua_pushcfunction(state, function);
            lua_setfield(state, -2, name.as_ptr());
        }
    }
}

/// Raises the table `{err = message}`.
pub(super) unsafe fn raise(state: State, message: &str) -> ! {
    // SAFETY: the caller's promise.
    unsafe {
        push_bytes(state, message.as_bytes());
        wrap(state, c"err");
        lua_error(state)
    }
}

/// Describes the active function `level` calls up the stack. This allocates nothing.
pub(super) unsafe fn frame(state: State, level: c_int) -> Option<lua_Debug> {
    // SAFETY: the caller's promise. All zeros is a valid `lua_Debug`.
    unsafe {
        let mut frame = mem::zeroed();
        (lua_getstack(state, level, &mut frame) != 0).then(|| {
            lua_getinfo(state, c"Sl".as_ptr(), &mut frame);
            frame
        })
    }
}
