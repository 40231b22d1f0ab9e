//! Lua's stack behind a safe face. All of the built-in packages' `unsafe` is in this module.
//!
//! A call's frame is its arguments, then its results. Three rules make the face safe:
//!
//! - Arguments are never popped, so their strings can be borrowed for the whole call.
//! - Values inside tables are lent to a closure while they sit on the stack. Lending takes
//!   `&Stack` and building results takes `&mut Stack`, so nothing can pop a lent value.
//! - Every push makes room first.
//!
//! One rule is left to the caller: any method may raise a Lua error, if only for lack of memory,
//! and that is a `longjmp`. **Code that holds a `Stack` must own nothing that has a destructor.**
//! [`Buffer`] stands in for `Vec`.
#![expect(unsafe_code)]

mod buffer;
mod c_numbers;
mod functions;
mod value;

use std::ffi::{CStr, c_int};
use std::io::Write;
use std::marker::PhantomData;
use std::{fmt, ptr, slice};

pub(super) use buffer::Buffer;
pub(super) use c_numbers::{parse_number, write_number};
pub(super) use functions::Method;
use mlua_sys as lua;
pub(super) use value::{Table, Value};

use crate::vm::{frame_len, lua_burn, lua_setfrozen, reserve_slots};

const MAX_MESSAGE: usize = 128;

/// The frame of one call from Lua.
pub(super) struct Stack<'call> {
    state: *mut lua::lua_State,
    arguments: c_int,
    call: PhantomData<&'call ()>,
}

impl Stack<'_> {
    /// Takes what is on the stack now as the arguments.
    ///
    /// # Safety
    /// `state` must be live, and used through nothing else while the `Stack` lasts.
    pub(super) unsafe fn new(state: *mut lua::lua_State) -> Self {
        // SAFETY: the caller's promise.
        let arguments = unsafe { lua::lua_gettop(state) };
        Self { state, arguments, call: PhantomData }
    }

    fn top(&self) -> c_int {
        // SAFETY: the state is live.
        unsafe { frame_len(self.state) }
    }

    /// Whether `count` more values fit. Lua allows a frame 8000.
    pub(super) fn has_room(&self, count: c_int) -> bool {
        // SAFETY: the state is live.
        unsafe { reserve_slots(self.state, count) }
    }

    fn make_room(&self, count: c_int) {
        if !self.has_room(count) {
            self.fail(format_args!("stack overflow"));
        }
    }

    /// Counts a step of work, so that a script can be paused or killed inside a big document.
    fn burn(&self) {
        // SAFETY: the state is live. No Lua code runs in it while the script is paused.
        unsafe { lua_burn(self.state, 1) }
    }

    /// # Safety
    /// The value at `index` must be a string, and stay on the stack for `'a`.
    unsafe fn string_at<'a>(&self, index: c_int) -> &'a [u8] {
        let mut length = 0;
        // SAFETY: Lua neither moves nor frees a string that is on the stack.
        unsafe {
            let start = lua::lua_tolstring(self.state, index, &mut length);
            slice::from_raw_parts(start.cast(), length)
        }
    }
}

/// Arguments, numbered from 1. A wrong type raises Lua's usual error.
impl<'call> Stack<'call> {
    pub(super) fn argument_count(&self) -> c_int {
        self.arguments
    }

