//! The `redis` table.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::mem;

use slotwise_engine::REDIS_VERSION;
use slotwise_resp::{DoubleText, Protocol, Reply};

use super::ffi::*;
use super::slots::slots;
use super::{Flavor, current_run, side, to_lua};
use crate::digest::Digest;

/// [`REDIS_VERSION`] with a byte for each part.
const REDIS_VERSION_NUM: c_int = 0x08_08_00;

const REPL_AOF: c_int = 1;
const REPL_REPLICA: c_int = 2;

/// A scratch buffer that has held more than this is not kept.
const MAX_SCRATCH: usize = 1 << 20;

/// A reply that is dropped burns as much as a string of its length would.
const BYTES_PER_FUEL: usize = 32;

pub(super) unsafe fn push_table(state: State, flavor: Flavor) {
    // SAFETY: the module's rules.
    unsafe {
        push_common_table(state);
        set_functions(
            state,
            &[
                (c"call", call::<true>),
                (c"pcall", call::<false>),
                (c"acl_check_cmd", acl_check_cmd),
                (c"error_reply", error_reply),
                (c"status_reply", status_reply),
                (c"sha1hex", sha1hex),
                (c"setresp", setresp),
                (c"set_repl", set_repl),
            ],
        );
        set_numbers(
            state,
            &[
                (c"REPL_NONE", 0),
                (c"REPL_AOF", REPL_AOF),
                (c"REPL_SLAVE", REPL_REPLICA),
                (c"REPL_REPLICA", REPL_REPLICA),
                (c"REPL_ALL", REPL_AOF | REPL_REPLICA),
            ],
        );
        if flavor == Flavor::Scripts {
            // Effects are always what is propagated, and no debugger is ever attached.
            set_functions(
                state,
                &[
                    (c"replicate_commands", answer::<true>),
                    (c"breakpoint", answer::<false>),
                    (c"debug", ignore),
                ],
            );
        }
    }
}

/// The part of the table that a library also has while it loads.
pub(super) unsafe fn push_common_table(state: State) {
    // SAFETY: the module's rules.
    unsafe {
        push_bytes(state, REDIS_VERSION.as_bytes());
        wrap(state, c"REDIS_VERSION");
        set_functions(state, &[(c"log", log)]);
        set_numbers(
            state,
            &[
                (c"REDIS_VERSION_NUM", REDIS_VERSION_NUM),
                (c"LOG_DEBUG", 0),
                (c"LOG_VERBOSE", 1),
                (c"LOG_NOTICE", 2),
                (c"LOG_WARNING", 3),
            ],
        );
    }
}

/// Adds to the table on top what Valkey 9.1 says about itself, which a library's top level may read.
pub(super) unsafe fn set_valkey_constants(state: State) {
    // SAFETY: the module's rules.
    unsafe {
        for (name, text) in [(c"SERVER_NAME", "valkey"), (c"VALKEY_VERSION", "9.1.0")] {
            push_bytes(state, text.as_bytes());
            lua_setfield(state, -2, name.as_ptr());
        }
        set_numbers(state, &[(c"VALKEY_VERSION_NUM", 0x09_01_00)]);
    }
}

unsafe fn set_numbers(state: State, numbers: &[(&CStr, c_int)]) {
    for &(name, number) in numbers {
        // SAFETY: the module's rules.
        unsafe {
            lua_pushnumber(state, number.into());
            lua_setfield(state, -2, name.as_ptr());
        }
    }
}

/// Room for the text of a number, which is written in place.
#[derive(Default)]
pub(super) struct NumberText {
    integer: itoa::Buffer,
    double: Option<DoubleText>,
}

impl NumberText {
    /// Formats a number in full. Lua's own conversion keeps only 14 digits.
    #[inline]
    fn format(&mut self, number: f64) -> &[u8] {
        let integer = number as i64;
        if integer as f64 == number && integer.unsigned_abs() < 1 << f64::MANTISSA_DIGITS {
            self.integer.format(integer).as_bytes()
        } else {
            (*self.double.insert(DoubleText::new(number))).as_ref()
        }
    }
}

