//! From an error that a script did not catch to the text of its reply.

use std::ffi::{CStr, c_int};

use super::ffi::*;

/// Where a script was when it was killed.
pub(super) struct Position {
    source: Vec<u8>,
    line: c_int,
}

impl Position {
    /// The innermost line of Lua that is running, if any.
    pub(super) unsafe fn current(state: State) -> Self {
        // SAFETY: the state is live, and a frame's source is a C string.
        unsafe {
            let mut frames = (0..).map_while(|level| frame(state, level));
            let (source, line) = frames
                .find(|frame| frame.currentline > 0)
                .map_or((c"=[C]", -1), |frame| (CStr::from_ptr(frame.source), frame.currentline));
            Self { source: source.to_bytes().to_vec(), line }
        }
    }
}

/// The error handler. It turns any value into `{err = text, source = name, line = number}`.
pub(super) unsafe extern "C-unwind" fn locate(state: State) -> c_int {
    // SAFETY: the module's rules.
    unsafe {
        lua_settop(state, 1);
        if lua_type(state, 1) == LUA_TTABLE {
            lua_getfield_(state, 1, c"err".as_ptr());
            if to_bytes(state, -1).is_none() {
                push_bytes(state, b"ERR unknown error");
            }
        } else {
            push_bytes(state, b"ERR ");
            lua_getfield_(state, LUA_GLOBALSINDEX, c"tostring".as_ptr());
            lua_pushvalue(state, 1);
            lua_call(state, 1, 1);
            lua_concat(state, 2);
        }
        wrap(state, c"err");

        // An error from a C function is blamed on the function's caller.
        let raiser = frame(state, 1).filter(|frame| CStr::from_ptr(frame.what) != c"C");
        if let Some(frame) = raiser.or_else(|| frame(state, 2)) {
            lua_pushstring_(state, frame.source);
            lua_setfield(state, -2, c"source".as_ptr());
            lua_pushnumber(state, frame.currentline.into());
            lua_setfield(state, -2, c"line".as_ptr());
        }
    }
    1
}

/// The message of the error on top, which a call under [`locate`] left with this `status`.
pub(super) unsafe fn message(state: State, status: c_int) -> Vec<u8> {
    // SAFETY: the state is live, and with no limit in force nothing raises an error.
    unsafe {
        match status {
            LUA_ERRMEM => b"ERR Script needs more memory than script-max-memory allows".into(),
            LUA_ERRRUN if lua_type(state, -1) == LUA_TTABLE => {
                field(state, "err").unwrap_or_default()
            }
            _ => [b"ERR ", to_text(state, -1).unwrap_or_default()].concat(),
        }
    }
}

/// The whole reply for the error on top: [`message`], the script's name, and the place.
#[cold]
pub(super) unsafe fn describe(
    state: State,
    status: c_int,
    killed_at: Option<Position>,
    name: &[u8],
) -> Vec<u8> {
    // SAFETY: as in `message`.
    let (mut text, place) = unsafe {
        match killed_at {
            Some(Position { source, line }) => (
                b"ERR Script killed by user with SCRIPT KILL...".into(),
                Some((source, line.to_string().into_bytes())),
            ),
            None => (message(state, status), field(state, "source").zip(field(state, "line"))),
        }
    };
    text.extend([b" script: ", name].concat());
    if let Some((source, line)) = place {
        text.extend([b", on ", &source[..], b":", &line, b"."].concat());
    }
    text
}

/// A field of the value on top, if that is a table.
unsafe fn field(state: State, name: &str) -> Option<Vec<u8>> {
    // SAFETY: as in `message`.
    unsafe {
        if lua_type(state, -1) != LUA_TTABLE {
            return None;
        }
        push_field(state, lua_gettop(state), name);
        let text = to_text(state, -1).map(<[u8]>::to_vec);
        lua_pop(state, 1);
        text
    }
}
