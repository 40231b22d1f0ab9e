//! Reading Lua's stack without a call into C. `build/extensions.c` asserts the layouts.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::slice;

use super::ffi::*;

/// The most values in one call's frame.
const MAX_FRAME: isize = 8000;

/// The start of a `lua_State`.
#[repr(C)]
struct Thread {
    header: [usize; 2],
    top: *const Slot,
    base: *const Slot,
    global: *const c_void,
    /// The running call's base, its function, and the end of its room.
    call: *const [*const Slot; 3],
}

/// A value on the stack, or in a table's array.
#[repr(C)]
pub(super) struct Slot {
    value: Payload,
    kind: c_int,
}

#[repr(C)]
union Payload {
    number: f64,
    string: *const StringHeader,
}

/// The string's bytes follow.
#[repr(C)]
struct StringHeader {
    next: usize,
    flags: [u8; 3],
    note: Cell<u8>,
    hashes: [u32; 2],
    len: usize,
}

impl Slot {
    #[inline]
    pub(super) fn number(&self) -> Option<f64> {
        // SAFETY: the kind tells which field is in use.
        if self.kind == LUA_TNUMBER { Some(unsafe { self.value.number }) } else { None }
    }

    /// # Safety
    /// The string must stay on the stack for `'a`.
    #[inline]
    pub(super) unsafe fn string<'a>(&self) -> Option<&'a [u8]> {
        // SAFETY: the kind tells which field is in use, and Lua never moves a string.
        (self.kind == LUA_TSTRING).then(|| unsafe {
            let header = self.value.string;
            slice::from_raw_parts(header.add(1).cast(), (*header).len)
        })
    }

    /// A string's byte for the host, which is 0 in a new string.
    ///
    /// # Safety
    /// As for [`string`](Self::string).
    #[inline]
    pub(super) unsafe fn note<'a>(&self) -> Option<&'a Cell<u8>> {
        // SAFETY: as in `string`.
        (self.kind == LUA_TSTRING).then(|| unsafe { &(*self.value.string).note })
    }
}

/// The values in the running call's frame.
///
/// # Safety
/// The state must be live, and not be used during `'a`.
#[inline]
pub(super) unsafe fn slots<'a>(state: State) -> &'a [Slot] {
    // SAFETY: the caller's promise.
    unsafe {
        let Thread { top, base, .. } = *state.cast();
        slice::from_raw_parts(base, top.offset_from_unsigned(base))
    }
}

/// What `lua_gettop` answers.
///
/// # Safety
/// The state must be live.
#[inline]
pub(crate) unsafe fn frame_len(state: State) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { slots(state).len() as c_int }
}

/// Does what `lua_checkstack` does.
///
/// # Safety
/// The state must be live. Lack of memory raises a Lua error.
#[inline]
pub(crate) unsafe fn reserve_slots(state: State, count: c_int) -> bool {
    // SAFETY: the caller's promise. All three pointers are into one stack.
    unsafe {
        let Thread { top, base, call, .. } = *state.cast();
        let room = (*call)[2].offset_from(top).min(MAX_FRAME - top.offset_from(base));
        count as isize <= room || lua_checkstack(state, count) != 0
    }
}
