//! From a command's encoded reply to a Lua value. The server wrote the bytes, so they are sound.

use std::ffi::c_int;
use std::str;

use slotwise_resp::{parse_integer, take_line};

use super::ffi::*;

/// Pushes the reply at the start of `encoded`, and moves past it.
pub(super) unsafe fn push_reply(state: State, encoded: &mut &[u8]) {
    let Some(&kind) = encoded.first() else {
        // SAFETY: the module's rules.
        return unsafe { lua_pushnil(state) };
    };
    let line = take_line(encoded);
    let number = || parse_integer(line).unwrap_or_default();
    // SAFETY: the module's rules. Each level of nesting makes its own room.
    unsafe {
        match kind {
            b'$' | b'*' if line == b"-1" => lua_pushboolean(state, 0),
            b'$' => push_bytes(state, take_bulk(encoded, number())),
            b':' => lua_pushnumber(state, number() as f64),
            b'_' => lua_pushnil(state),
            b'#' => lua_pushboolean(state, (line == b"t").into()),
            b'*' | b'>' => {
                let len = number() as c_int;
                push_aggregate(state, len);
                let table = lua_topointer(state, -1);
                for at in 0..len {
                    if let Some(string) = take_short_bulk(encoded) {
                        set_string_element(state, table, at, string);
                    } else {
                        push_reply(state, encoded);
                        lua_rawseti_(state, -2, at + 1);
                    }
                }
            }
            b'%' | b'~' => {
                push_aggregate(state, 0);
                for _ in 0..number() {
                    push_reply(state, encoded);
                    if kind == b'%' {
                        push_reply(state, encoded)
                    } else {
                        lua_pushboolean(state, 1)
                    }
                    lua_rawset(state, -3);
                }
                wrap(state, if kind == b'%' { c"map" } else { c"set" });
            }
            b',' => {
                let double = str::from_utf8(line).ok().and_then(|text| text.parse().ok());
                lua_pushnumber(state, double.unwrap_or(f64::NAN));
                wrap(state, c"double");
            }
            b'=' => {
                let (format, text) = take_bulk(encoded, number()).split_at("txt:".len());
                push_bytes(state, text);
                wrap(state, c"string");
                push_bytes(state, &format[..3]);
                lua_setfield(state, -2, c"format".as_ptr());
                wrap(state, c"verbatim_string");
            }
            _ => {
                push_bytes(state, line);
                wrap(
                    state,
                    match kind {
                        b'+' => c"ok",
                        b'(' => c"big_number",
                        _ => c"err",
                    },
                );
            }
        }
    }
}

unsafe fn push_aggregate(state: State, elements: c_int) {
    // SAFETY: the module's rules.
    unsafe {
        luaL_checkstack_(state, 5, c"reply nested too deeply".as_ptr());
        lua_createtable(state, elements, 0);
    }
}

/// Takes the next reply if it is a string of fewer than 100 bytes.
#[inline]
fn take_short_bulk<'a>(encoded: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (len, rest) = match *encoded {
        [b'$', ones, b'\r', _, rest @ ..] => (ones - b'0', rest),
        [b'$', tens @ b'1'..=b'9', ones, b'\r', _, rest @ ..] => {
            (10 * (tens - b'0') + (ones - b'0'), rest)
        }
        _ => return None,
    };
    *encoded = rest;
    Some(take_bulk(encoded, len.into()))
}

#[inline]
fn take_bulk<'a>(encoded: &mut &'a [u8], len: i64) -> &'a [u8] {
    let (bulk, rest) = encoded.split_at(len as usize);
    *encoded = &rest[2..];
    bulk
}
