//! Numbers as C reads and writes them, which is what scripts expect of `cjson`.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use super::Buffer;

unsafe extern "C" {
    fn strtod(text: *const c_char, end: *mut *mut c_char) -> f64;
    fn snprintf(out: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
}

/// The number at the start of `text`, and how many bytes spell it.
pub(in crate::builtins) fn parse_number(text: &CStr) -> Option<(f64, usize)> {
    let mut end = ptr::null_mut();
    // SAFETY: `strtod` reads no further than the zero byte.
    let number = unsafe { strtod(text.as_ptr(), &mut end) };
    let length = end.addr() - text.as_ptr().addr();
    (length > 0).then_some((number, length))
}

/// Writes `number` as `%g` does, with at most `digits` significant digits.
pub(in crate::builtins) fn write_number(out: &mut Buffer, number: f64, digits: c_int) {
    let mut text = [0u8; 32];
    // SAFETY: the format takes an int and a double, and the output is bounded by its size.
    let length =
        unsafe { snprintf(text.as_mut_ptr().cast(), text.len(), c"%.*g".as_ptr(), digits, number) };
    out.extend(&text[..length as usize]);
}
