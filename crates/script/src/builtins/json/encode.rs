//! `cjson.encode`. Strings are bytes: nothing checks that they are UTF-8.

use std::ops::ControlFlow;

use super::{ARRAY_MARK, NonFinite, Settings, expect_one_argument};
use crate::builtins::stack::{Buffer, Stack, Table, Value, write_number};

/// For each byte, the letter that follows the backslash, or 0 if the byte stands for itself.
const ESCAPES: [u8; 256] = {
    let mut escapes = [0; 256];
    let mut byte = 0;
    while byte < 128 {
        escapes[byte as usize] = match byte {
            b'"' | b'\\' | b'/' => byte,
            0x08 => b'b',
            0x0c => b'f',
            b'\n' => b'n',
            b'\r' => b'r',
            b'\t' => b't',
            ..b' ' | 0x7f => b'u',
            _ => 0,
        };
        byte += 1;
    }
    escapes
};

pub(super) fn encode(stack: &mut Stack, settings: &Settings) {
    expect_one_argument(stack);
    stack.push_written(|stack, out| {
        let exact_below = 10u64.pow(settings.precision as u32);
        Encoder { stack, settings, exact_below }.value(out, stack.argument(1), 0);
    });
}

struct Encoder<'a> {
    stack: &'a Stack<'a>,
    settings: &'a Settings,
    /// Integers below this bound have no more digits than the precision allows.
    exact_below: u64,
}

impl Encoder<'_> {
    fn refuse(&self, type_name: &str, reason: &str) -> ! {
        self.stack.fail(format_args!("Cannot serialise {type_name}: {reason}"))
    }

    fn value(&self, out: &mut Buffer, value: Value, depth: i32) {
        match value {
            Value::Table(table) => self.table(out, table, depth + 1),
            _ => self.scalar(out, value),
        }
    }

    fn scalar(&self, out: &mut Buffer, value: Value) {
        match value {
            Value::Nil | Value::Null => out.extend(b"null"),
            Value::Boolean(true) => out.extend(b"true"),
            Value::Boolean(false) => out.extend(b"false"),
            Value::Number(number) => self.number(out, number),
            Value::String(bytes) => write_string(out, bytes),
            _ => self.refuse(value.type_name(), "type not supported"),
        }
    }

    fn number(&self, out: &mut Buffer, number: f64) {
        let integer = number as i64;
        // Comparing bits leaves -0 to the general case.
        if (integer as f64).to_bits() == number.to_bits()
            && integer.unsigned_abs() < self.exact_below
        {
            return out.extend(itoa::Buffer::new().format(integer).as_bytes());
        }
        match self.settings.encode_non_finite {
            NonFinite::Refuse if !number.is_finite() => {
                self.refuse("number", "must not be NaN or Inf")
            }
            NonFinite::Null if !number.is_finite() => out.extend(b"null"),
            _ if number.is_nan() => out.extend(b"nan"),
            _ => write_number(out, number, self.settings.precision),
        }
    }

    fn table(&self, out: &mut Buffer, table: Table, depth: i32) {
        if depth > self.settings.encode_max_depth || !self.stack.has_room(2) {
            self.stack.fail(format_args!("Cannot serialise, excessive nesting ({depth})"));
        }
        if let Some(length) = self.array_length(table) {
            out.push(b'[');
            table.elements(length, |index, value| {
                if index > 1 {
                    out.push(b',');
                }
                self.value(out, value, depth);
            });
            out.push(b']');
        } else {
            out.push(b'{');
            let start = out.len();
            table.entries(|key, value| {
                if out.len() > start {
                    out.push(b',');
                }
                self.key(out, key);
                self.value(out, value, depth);
            });
            out.push(b'}');
        }
    }

    fn key(&self, out: &mut Buffer, key: Value) {
        match key {
            Value::String(bytes) => write_string(out, bytes),
            Value::Number(number) => {
                out.push(b'"');
                self.number(out, number);
                out.push(b'"');
            }
            _ => self.refuse(key.type_name(), "table key must be a number or string"),
        }
        out.push(b':');
    }

    /// A table is an array if it is marked as one, or has keys and all are positive integers.
    fn array_length(&self, table: Table) -> Option<usize> {
        if table.is_marked(ARRAY_MARK) {
            return Some(table.length());
        }
        let (mut count, mut highest) = (0, 0);
        let all_indexes = table.keys(|key| match key {
            Value::Number(index) if index >= 1.0 && f64::from(index as i32) == index => {
                count += 1;
                highest = highest.max(index as i32);
                ControlFlow::Continue(())
            }
            _ => ControlFlow::Break(()),
        });
        if all_indexes.is_break() || count == 0 {
            return None;
        }
        let &Settings { sparse_as_object, sparse_ratio, sparse_safe, .. } = self.settings;
        let too_sparse =
            sparse_ratio > 0 && highest > sparse_safe.max(sparse_ratio.saturating_mul(count));
        if too_sparse && !sparse_as_object {
            self.refuse("table", "excessively sparse array");
        }
        (!too_sparse).then_some(highest as usize)
    }
}

fn write_string(out: &mut Buffer, mut rest: &[u8]) {
    out.push(b'"');
    while let Some(plain) = rest.iter().position(|&byte| ESCAPES[usize::from(byte)] != 0) {
        let byte = usize::from(rest[plain]);
        out.extend(&rest[..plain]);
        out.extend(&[b'\\', ESCAPES[byte]]);
        if ESCAPES[byte] == b'u' {
            let digits = b"0123456789abcdef";
            out.extend(&[b'0', b'0', digits[byte / 16], digits[byte % 16]]);
        }
        rest = &rest[plain + 1..];
    }
    out.extend(rest);
    out.push(b'"');
}
