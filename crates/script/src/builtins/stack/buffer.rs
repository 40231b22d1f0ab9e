//! A growing byte string without a destructor.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::slice;

use mlua_sys as lua;

use super::Stack;

/// The limit on a buffer. A table that holds another table twice, and so on, is small but encodes
/// to exponential size.
const MAX_LENGTH: usize = 512 << 20;

/// The bytes start on the machine's stack and move into Lua's heap, where the buffer counts as the
/// script's memory and is collected even if an error abandons it.
pub(in crate::builtins) struct Buffer<'a> {
    stack: &'a Stack<'a>,
    /// The place on Lua's stack that keeps `block` from being collected.
    slot: c_int,
    block: &'a mut [MaybeUninit<u8>],
    length: usize,
}

impl<'a> Buffer<'a> {
    pub(super) const FIRST_BLOCK: [MaybeUninit<u8>; 2048] = [MaybeUninit::uninit(); _];

    /// # Safety
    /// `slot` must stay on the stack, and be left to the buffer, for `'a`.
    pub(super) unsafe fn new(
        stack: &'a Stack,
        slot: c_int,
        block: &'a mut [MaybeUninit<u8>],
    ) -> Self {
        Self { stack, slot, block, length: 0 }
    }

    #[inline]
    pub(in crate::builtins) fn push(&mut self, byte: u8) {
        self.extend(&[byte]);
    }

    #[inline]
    pub(in crate::builtins) fn extend(&mut self, bytes: &[u8]) {
        let end = self.length + bytes.len();
        if end > self.block.len() {
            self.grow(end);
        }
        self.block[self.length..end].write_copy_of_slice(bytes);
        self.length = end;
    }

    #[cold]
    fn grow(&mut self, needed: usize) {
        if needed > MAX_LENGTH {
            self.stack.fail(format_args!("resulting string too large"));
        }
        let capacity = needed.next_power_of_two();
        self.stack.make_room(1);
        // SAFETY: there is room. Lua returns `capacity` bytes that never move, or raises an
        // error. The old block keeps its slot until it has been copied.
        unsafe {
            let start = lua::lua_newuserdata(self.stack.state, capacity);
            let block = slice::from_raw_parts_mut(start.cast(), capacity);
            block[..self.length].copy_from_slice(&self.block[..self.length]);
            self.block = block;
            lua::lua_replace(self.stack.state, self.slot);
        }
    }
}

impl Deref for Buffer<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `extend` has written the first `length` bytes.
        unsafe { self.block[..self.length].assume_init_ref() }
    }
}