/// The arguments as a command. The arguments last until they leave the stack, or until the next
/// command.
#[inline]
unsafe fn command<'a>(state: State) -> Result<&'a [&'a [u8]], &'static str> {
    // SAFETY: the module's rules. `numbers` has its room before anything points into it.
    unsafe {
        let side = side(state);
        let (args, numbers, slots) = (&mut (*side).args, &mut (*side).numbers, slots(state));
        if slots.is_empty() {
            return Err("ERR Please specify at least one argument for this redis lib call");
        }
        if args.len() < slots.len() {
            args.resize(slots.len(), &[]);
            numbers.resize_with(slots.len(), NumberText::default);
        }
        for ((slot, arg), text) in slots.iter().zip(args.iter_mut()).zip(numbers) {
            *arg = if let Some(string) = slot.string() {
                string
            } else if let Some(number) = slot.number() {
                mem::transmute::<&[u8], &'static [u8]>(text.format(number))
            } else {
                return Err("ERR Lua redis lib command arguments must be strings or integers");
            };
        }
        Ok(&args[..slots.len()])
    }
}

/// `redis.call` raises an error reply, and `redis.pcall` returns it.
unsafe extern "C-unwind" fn call<const RAISE: bool>(state: State) -> c_int {
    // SAFETY: the module's rules. Neither the host nor the conversion runs Lua code.
    unsafe {
        let scratch = &mut (*side(state)).scratch;
        scratch.clear();
        let args = command(state);
        let (note, no_note) = (slots(state).get(1).and_then(|slot| slot.note()), Cell::new(0));
        match args {
            Ok(args) => (*current_run(state)).host.call(args, note.unwrap_or(&no_note), scratch),
            Err(refusal) => scratch.error(refusal),
        }
        let mut encoded = scratch.as_bytes();
        let (failed, len) = (encoded.starts_with(b"-"), encoded.len());
        // A call that is a statement of its own needs no result.
        let is_wanted = failed || lua_wantsresults(state) != 0;
        if is_wanted {
            to_lua::push_reply(state, &mut encoded);
        } else {
            lua_burn(state, (len / BYTES_PER_FUEL) as isize);
        }
        if len > MAX_SCRATCH {
            *scratch = Reply::new(scratch.protocol());
        }
        if failed && args.is_ok() {
            // Scripts see this field in Redis, and some pass the table on to `cjson`.
            lua_pushboolean(state, 1);
            lua_setfield(state, -2, c"ignore_error_stats_update".as_ptr());
        }
        if failed && RAISE {
            lua_error(state);
        }
        is_wanted.into()
    }
}

unsafe extern "C-unwind" fn acl_check_cmd(state: State) -> c_int {
    // SAFETY: the module's rules.
    unsafe {
        match command(state).and_then(|args| (*current_run(state)).host.permits(args)) {
            Ok(permitted) => lua_pushboolean(state, permitted.into()),
            Err(message) => raise(state, message),
        }
    }
    1
}

/// Whether there is one argument, a string. If not, pushes the error reply that says so.
unsafe fn expect_one_string(state: State) -> bool {
    // SAFETY: the module's rules.
    unsafe {
        let fits = lua_gettop(state) == 1 && lua_type(state, 1) == LUA_TSTRING;
        if !fits {
            push_bytes(state, b"ERR wrong number or type of arguments");
            wrap(state, c"err");
        }
        fits
    }
}

unsafe extern "C-unwind" fn status_reply(state: State) -> c_int {
    // SAFETY: the module's rules.
    unsafe {
        if expect_one_string(state) {
            wrap(state, c"ok");
        }
    }
    1
}

/// The first word is the error's code, unless there is no second word.
unsafe extern "C-unwind" fn error_reply(state: State) -> c_int {
    // SAFETY: the module's rules.
    unsafe {
        if expect_one_string(state) {
            let text = to_text(state, 1).unwrap_or_default();
            let text = text.strip_prefix(b"-").unwrap_or(text);
            let (code, message) = match text.iter().position(|&byte| byte == b' ') {
                Some(space) => text.split_at(space + 1),
                None => (&b"ERR "[..], text),
            };
            push_bytes(state, code);
            push_bytes(state, super::from_lua::trim_line_breaks(message));
            lua_concat(state, 2);
            wrap(state, c"err");
        }
    }
    1
}

unsafe extern "C-unwind" fn sha1hex(state: State) -> c_int {
    // SAFETY: the module's rules.
    unsafe {
        if lua_gettop(state) != 1 {
            raise(state, "ERR wrong number of arguments");
        }
        push_bytes(state, Digest::of(to_bytes(state, 1).unwrap_or_default()).as_ref());
    }
    1
}

unsafe extern "C-unwind" fn setresp(state: State) -> c_int {
    // SAFETY: the module's rules.
    unsafe {
        if lua_gettop(state) != 1 {
            raise(state, "ERR redis.setresp() requires one argument.");
        }
        let protocol = match lua_tonumber(state, 1) as c_int {
            2 => Protocol::Resp2,
            3 => Protocol::Resp3,
            _ => raise(state, "ERR RESP version must be 2 or 3."),
        };
        (*side(state)).scratch.set_protocol(protocol);
    }
    0
}

unsafe extern "C-unwind" fn set_repl(state: State) -> c_int {
    // SAFETY: the module's rules.
    unsafe {
        if lua_gettop(state) != 1 {
            raise(state, "ERR redis.set_repl() requires one argument.");
        }
        let targets = lua_tonumber(state, 1) as c_int;
        if targets & !(REPL_AOF | REPL_REPLICA) != 0 {
            raise(
                state,
                "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
            );
        }
        (*current_run(state)).host.replicate(targets & REPL_AOF != 0, targets & REPL_REPLICA != 0);
    }
    0
}

unsafe extern "C-unwind" fn log(state: State) -> c_int {
    // SAFETY: the module's rules. Numbers become strings before anything is owned.
    unsafe {
        let count = lua_gettop(state);
        if count < 2 {
            raise(state, "ERR redis.log() requires two arguments or more.");
        }
        if lua_isnumber(state, 1) == 0 {
            raise(state, "ERR First argument must be a number (log level).");
        }
        let level = lua_tonumber(state, 1) as c_int;
        if !(0..=3).contains(&level) {
            raise(state, "ERR Invalid log level.");
        }
        let words = (2..=count).filter_map(|position| to_bytes(state, position));
        words.clone().for_each(drop);
        write_log(level, words);
    }
    0
}

fn write_log<'a>(level: c_int, words: impl Iterator<Item = &'a [u8]>) {
    const MAX_LINE: usize = 1024;
    let bytes = words.flat_map(|word| b" ".iter().chain(word)).skip(1).take(MAX_LINE);
    let line: Vec<u8> = bytes.copied().collect();
    let line = String::from_utf8_lossy(&line);
    match level {
        0 => tracing::trace!("{line}"),
        1 => tracing::debug!("{line}"),
        2 => tracing::info!("{line}"),
        _ => tracing::warn!("{line}"),
    }
}

unsafe extern "C-unwind" fn answer<const ANSWER: bool>(state: State) -> c_int {
    // SAFETY: the module's rules.
    unsafe { lua_pushboolean(state, ANSWER.into()) };
    1
}

unsafe extern "C-unwind" fn ignore(_: State) -> c_int {
    0
}
