//! `cmsgpack`: MessagePack without its binary and extension types, which Redis refuses too.

use std::ops::ControlFlow;

use super::stack::{Buffer, Stack, Table, Value};
use super::truncate;

/// Tables nested deeper are packed as `nil`, which also ends cycles.
const MAX_PACK_DEPTH: u32 = 16;

const FIXED_MAP: u8 = 0x80;
const FIXED_ARRAY: u8 = 0x90;
const FIXED_STRING: u8 = 0xa0;
const NIL: u8 = 0xc0;
const FALSE: u8 = 0xc2;
const TRUE: u8 = 0xc3;
const FLOAT_32: u8 = 0xca;
const FLOAT_64: u8 = 0xcb;
// Each of these families doubles in width from one tag to the next.
const UNSIGNED_8: u8 = 0xcc;
const UNSIGNED_64: u8 = 0xcf;
const SIGNED_8: u8 = 0xd0;
const SIGNED_64: u8 = 0xd3;
const STRING_8: u8 = 0xd9;
const STRING_32: u8 = 0xdb;
const ARRAY_16: u8 = 0xdc;
const ARRAY_32: u8 = 0xdd;
const MAP_16: u8 = 0xde;
const MAP_32: u8 = 0xdf;
const FIXED_NEGATIVE: u8 = 0xe0;

pub(super) fn push_package(stack: &mut Stack) {
    stack.push_functions(&[
        (c"pack", pack),
        (c"unpack", |stack| unpack(stack, 0, 0)),
        (c"unpack_one", |stack| unpack(stack, 1, stack.optional_integer(2).unwrap_or(0))),
        (c"unpack_limit", |stack| {
            unpack(stack, stack.integer(2), stack.optional_integer(3).unwrap_or(0));
        }),
    ]);
    for (name, text) in [
        (c"_NAME", "cmsgpack"),
        (c"_VERSION", "lua-cmsgpack 0.4.0"),
        (c"_DESCRIPTION", "MessagePack for Slotwise's scripts"),
    ] {
        stack.push_string(text.as_bytes());
        stack.set_field(name);
    }
}

fn pack(stack: &mut Stack) {
    let count = stack.argument_count();
    if count == 0 {
        stack.bad_argument(0, "MessagePack pack needs input.");
    }
    if !stack.has_room(count) {
        stack.bad_argument(0, "Too many arguments for MessagePack pack.");
    }
    stack.push_written(|stack, out| {
        for position in 1..=count {
            write_value(out, stack.argument(position), 0);
        }
    });
}

fn write_value(out: &mut Buffer, value: Value, depth: u32) {
    match value {
        Value::Boolean(value) => out.push(if value { TRUE } else { FALSE }),
        Value::Number(number) => write_number(out, number),
        Value::String(bytes) => {
            match bytes.len() {
                length @ ..32 => out.push(FIXED_STRING | length as u8),
                length => write_unsigned(out, STRING_8, 1, length as u64),
            }
            out.extend(bytes);
        }
        Value::Table(table) if depth < MAX_PACK_DEPTH => write_table(out, table, depth + 1),
        _ => out.push(NIL),
    }
}

fn write_number(out: &mut Buffer, number: f64) {
    let integer = truncate(number);
    if integer as f64 == number {
        match integer {
            -32..128 => out.push(integer as u8),
            128.. => write_unsigned(out, UNSIGNED_8, 1, integer as u64),
            _ => write_narrowest(out, SIGNED_8, 1, integer as u64, 65 - integer.leading_ones()),
        }
    } else if f64::from(number as f32) == number {
        out.push(FLOAT_32);
        out.extend(&(number as f32).to_be_bytes());
    } else {
        out.push(FLOAT_64);
        out.extend(&number.to_be_bytes());
    }
}

fn write_unsigned(out: &mut Buffer, first_tag: u8, first_width: u32, value: u64) {
    write_narrowest(out, first_tag, first_width, value, 64 - value.leading_zeros());
}

/// Writes `value` under the first tag of a family that has room for its `bits`.
fn write_narrowest(out: &mut Buffer, first_tag: u8, first_width: u32, value: u64, bits: u32) {
    let width = bits.div_ceil(8).next_power_of_two().max(first_width);
    out.push(first_tag + (width.ilog2() - first_width.ilog2()) as u8);
    out.extend(&value.to_be_bytes()[8 - width as usize..]);
}

/// A table is an array if its keys are exactly 1 to n, so an empty one is too.
fn write_table(out: &mut Buffer, table: Table, depth: u32) {
    let (mut count, mut highest) = (0, 0.0);
    let _ = table.keys(|key| {
        count += 1;
        highest = match key {
            Value::Number(index) if index >= 1.0 && index as i64 as f64 == index => {
                index.max(highest)
            }
            _ => f64::INFINITY,
        };
        ControlFlow::Continue(())
    });
    let mut write_header = |fixed_tag: u8, first_tag: u8| match count {
        ..16 => out.push(fixed_tag | count as u8),
        _ => write_unsigned(out, first_tag, 2, count as u64),
    };
    if highest == count as f64 {
        write_header(FIXED_ARRAY, ARRAY_16);
        table.elements(count, |_, value| write_value(out, value, depth));
    } else {
        write_header(FIXED_MAP, MAP_16);
        table.entries(|key, value| {
            write_value(out, key, depth);
            write_value(out, value, depth);
        });
    }
}

