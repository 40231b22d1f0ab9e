//! Values lent from the stack. Tables are read raw, so no Lua code runs while one is walked.

use std::ffi::{CStr, c_int};
use std::ops::ControlFlow;

use mlua_sys as lua;

use super::Stack;

#[derive(Clone, Copy)]
pub(in crate::builtins) enum Value<'a> {
    Nil,
    /// `cjson.null`.
    Null,
    Boolean(bool),
    Number(f64),
    String(&'a [u8]),
    Table(Table<'a>),
    Function,
    Thread,
    Userdata,
}

impl<'a> Value<'a> {
    /// # Safety
    /// `index` must be positive, and its value stay on the stack for `'a`.
    #[inline]
    pub(super) unsafe fn at(stack: &'a Stack, index: c_int) -> Self {
        let state = stack.state;
        // SAFETY: the index is valid, and each value is read as the type that it has.
        unsafe {
            match lua::lua_type(state, index) {
                lua::LUA_TNIL => Self::Nil,
                lua::LUA_TBOOLEAN => Self::Boolean(lua::lua_toboolean(state, index) != 0),
                lua::LUA_TNUMBER => Self::Number(lua::lua_tonumber(state, index)),
                lua::LUA_TSTRING => Self::String(stack.string_at(index)),
                lua::LUA_TTABLE => Self::Table(Table { stack, index }),
                lua::LUA_TFUNCTION => Self::Function,
                lua::LUA_TTHREAD => Self::Thread,
                _ if lua::lua_touserdata(state, index).is_null() => Self::Null,
                _ => Self::Userdata,
            }
        }
    }

    /// What Lua's `type` answers.
    pub(in crate::builtins) fn type_name(self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Boolean(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Table(_) => "table",
            Self::Function => "function",
            Self::Thread => "thread",
            Self::Null | Self::Userdata => "userdata",
        }
    }
}

#[derive(Clone, Copy)]
pub(in crate::builtins) struct Table<'a> {
    stack: &'a Stack<'a>,
    index: c_int,
}

impl Table<'_> {
    /// What `#` answers.
    pub(in crate::builtins) fn length(self) -> usize {
        // SAFETY: the table is on the stack.
        unsafe { lua::lua_objlen(self.stack.state, self.index) }
    }

    /// Whether the table has a metatable in which `name` is neither `nil` nor `false`.
    pub(in crate::builtins) fn is_marked(self, name: &CStr) -> bool {
        let state = self.stack.state;
        self.stack.make_room(2);
        // SAFETY: there is room, and a field that is found is pushed.
        unsafe {
            if lua::luaL_getmetafield_(state, self.index, name.as_ptr()) == 0 {
                return false;
            }
            let marked = lua::lua_toboolean(state, -1) != 0;
            lua::lua_pop(state, 1);
            marked
        }
    }

    /// Lends the values at 1 to `length`, each with its index.
    pub(in crate::builtins) fn elements(self, length: usize, mut visit: impl FnMut(usize, Value)) {
        let state = self.stack.state;
        self.stack.make_room(1);
        let slot = self.stack.top() + 1;
        for index in 1..=length {
            self.stack.burn();
            // SAFETY: there is room, and the value is popped only after its loan.
            unsafe {
                lua::lua_rawgeti_(state, self.index, index as c_int);
                visit(index, Value::at(self.stack, slot));
                lua::lua_settop(state, slot - 1);
            }
        }
    }

    /// Lends each key and its value, in the order of `pairs`.
    pub(in crate::builtins) fn entries(self, mut visit: impl FnMut(Value, Value)) {
        let _ = self.walk(|key, slot| {
            // SAFETY: `walk` keeps the value in its slot until this returns.
            visit(key, unsafe { Value::at(self.stack, slot) });
            ControlFlow::Continue(())
        });
    }

    /// Lends each key until `visit` breaks.
    pub(in crate::builtins) fn keys(
        self,
        mut visit: impl FnMut(Value) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        self.walk(|key, _| visit(key))
    }

    fn walk(self, mut visit: impl FnMut(Value, c_int) -> ControlFlow<()>) -> ControlFlow<()> {
        let state = self.stack.state;
        self.stack.make_room(2);
        let key = self.stack.top() + 1;
        // SAFETY: there is room for a key and a value, which are popped only after their loan.
        unsafe {
            lua::lua_pushnil(state);
            while lua::lua_next(state, self.index) != 0 {
                self.stack.burn();
                if visit(Value::at(self.stack, key), key + 1).is_break() {
                    lua::lua_settop(state, key - 1);
                    return ControlFlow::Break(());
                }
                lua::lua_settop(state, key);
            }
        }
        ControlFlow::Continue(())
    }
}