    /// A missing argument is `nil`.
    pub(super) fn argument(&self, position: c_int) -> Value<'_> {
        if !(1..=self.arguments).contains(&position) {
            return Value::Nil;
        }
        // SAFETY: arguments are never popped.
        unsafe { Value::at(self, position) }
    }

    fn require(&self, position: c_int, expected: &CStr) {
        assert!(position >= 1);
        if position > self.arguments {
            // SAFETY: the state is live, and any positive index may be asked for its type.
            unsafe { lua::luaL_typerror(self.state, position, expected.as_ptr()) };
        }
    }

    /// A string, or a number as text.
    pub(super) fn string(&self, position: c_int) -> &'call [u8] {
        self.require(position, c"string");
        let mut length = 0;
        // SAFETY: the argument exists, is a string from here on, and is never popped.
        unsafe {
            let start = lua::luaL_checklstring(self.state, position, &mut length);
            slice::from_raw_parts(start.cast(), length)
        }
    }

    /// A string up to its first zero byte.
    pub(super) fn c_string(&self, position: c_int) -> &'call CStr {
        // SAFETY: Lua ends every string with a zero byte.
        unsafe { CStr::from_ptr(self.string(position).as_ptr().cast()) }
    }

    /// A number, or a string that spells one.
    pub(super) fn number(&self, position: c_int) -> f64 {
        self.require(position, c"number");
        // SAFETY: the argument exists.
        unsafe { lua::luaL_checknumber(self.state, position) }
    }

    pub(super) fn integer(&self, position: c_int) -> i64 {
        super::truncate(self.number(position))
    }

    pub(super) fn optional_integer(&self, position: c_int) -> Option<i64> {
        match self.argument(position) {
            Value::Nil => None,
            _ => Some(self.integer(position)),
        }
    }
}

/// Results. Whatever has been pushed when the function returns is what Lua receives.
impl Stack<'_> {
    pub(super) fn push_nil(&mut self) {
        self.make_room(1);
        // SAFETY: there is room.
        unsafe { lua::lua_pushnil(self.state) }
    }

    /// Pushes `cjson.null`.
    pub(super) fn push_null(&mut self) {
        self.make_room(1);
        // SAFETY: there is room.
        unsafe { lua::lua_pushlightuserdata(self.state, ptr::null_mut()) }
    }

    pub(super) fn push_boolean(&mut self, value: bool) {
        self.make_room(1);
        // SAFETY: there is room.
        unsafe { lua::lua_pushboolean(self.state, value.into()) }
    }

    pub(super) fn push_number(&mut self, value: impl Into<f64>) {
        self.make_room(1);
        // SAFETY: there is room.
        unsafe { lua::lua_pushnumber(self.state, value.into()) }
    }

    pub(super) fn push_string(&mut self, bytes: &[u8]) {
        self.make_room(1);
        // SAFETY: there is room, and Lua copies the bytes.
        unsafe { lua::lua_pushlstring_(self.state, bytes.as_ptr().cast(), bytes.len()) }
    }

    /// Pushes the string that `write` writes.
    pub(super) fn push_written(&mut self, write: impl FnOnce(&Self, &mut Buffer)) {
        self.push_nil();
        let slot = self.top();
        let mut first_block = Buffer::FIRST_BLOCK;
        // SAFETY: the slot is the buffer's alone, and `write` cannot pop through `&Self`.
        let mut buffer = unsafe { Buffer::new(self, slot, &mut first_block) };
        write(self, &mut buffer);
        self.make_room(1);
        // SAFETY: there is room, and Lua copies the bytes before their slot is overwritten.
        unsafe {
            lua::lua_pushlstring_(self.state, buffer.as_ptr().cast(), buffer.len());
            lua::lua_replace(self.state, slot);
        }
    }

    pub(super) fn push_table(&mut self) {
        self.make_room(1);
        // SAFETY: there is room.
        unsafe { lua::lua_createtable(self.state, 0, 0) }
    }

    fn result_count(&self) -> c_int {
        self.top() - self.arguments
    }

    /// Asserts that the result `depth` from the end (1 is the last) is a table.
    fn assert_table(&self, depth: c_int) {
        assert!(self.result_count() >= depth);
        // SAFETY: the index is in the frame.
        assert!(unsafe { lua::lua_type(self.state, -depth) } == lua::LUA_TTABLE);
    }

    /// Pops a value and its key into the table below them.
    pub(super) fn set_entry(&mut self) {
        self.assert_table(3);
        self.burn();
        // SAFETY: the three values are results, and the first is a table.
        unsafe { lua::lua_rawset(self.state, -3) }
    }

    /// Pops a value into the table below it.
    pub(super) fn set_element(&mut self, index: c_int) {
        self.assert_table(2);
        self.burn();
        // SAFETY: the two values are results, and the first is a table.
        unsafe { lua::lua_rawseti_(self.state, -2, index) }
    }

    /// Pops a value into the table below it.
    pub(super) fn set_field(&mut self, name: &CStr) {
        self.assert_table(2);
        // SAFETY: the two values are results, and the first is a table.
        unsafe { lua::lua_setfield(self.state, -2, name.as_ptr()) }
    }

    /// Pops a table, and makes it the read-only metatable of the table below it.
    pub(super) fn set_metatable(&mut self) {
        self.assert_table(1);
        self.assert_table(2);
        // SAFETY: both values are results, and tables.
        unsafe {
            lua_setfrozen(self.state, -1, 1);
            lua::lua_setmetatable(self.state, -2);
        }
    }

    /// Pops a table into a global.
    pub(super) fn set_global(&mut self, name: &CStr) {
        self.assert_table(1);
        // SAFETY: the value is a result.
        unsafe { lua::lua_setglobal(self.state, name.as_ptr()) }
    }

    /// Pops the last result if it is a number, or a string that spells one.
    pub(super) fn pop_number(&mut self) -> Option<f64> {
        // SAFETY: the index is only used if there is a result.
        unsafe {
            if self.result_count() == 0 || lua::lua_isnumber(self.state, -1) == 0 {
                return None;
            }
            let number = lua::lua_tonumber(self.state, -1);
            lua::lua_pop(self.state, 1);
            Some(number)
        }
    }

    /// Puts a number before all other results.
    pub(super) fn prepend_number(&mut self, value: f64) {
        self.push_number(value);
        // SAFETY: there is a result, so the index is in the frame. The arguments stay put.
        unsafe { lua::lua_insert(self.state, self.arguments + 1) }
    }
}

