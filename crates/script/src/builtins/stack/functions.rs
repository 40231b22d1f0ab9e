//! Makes Rust functions callable from Lua. A closure's first upvalue is the function's address.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::mem;
use std::ptr::NonNull;

use mlua_sys as lua;

use super::Stack;

pub(in crate::builtins) type Function = fn(&mut Stack);

/// A function that shares a `T` with the others of its table.
pub(in crate::builtins) type Method<T> = fn(&mut Stack, &Cell<T>);

impl Stack<'_> {
    /// Pushes a table of functions.
    pub(in crate::builtins) fn push_functions(&mut self, functions: &[(&CStr, Function)]) {
        self.push_table();
        for &(name, function) in functions {
            self.make_room(1);
            // SAFETY: there is room, and the upvalue is what `call_function` expects.
            unsafe {
                lua::lua_pushlightuserdata(self.state, function as *mut c_void);
                lua::lua_pushcclosure(self.state, call_function, 1);
            }
            self.set_field(name);
        }
    }

    /// Pushes a table of methods. Returns their shared value, which lives as long as any of them.
    pub(in crate::builtins) fn push_methods<T: Copy + 'static>(
        &mut self,
        methods: &[(&CStr, Method<T>)],
        initial: T,
    ) -> NonNull<Cell<T>> {
        const { assert!(align_of::<T>() <= align_of::<f64>()) };
        self.make_room(4);
        // SAFETY: there is room. Lua returns a block aligned for a double or raises an error, and
        // the upvalues are what `call_method` expects.
        unsafe {
            let shared = lua::lua_newuserdata(self.state, size_of::<T>()).cast::<Cell<T>>();
            shared.write(Cell::new(initial));
            self.push_table();
            for &(name, method) in methods {
                lua::lua_pushlightuserdata(self.state, method as *mut c_void);
                lua::lua_pushvalue(self.state, -3);
                lua::lua_pushcclosure(self.state, call_method::<T>, 2);
                self.set_field(name);
            }
            lua::lua_remove(self.state, -2);
            NonNull::new_unchecked(shared)
        }
    }
}

unsafe extern "C-unwind" fn call_function(state: *mut lua::lua_State) -> c_int {
    // SAFETY: Lua calls this with a live state, as a closure that `push_functions` made.
    unsafe {
        let address = lua::lua_touserdata(state, lua::lua_upvalueindex(1));
        let mut stack = Stack::new(state);
        mem::transmute::<*mut c_void, Function>(address)(&mut stack);
        stack.result_count()
    }
}

unsafe extern "C-unwind" fn call_method<T>(state: *mut lua::lua_State) -> c_int {
    // SAFETY: Lua calls this with a live state, as a closure that `push_methods::<T>` made.
    unsafe {
        let address = lua::lua_touserdata(state, lua::lua_upvalueindex(1));
        let shared = &*lua::lua_touserdata(state, lua::lua_upvalueindex(2)).cast();
        let mut stack = Stack::new(state);
        mem::transmute::<*mut c_void, Method<T>>(address)(&mut stack, shared);
        stack.result_count()
    }
}
