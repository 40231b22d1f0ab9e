//! `bit`: operations on numbers taken as 32-bit integers. Results are signed.

use super::stack::Stack;

pub(super) fn push_package(stack: &mut Stack) {
    stack.push_functions(&[
        (c"tobit", |stack| unary(stack, |bits| bits)),
        (c"bnot", |stack| unary(stack, |bits| !bits)),
        (c"bswap", |stack| unary(stack, i32::swap_bytes)),
        (c"band", |stack| fold(stack, |a, b| a & b)),
        (c"bor", |stack| fold(stack, |a, b| a | b)),
        (c"bxor", |stack| fold(stack, |a, b| a ^ b)),
        (c"lshift", |stack| shift(stack, |bits, by| bits << by)),
        (c"rshift", |stack| shift(stack, |bits, by| (bits as u32 >> by) as i32)),
        (c"arshift", |stack| shift(stack, |bits, by| bits >> by)),
        (c"rol", |stack| shift(stack, i32::rotate_left)),
        (c"ror", |stack| shift(stack, i32::rotate_right)),
        (c"tohex", to_hex),
    ]);
}

fn operand(stack: &Stack, position: i32) -> i32 {
    // Adding 2^52 + 2^51 rounds to an integer, and leaves it in the low bits of the mantissa.
    const BIAS: f64 = (3u64 << 51) as f64;
    (stack.number(position) + BIAS).to_bits() as i32
}

fn unary(stack: &mut Stack, apply: fn(i32) -> i32) {
    stack.push_number(apply(operand(stack, 1)));
}

fn fold(stack: &mut Stack, combine: fn(i32, i32) -> i32) {
    // Arguments are read from the last, which decides the argument that an error names.
    let rest = (2..=stack.argument_count()).rev();
    let result = rest.fold(operand(stack, 1), |bits, at| combine(bits, operand(stack, at)));
    stack.push_number(result);
}

fn shift(stack: &mut Stack, apply: fn(i32, u32) -> i32) {
    stack.push_number(apply(operand(stack, 1), operand(stack, 2) as u32 % 32));
}

/// The second argument is the number of digits, negative for capitals.
fn to_hex(stack: &mut Stack) {
    let bits = operand(stack, 1) as u32;
    let width = if stack.argument_count() < 2 { 8 } else { operand(stack, 2) };
    let digits = if width < 0 { b"0123456789ABCDEF" } else { b"0123456789abcdef" };
    stack.push_written(|_, out| {
        for place in (0..width.unsigned_abs().min(8)).rev() {
            out.push(digits[(bits >> (4 * place)) as usize % 16]);
        }
    });
}
