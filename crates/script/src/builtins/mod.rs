//! The built-in Lua packages that scripts get beside Lua's own: `cjson`, `cmsgpack`, `struct` and
//! `bit`.
//!
//! The packages answer as their namesakes in Redis do, error texts included. They are safe Rust
//! over [`stack`], whose one rule they all keep: they own nothing that has a destructor.
//!
//! Each level of nesting takes at least one of the 8000 slots of a Lua frame, which bounds the
//! codecs' recursion whatever a script configures.

mod bit;
mod json;
mod msgpack;
mod stack;
mod structs;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::ptr::NonNull;

use mlua_sys::lua_State;
use stack::Stack;

/// What a script can change in the packages of one Lua state: the settings of `cjson`.
#[derive(Clone, Copy)]
pub(crate) struct Builtins {
    json: NonNull<Cell<json::Settings>>,
}

/// Sets the four globals.
///
/// # Safety
/// `state` must be live. Lack of memory raises a Lua error.
#[expect(unsafe_code)]
pub(crate) unsafe fn open(state: *mut lua_State) -> Builtins {
    // SAFETY: the caller's promise.
    let stack = &mut unsafe { Stack::new(state) };
    let json = json::push_package(stack);
    stack.set_global(c"cjson");
    msgpack::push_package(stack);
    stack.set_global(c"cmsgpack");
    structs::push_package(stack);
    stack.set_global(c"struct");
    bit::push_package(stack);
    stack.set_global(c"bit");
    Builtins { json }
}

impl Builtins {
    /// Undoes what a script has configured. Which thread's Lua runs the next script must not
    /// matter.
    ///
    /// # Safety
    /// The state must be live, and still hold `cjson`.
    #[expect(unsafe_code)]
    pub(crate) unsafe fn reset(self) {
        // SAFETY: the functions of `cjson` keep their settings alive.
        unsafe { self.json.as_ref() }.set(json::Settings::DEFAULT);
    }
}

const TWO_TO_THE_63: f64 = (1u64 << 63) as f64;

/// Drops the fraction. A number that does not fit becomes `i64::MIN`, as in Redis on x86-64.
pub(crate) fn truncate(number: f64) -> i64 {
    if number < TWO_TO_THE_63 { number as i64 } else { i64::MIN }
}
