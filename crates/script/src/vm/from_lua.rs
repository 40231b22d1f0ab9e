//! From a script's result to its reply.
//!
//! Tables are read raw and nothing is allocated in Lua. So neither a metamethod nor the collector
//! can change a table between counting its entries and writing them.

use std::ffi::c_int;
use std::{ptr, slice};

use slotwise_resp::Reply;

use super::ffi::*;
use super::side;
use super::slots::{Slot, slots};
use crate::builtins::truncate;

/// The field names that give a table a meaning. They are the upvalues of the function that calls
/// [`write_result`], in the order of [`Name`].
pub(super) const NAMES: [&str; 9] =
    ["err", "ok", "double", "big_number", "verbatim_string", "format", "string", "map", "set"];

#[derive(Clone, Copy)]
enum Name {
    Err = 1,
    Ok,
    Double,
    BigNumber,
    VerbatimString,
    Format,
    String,
    Map,
    Set,
}

struct Writer {
    state: State,
    reply: *mut Reply,
    /// A few small tables can describe a reply of any size, so the reply may not grow past this
    /// length.
    max_len: usize,
    /// Whether the script chose RESP3, in which booleans are booleans.
    resp3: bool,
}

/// Pops a value and writes it as the run's reply.
#[inline]
pub(super) unsafe fn write_result(state: State) {
    // SAFETY: the module's rules.
    unsafe {
        let side = side(state);
        let run = (*side).run;
        let reply = &raw mut *(*run).reply;
        let max_len = (*reply).as_bytes().len().saturating_add((*run).invocation.memory_limit);
        Writer { state, reply, max_len, resp3: (*side).scratch.is_resp3() }.value();
    }
}

impl Writer {
    /// Pops a value and writes it.
    unsafe fn value(&self) {
        let state = self.state;
        // SAFETY: the module's rules. Each level of nesting makes its own room, and the room of
        // a frame, 8000 slots, bounds the recursion.
        unsafe {
            let slots = slots(state);
            let index = slots.len() as c_int;
            if !self.string_or_number(&slots[slots.len() - 1]) {
                let reply = &mut *self.reply;
                match lua_type(state, index) {
                    LUA_TBOOLEAN if self.resp3 => reply.boolean(lua_toboolean(state, index) != 0),
                    LUA_TBOOLEAN if lua_toboolean(state, index) != 0 => reply.integer(1),
                    LUA_TTABLE if lua_checkstack(state, 5) == 0 => {
                        reply.error("ERR reached lua stack limit")
                    }
                    LUA_TTABLE => self.table(index),
                    _ => reply.null(),
                }
            }
            lua_settop(state, index - 1);
        }
    }

    /// Writes a value if it is one of these two kinds. Raises an error if the reply is too long already.
    #[inline]
    unsafe fn string_or_number(&self, slot: &Slot) -> bool {
        // SAFETY: as in `value`.
        unsafe {
            let reply = &mut *self.reply;
            if reply.rope().len() > self.max_len {
                raise(self.state, "ERR Script's reply is larger than script-max-memory allows");
            }
            match (slot.string(), slot.number()) {
                (Some(string), _) => reply.bulk(string),
                (_, Some(number)) => reply.integer(truncate(number)),
                _ => return false,
            }
            true
        }
    }

    /// As [`elements`](Self::elements), for a table that has them all in its array.
    unsafe fn array(&self, table: c_int, elements: &[Slot]) {
        // SAFETY: as in `value`. The table is on the stack, and nothing changes it.
        unsafe {
            (*self.reply).array(elements.len());
            for (index, element) in (1..).zip(elements) {
                if !self.string_or_number(element) {
                    lua_rawgeti_(self.state, table, index);
                    self.value();
                }
            }
        }
    }

    /// Pushes a field if it has the given type.
    unsafe fn field(&self, table: c_int, name: Name, kind: c_int) -> bool {
        // SAFETY: as in `value`.
        unsafe {
            lua_pushvalue(self.state, lua_upvalueindex(name as c_int));
            lua_rawget_(self.state, table);
            let found = lua_type(self.state, -1) == kind;
            if !found {
                lua_pop(self.state, 1);
            }
            found
        }
    }

