//! `cjson`: its settings, and the functions that read and change them.
//!
//! Each such function takes new values, where `nil` keeps the old one, and returns those in force.

mod decode;
mod encode;

use std::cell::Cell;
use std::ffi::CStr;
use std::ops::RangeInclusive;
use std::ptr::NonNull;

use super::stack::{Method, Stack, Value};

/// The field of a metatable that makes its table an array, even when empty.
const ARRAY_MARK: &CStr = c"__is_cjson_array";

const MAX_PRECISION: i32 = 14;

#[derive(Clone, Copy)]
pub(super) struct Settings {
    /// An array is too sparse if its highest index is above both `sparse_safe` and `sparse_ratio`
    /// times its number of elements. That is an error, unless `sparse_as_object` is set.
    sparse_as_object: bool,
    sparse_ratio: i32,
    sparse_safe: i32,
    encode_max_depth: i32,
    decode_max_depth: i32,
    precision: i32,
    /// This setting is only reported: no buffer outlives its call.
    keep_buffer: bool,
    encode_non_finite: NonFinite,
    /// Accept what C does and JSON does not: `inf`, `nan`, `+1`, `01` and `0x1`.
    decode_any_number: bool,
    mark_arrays: bool,
}

#[derive(Clone, Copy)]
enum NonFinite {
    Refuse,
    Spell,
    Null,
}

impl Settings {
    pub(super) const DEFAULT: Self = Self {
        sparse_as_object: false,
        sparse_ratio: 2,
        sparse_safe: 10,
        encode_max_depth: 1000,
        decode_max_depth: 1000,
        precision: MAX_PRECISION,
        keep_buffer: true,
        encode_non_finite: NonFinite::Refuse,
        decode_any_number: true,
        mark_arrays: false,
    };
}

const METHODS: &[(&CStr, Method<Settings>)] = &[
    (c"encode", |stack, settings| encode::encode(stack, &settings.get())),
    (c"decode", |stack, settings| decode::decode(stack, &settings.get())),
    (c"new", |stack, _| _ = push_package(stack)),
    (c"encode_sparse_array", |stack, settings| {
        configure(stack, settings, 3, |stack, s| {
            switch(stack, &mut s.sparse_as_object);
            integer(stack, 2, &mut s.sparse_ratio, 0..=i32::MAX);
            integer(stack, 3, &mut s.sparse_safe, 0..=i32::MAX);
        });
    }),
    (c"encode_max_depth", |stack, settings| {
        configure(stack, settings, 1, |stack, s| {
            integer(stack, 1, &mut s.encode_max_depth, 1..=i32::MAX)
        });
    }),
    (c"decode_max_depth", |stack, settings| {
        configure(stack, settings, 1, |stack, s| {
            integer(stack, 1, &mut s.decode_max_depth, 1..=i32::MAX)
        });
    }),
    (c"encode_number_precision", |stack, settings| {
        configure(stack, settings, 1, |stack, s| {
            integer(stack, 1, &mut s.precision, 1..=MAX_PRECISION)
        });
    }),
    (c"encode_keep_buffer", |stack, settings| {
        configure(stack, settings, 1, |stack, s| switch(stack, &mut s.keep_buffer));
    }),
    (c"encode_invalid_numbers", |stack, settings| {
        configure(stack, settings, 1, |stack, s| non_finite(stack, &mut s.encode_non_finite));
    }),
    (c"decode_invalid_numbers", |stack, settings| {
        configure(stack, settings, 1, |stack, s| switch(stack, &mut s.decode_any_number));
    }),
    (c"decode_array_with_array_mt", |stack, settings| {
        configure(stack, settings, 1, |stack, s| switch(stack, &mut s.mark_arrays));
    }),
];

/// Pushes a `cjson` with settings of its own.
pub(super) fn push_package(stack: &mut Stack) -> NonNull<Cell<Settings>> {
    let settings = stack.push_methods(METHODS, Settings::DEFAULT);
    stack.push_null();
    stack.set_field(c"null");
    for (name, text) in [(c"_NAME", "cjson"), (c"_VERSION", "2.1.0")] {
        stack.push_string(text.as_bytes());
        stack.set_field(name);
    }
    settings
}

fn expect_one_argument(stack: &Stack) {
    if stack.argument_count() != 1 {
        stack.bad_argument(1, "expected 1 argument");
    }
}

fn configure(
    stack: &mut Stack,
    settings: &Cell<Settings>,
    max_arguments: i32,
    change: fn(&mut Stack, &mut Settings),
) {
    if stack.argument_count() > max_arguments {
        stack.bad_argument(max_arguments + 1, "found too many arguments");
    }
    let mut changed = settings.get();
    change(stack, &mut changed);
    settings.set(changed);
}

fn integer(stack: &mut Stack, position: i32, setting: &mut i32, range: RangeInclusive<i32>) {
    if let Some(value) = stack.optional_integer(position) {
        *setting = value as i32;
        if !range.contains(setting) {
            let (low, high) = range.into_inner();
            stack.bad_argument(1, format_args!("expected integer between {low} and {high}"));
        }
    }
    stack.push_number(*setting);
}

fn switch(stack: &mut Stack, setting: &mut bool) {
    *setting = switch_argument(stack).unwrap_or(*setting);
    stack.push_boolean(*setting);
}

fn switch_argument(stack: &Stack) -> Option<bool> {
    match stack.argument(1) {
        Value::Nil => None,
        Value::Boolean(on) => Some(on),
        _ => match stack.c_string(1) {
            word if word == c"on" => Some(true),
            word if word == c"off" => Some(false),
            word => stack.bad_option(1, c"invalid option", word),
        },
    }
}

fn non_finite(stack: &mut Stack, setting: &mut NonFinite) {
    if matches!(stack.argument(1), Value::String(b"null")) {
        *setting = NonFinite::Null;
    } else if let Some(on) = switch_argument(stack) {
        *setting = if on { NonFinite::Spell } else { NonFinite::Refuse };
    }
    match setting {
        NonFinite::Refuse => stack.push_boolean(false),
        NonFinite::Spell => stack.push_boolean(true),
        NonFinite::Null => stack.push_string(b"null"),
    }
}