/// Errors. Lua keeps a few slots spare above even a full frame, which is where messages go.
impl Stack<'_> {
    /// Raises `message`, after the position of the caller.
    #[cold]
    pub(super) fn fail(&self, message: fmt::Arguments) -> ! {
        let mut text = [0; MAX_MESSAGE];
        let text = spell(message, &mut text);
        // SAFETY: the format takes one C string.
        unsafe { lua::luaL_error(self.state, c"%s".as_ptr(), text.as_ptr()) };
        unreachable!("luaL_error does not return")
    }

    #[cold]
    pub(super) fn bad_argument(&self, position: c_int, message: impl fmt::Display + Copy) -> ! {
        let mut text = [0; MAX_MESSAGE];
        let text = spell(format_args!("{message}"), &mut text);
        // SAFETY: the message is a C string.
        unsafe { lua::luaL_argerror(self.state, position, text.as_ptr()) };
        unreachable!("luaL_argerror does not return")
    }

    /// Like [`Self::bad_argument`], followed by the offending bytes in quotes.
    #[cold]
    pub(super) fn bad_option(&self, position: c_int, message: &CStr, option: &CStr) -> ! {
        self.make_room(1);
        // SAFETY: there is room, the format takes two C strings, and the result is one.
        unsafe {
            let format = c"%s '%s'".as_ptr();
            let text = lua::lua_pushfstring(self.state, format, message.as_ptr(), option.as_ptr());
            lua::luaL_argerror(self.state, position, text);
        }
        unreachable!("luaL_argerror does not return")
    }
}

fn spell<'a>(message: fmt::Arguments, text: &'a mut [u8; MAX_MESSAGE]) -> &'a CStr {
    // A message that does not fit is cut short, which is better than none.
    let _ = (&mut text[..MAX_MESSAGE - 1]).write_fmt(message);
    CStr::from_bytes_until_nul(text).unwrap_or_default()
}