/// Returns up to `limit` values from `offset` on, after the offset of the next (-1 at the end).
/// With neither a limit nor an offset it returns all values, and nothing before them.
fn unpack(stack: &mut Stack, limit: i64, offset: i64) {
    let input = stack.string(1);
    let (length, shown_offset) = (input.len(), offset as i32);
    if offset < 0 || limit < 0 {
        // Redis gives the input's length as the limit.
        stack.fail(format_args!(
            "Invalid request to unpack with offset of {shown_offset} and limit of {length}."
        ));
    }
    let Some(rest) = input.get(offset as usize..) else {
        stack.fail(format_args!("Start offset {shown_offset} greater than input length {length}."))
    };
    let everything = limit == 0 && offset == 0;
    let mut reader = Reader { stack, rest };
    let mut count = 0;
    while !reader.rest.is_empty() && (everything || count < limit) {
        reader.push_value();
        count += 1;
    }
    if !everything {
        let next = match reader.rest.len() {
            0 => -1.0,
            left => (length - left) as f64,
        };
        stack.prepend_number(next);
    }
}

/// Tables grow entry by entry: a claimed size allocates nothing, and `#` and `pairs` see the
/// layout that they see in Redis.
struct Reader<'a, 'call> {
    stack: &'a mut Stack<'call>,
    rest: &'call [u8],
}

impl<'call> Reader<'_, 'call> {
    fn take(&mut self, length: u64) -> &'call [u8] {
        let bytes = self.rest.split_off(..length as usize);
        bytes.unwrap_or_else(|| self.stack.fail(format_args!("Missing bytes in input.")))
    }

    fn unsigned(&mut self, width: u64) -> u64 {
        self.take(width).iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    fn push_value(&mut self) {
        let tag = self.take(1)[0];
        if !self.stack.has_room(1) {
            self.stack.fail(format_args!(
                "stack overflow (too many return values at once; \
                 use unpack_one or unpack_limit instead.)"
            ));
        }
        match tag {
            FIXED_MAP..FIXED_ARRAY => self.push_map((tag - FIXED_MAP).into()),
            FIXED_ARRAY..FIXED_STRING => self.push_array((tag - FIXED_ARRAY).into()),
            FIXED_STRING..NIL => self.push_string((tag - FIXED_STRING).into()),
            NIL => self.stack.push_nil(),
            FALSE | TRUE => self.stack.push_boolean(tag == TRUE),
            STRING_8..=STRING_32 => {
                let length = self.unsigned(1 << (tag - STRING_8));
                self.push_string(length);
            }
            ARRAY_16 | ARRAY_32 => {
                let length = self.unsigned(2 << (tag - ARRAY_16));
                self.push_array(length);
            }
            MAP_16 | MAP_32 => {
                let length = self.unsigned(2 << (tag - MAP_16));
                self.push_map(length);
            }
            _ => {
                let number = self.number(tag);
                self.stack.push_number(number);
            }
        }
    }

    fn number(&mut self, tag: u8) -> f64 {
        match tag {
            ..FIXED_MAP | FIXED_NEGATIVE.. => (tag as i8).into(),
            FLOAT_32 => f32::from_bits(self.unsigned(4) as u32).into(),
            FLOAT_64 => f64::from_bits(self.unsigned(8)),
            // From 2^63 on these numbers turn negative, as in Redis.
            UNSIGNED_8..=UNSIGNED_64 => self.unsigned(1 << (tag - UNSIGNED_8)) as i64 as f64,
            SIGNED_8..=SIGNED_64 => {
                let width = 1 << (tag - SIGNED_8);
                let unused = 64 - 8 * width;
                ((self.unsigned(width) << unused) as i64 >> unused) as f64
            }
            _ => self.stack.fail(format_args!("Bad data format in input.")),
        }
    }

    fn push_string(&mut self, length: u64) {
        let bytes = self.take(length);
        self.stack.push_string(bytes);
    }

    fn push_array(&mut self, length: u64) {
        self.stack.push_table();
        if !self.stack.has_room(1) {
            self.stack.fail(format_args!("stack overflow (in function mp_decode_to_lua_array)"));
        }
        for index in 1..=length {
            self.stack.push_number(index as f64);
            self.push_value();
            self.stack.set_entry();
        }
    }

    fn push_map(&mut self, length: u64) {
        self.stack.push_table();
        for _ in 0..length {
            self.push_value();
            self.push_value();
            self.stack.set_entry();
        }
    }
}