    unsafe fn table(&self, table: c_int) {
        let state = self.state;
        // SAFETY: as in `value`.
        unsafe {
            lua_burn(state, 4);
            let mut first = ptr::null();
            match lua_arrayelements(state, table, &mut first) {
                0 => return (*self.reply).array(0),
                len @ 1.. => return self.array(table, slice::from_raw_parts(first, len as usize)),
                _ => {}
            }
            let reply = &mut *self.reply;
            let text = |index| to_text(state, index).unwrap_or_default();
            let bytes = |index| to_bytes(state, index).unwrap_or_default();
            if self.field(table, Name::Err, LUA_TSTRING) {
                return reply.error(trim_line_breaks(text(-1)));
            }
            if self.field(table, Name::Ok, LUA_TSTRING) {
                return reply.status(text(-1));
            }
            if self.field(table, Name::Double, LUA_TNUMBER) {
                return reply.double(lua_tonumber(state, -1));
            }
            if self.field(table, Name::BigNumber, LUA_TSTRING) {
                return write_big_number(reply, bytes(-1));
            }
            if self.field(table, Name::VerbatimString, LUA_TTABLE) {
                if self.field(table + 1, Name::Format, LUA_TSTRING)
                    && self.field(table + 1, Name::String, LUA_TSTRING)
                {
                    let format = [0, 1, 2].map(|at| *text(-2).get(at).unwrap_or(&b' '));
                    return reply.verbatim(&format, bytes(-1));
                }
                lua_settop(state, table);
            }
            if self.field(table, Name::Map, LUA_TTABLE) {
                reply.map(self.count_entries(table + 1));
                return self.entries(table + 1, true);
            }
            if self.field(table, Name::Set, LUA_TTABLE) {
                reply.set(self.count_entries(table + 1));
                return self.entries(table + 1, false);
            }
            self.elements(table, self.count_elements(table));
        }
    }

    /// An array ends at its first `nil`.
    unsafe fn count_elements(&self, table: c_int) -> c_int {
        let state = self.state;
        // SAFETY: as in `value`.
        unsafe {
            let mut len = 0;
            loop {
                lua_rawgeti_(state, table, len + 1);
                let ended = lua_type(state, -1) == LUA_TNIL;
                lua_pop(state, 1);
                if ended {
                    return len;
                }
                len += 1;
            }
        }
    }

    unsafe fn elements(&self, table: c_int, len: c_int) {
        // SAFETY: as in `value`.
        unsafe {
            (*self.reply).array(len as usize);
            for index in 1..=len {
                lua_rawgeti_(self.state, table, index);
                self.value();
            }
        }
    }

    unsafe fn count_entries(&self, table: c_int) -> usize {
        let mut count = 0;
        // SAFETY: as in `value`.
        unsafe {
            lua_pushnil(self.state);
            while lua_next(self.state, table) != 0 {
                lua_pop(self.state, 1);
                count += 1;
            }
        }
        count
    }

    unsafe fn entries(&self, table: c_int, with_values: bool) {
        let state = self.state;
        // SAFETY: as in `value`.
        unsafe {
            lua_pushnil(state);
            while lua_next(state, table) != 0 {
                lua_pushvalue(state, -2);
                self.value();
                if with_values { self.value() } else { lua_pop(state, 1) }
            }
        }
    }
}

fn is_line_break(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// Line breaks become spaces in either protocol.
fn write_big_number(reply: &mut Reply, digits: &[u8]) {
    let digits: Vec<u8> =
        digits.iter().map(|byte| if is_line_break(byte) { b' ' } else { *byte }).collect();
    reply.big_number(&digits);
}

pub(super) fn trim_line_breaks(text: &[u8]) -> &[u8] {
    let text = &text[text.iter().take_while(|byte| is_line_break(byte)).count()..];
    &text[..text.len() - text.iter().rev().take_while(|byte| is_line_break(byte)).count()]
}
