//! The numbers of INCRBYFLOAT, HINCRBYFLOAT, INCREX and AROP.
//!
//! Redis computes these in C's `long double`, which on x86-64 is the x87's 80-bit format, and
//! stores the result as text with at most 17 decimals. Its 11 spare bits are why `0.1 + 0.2`
//! reads `0.3` there. The format is emulated, so the text is the same on every processor.

use std::fmt;
use std::ops::{Add, Neg, Sub};

use arrayvec::ArrayString;
use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Category, Float, FloatConvert, Round, Status};

/// The longest text that is read as a number. The largest finite value prints shorter.
const MAX_TEXT_LEN: usize = 5 * 1024 - 1;
const DECIMALS: usize = 17;
/// The significant digits of [`LongDouble::to_general`].
const DIGITS: usize = 17;
/// Beyond this exponent, no digits that fit [`MAX_TEXT_LEN`] bring a number back into range.
const MAX_EXPONENT: i32 = 100_000;
/// Five to this power is below 2^63, which leaves a quotient more bits than a significand has.
const MAX_DECIMALS: usize = 27;

/// An 80-bit float. It prints without exponent or trailing zeros, and zero has no sign.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub(crate) const ZERO: Self = Self(X87DoubleExtended::ZERO);

    pub(crate) fn largest() -> Self {
        Self(X87DoubleExtended::largest())
    }

    /// Reads a decimal or hexadecimal number, or an infinity, in C's notation. NaN is refused,
    /// and so are numbers too large or too small to represent.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        parse_plain(text).map(Self).or_else(|| Self::parse_any(text))
    }

    fn parse_any(text: &[u8]) -> Option<Self> {
        if text.len() > MAX_TEXT_LEN {
            return None;
        }
        let text = str::from_utf8(text).ok()?.to_ascii_lowercase();
        let magnitude = parse_magnitude(without_sign(&text))?;
        Some(Self(if text.starts_with('-') { -magnitude } else { magnitude }))
    }

    /// The number nearest to `digits`, of which up to [`MAX_DECIMALS`] follow the point.
    pub(crate) fn from_decimal(is_negative: bool, digits: u128, decimals: u32) -> Self {
        Self(divide_by_power_of_ten(is_negative, digits, decimals))
    }

    /// The number nearest to `bits`, of which `fraction_bits` follow the point.
    pub(crate) fn from_fixed(bits: i128, fraction_bits: u32) -> Self {
        Self(X87DoubleExtended::from_i128(bits).value.scalbn(-fraction_bits.cast_signed()))
    }

    pub(crate) fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The whole part, if the number lies within the range of an `i64`.
    pub(crate) fn truncate(self) -> Option<i64> {
        let fits = (Self::from(i64::MIN)..=Self::from(i64::MAX)).contains(&self);
        fits.then(|| self.0.to_i128(64).value as i64)
    }

    /// The text of C's `%.17Lg`: 17 significant digits, with an exponent if the number is far from 1.
    pub(crate) fn to_general(self) -> String {
        self.to_plain_general().unwrap_or_else(|| self.to_any_general())
    }

    /// Prints the usual numbers, from 0.001 to under 1e16, by one exact multiplication.
    fn to_plain_general(self) -> Option<String> {
        const LEAST: u128 = 10_u128.pow(DIGITS as u32 - 1);

        let exponent = self.0.is_finite_non_zero().then(|| self.0.ilogb());
        let fraction_bits = (63 - exponent.filter(|it| (-10..54).contains(it))?) as u32;
        let (mut scaled, mut decimals) = (u128::from(self.0.to_bits() as u64), 0);
        while scaled >> fraction_bits < LEAST {
            (scaled, decimals) = (scaled.checked_mul(10)?, decimals + 1);
        }
        let one = 10_u64.checked_pow(decimals).filter(|&one| one > 1)?;
        let digits = shift_to_nearest_even(scaled, fraction_bits) as u64;
        let (mut text, mut buffer) = (String::with_capacity(2 * DIGITS), itoa::Buffer::new());
        text.push_str(if self.0.is_negative() { "-" } else { "" });
        text.push_str(buffer.format(digits / one));
        if let fraction @ 1.. = digits % one {
            text.push('.');
            // The one in front keeps the leading zeros.
            text.push_str(buffer.format(one + fraction)[1..].trim_end_matches('0'));
        }
        Some(text)
    }

    fn to_any_general(self) -> String {
        /// More digits than any value's exact expansion has.
        const EXACT: usize = 20_000;

        let sign = if self.0.is_negative() { "-" } else { "" };
        match self.0.category() {
            Category::NaN => return "nan".into(),
            Category::Infinity => return format!("{sign}inf"),
            Category::Zero => return format!("{sign}0"),
            Category::Normal => {}
        }
        // The float crate does not round ties to even, so it is asked for every digit. No width
        // makes it write an exponent.
        let exact = format!("{:1$.EXACT$}", self.0.abs(), 0);
        let (digits, exponent) = exact.split_once('E').expect("an exponent");
        let mut exponent: i32 = exponent.parse().expect("an integer");
        let digits = format!("{:0<DIGITS$}", digits.replace('.', ""));
        let (kept, dropped) = digits.split_at(DIGITS);
        let kept: u64 = kept.parse().expect("17 digits");
        let rounds_up = dropped > "5" || (dropped == "5" && kept % 2 == 1);
        let digits = (kept + u64::from(rounds_up)).to_string();
        exponent += i32::from(digits.len() > DIGITS);

        let (digits, whole_len, suffix) = match exponent {
            -4..0 => ("0".repeat(-exponent as usize) + &digits, 1, String::new()),
            0..17 => (digits, exponent as usize + 1, String::new()),
            _ => (digits, 1, format!("e{exponent:+03}")),
        };
        let (whole, fraction) = digits.split_at(whole_len);
        match fraction.trim_end_matches('0') {
            "" => format!("{sign}{whole}{suffix}"),
            fraction => format!("{sign}{whole}.{fraction}{suffix}"),
        }
    }
}

impl From<i64> for LongDouble {
    fn from(value: i64) -> Self {
        Self(X87DoubleExtended::from_i128(value.into()).value)
    }
}

impl From<f64> for LongDouble {
    fn from(value: f64) -> Self {
        Self(Double::from_bits(value.to_bits().into()).convert(&mut false).value)
    }
}

fn without_sign(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

/// Reads the usual numbers, with a few digits and no exponent, by one exact division.
fn parse_plain(text: &[u8]) -> Option<X87DoubleExtended> {
    /// So many digits fit 128 bits.
    const MAX_DIGITS: usize = 38;

    let magnitude = text.strip_prefix(b"-").unwrap_or(text);
    let mut parts = magnitude.splitn(2, |&byte| byte == b'.');
    let (whole, decimals) = (parts.next()?, parts.next().unwrap_or_default());
    if !(1..=MAX_DIGITS).contains(&(whole.len() + decimals.len())) || decimals.len() > MAX_DECIMALS
    {
        return None;
    }
    let digits = whole.iter().chain(decimals).try_fold(0_u128, |sum, digit| {
        digit.is_ascii_digit().then(|| sum * 10 + u128::from(digit - b'0'))
    })?;
    Some(divide_by_power_of_ten(magnitude.len() < text.len(), digits, decimals.len() as u32))
}

fn divide_by_power_of_ten(is_negative: bool, digits: u128, decimals: u32) -> X87DoubleExtended {
    const BIAS: u32 = 16_383;

    let sign = u128::from(is_negative) << 79;
    if digits == 0 {
        return X87DoubleExtended::from_bits(sign);
    }
    // Dividing by a power of ten is dividing by one of five, and lowering the exponent.
    let (dividend, divisor) = (digits << digits.leading_zeros(), u128::from(5_u64.pow(decimals)));
    let quotient = dividend / divisor;
    let is_inexact = quotient * divisor != dividend;
    let aligned = quotient << quotient.leading_zeros() | u128::from(is_inexact);
    let (kept, dropped) = ((aligned >> 64) as u64, aligned as u64);
    let (significand, carries) = kept.overflowing_add(u64::from(dropped | kept & 1 > 1 << 63));
    let exponent = BIAS + quotient.ilog2() + u32::from(carries) - digits.leading_zeros() - decimals;
    let significand = u128::from(significand | 1 << 63);
    X87DoubleExtended::from_bits(sign | u128::from(exponent) << 64 | significand)
}

/// The float crate's grammar is not quite C's, so the text is checked here and then spelled out.
fn parse_magnitude(text: &str) -> Option<X87DoubleExtended> {
    if matches!(text, "inf" | "infinity") {
        return Some(X87DoubleExtended::INFINITY);
    }
    let (prefix, radix, marker) =
        if text.starts_with("0x") { ("0x", 16, 'p') } else { ("", 10, 'e') };
    let number = &text[prefix.len()..];
    let (digits, exponent) = number.split_once(marker).unwrap_or((number, "0"));
    if !digits.chars().all(|c| c == '.' || c.is_digit(radix)) {
        return None;
    }
    let exponent = parse_exponent(exponent)?;
    let spelled = format!("{prefix}{digits}{marker}{exponent}");
    let parsed = X87DoubleExtended::from_str_r(&spelled, Round::NearestTiesToEven).ok()?;
    let vanished = parsed.value.is_zero() && parsed.status.contains(Status::INEXACT);
    (parsed.value.is_finite() && !vanished).then_some(parsed.value)
}

fn parse_exponent(text: &str) -> Option<i32> {
    let digits = without_sign(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let size = digits.parse().unwrap_or(MAX_EXPONENT).min(MAX_EXPONENT);
    Some(if text.starts_with('-') { -size } else { size })
}

impl Add for LongDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }
}

impl Sub for LongDouble {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self((self.0 - other.0).value)
    }
}

impl Neg for LongDouble {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl fmt::Display for LongDouble {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ONE: u128 = 10u128.pow(DECIMALS as u32);

        let sign = if self.0.is_negative() { "-" } else { "" };
        if self.0.is_infinite() {
            return write!(out, "{sign}inf");
        }
        if self.0.is_zero() {
            return out.write_str("0");
        }
        let fraction_bits = X87DoubleExtended::PRECISION as i32 - 1 - self.0.ilogb();
        if fraction_bits <= 0 {
            // A whole number: given room, the float crate writes out all of its digits.
            return write!(out, "{:MAX_TEXT_LEN$.MAX_TEXT_LEN$}", self.0);
        }
        let significand = u128::from(self.0.to_bits() as u64);
        let scaled = shift_to_nearest_even(significand * ONE, fraction_bits.min(127) as u32);
        if scaled == 0 {
            return out.write_str("0");
        }
        let (whole, mut digits) = (scaled / ONE, itoa::Buffer::new());
        let mut text = ArrayString::<40>::new();
        text.push_str(sign);
        text.push_str(digits.format(whole as u64));
        if let decimals @ 1.. = scaled - whole * ONE {
            text.push('.');
            // The one in front keeps the leading zeros.
            text.push_str(digits.format((ONE + decimals) as u64)[1..].trim_end_matches('0'));
        }
        out.write_str(&text)
    }
}

fn shift_to_nearest_even(value: u128, bits: u32) -> u128 {
    let odd = (value >> bits) & 1;
    (value + (1 << (bits - 1)) - 1 + odd) >> bits
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<LongDouble> {
        LongDouble::parse(text.as_bytes())
    }

    #[test]
    fn sums_print_as_in_redis() {
        for (a, b, sum) in [
            ("0.1", "0.2", "0.3"),
            ("10.50", "0.1", "10.6"),
            ("5.0e3", "2.0E2", "5200"),
            ("1000", "1.8", "1001.79999999999999999"),
            ("0x1p3", "0X.8", "8.5"),
            ("+.5", "-5.", "-4.5"),
            ("0", "-1e-30", "0"),
            ("1e-4940", "0e99999999999999999999", "0"),
            ("0", "0.000003814697265625", "0.00000381469726562"),
            ("0", "0.000011444091796875", "0.00001144409179688"),
            ("9223372036854775807", "1", "9223372036854775808"),
            ("0", "1e20", "100000000000000000000"),
            ("0", "-1e30", "-1000000000000000000024696061952"),
            ("-Infinity", "1", "-inf"),
        ] {
            assert_eq!((parse(a).unwrap() + parse(b).unwrap()).to_string(), sum, "{a} + {b}");
        }
    }

    #[test]
    fn plain_numbers_are_read_as_any_others() {
        let mut rng = fastrand::Rng::with_seed(1);
        let ties = ["18446744073709551617", "18446744073709551619", "9223372036854775808.5"];
        let edges = ["36893488147419103231", "0.999999999999999999999999", "-0", "-.0", "5."];
        let random = (0..3000).map(|_| {
            let lengths = [rng.usize(1..20), rng.usize(..20)];
            let [whole, decimals] =
                lengths.map(|len| (0..len).map(|_| rng.digit(10)).collect::<String>());
            format!("{}{whole}.{decimals}", if rng.bool() { "-" } else { "" })
        });
        for text in ties.into_iter().chain(edges).map(String::from).chain(random) {
            let expected = LongDouble::parse_any(text.as_bytes()).unwrap().0.to_bits();
            assert_eq!(parse_plain(text.as_bytes()).map(Float::to_bits), Some(expected), "{text}");
        }
    }

    #[test]
    fn usual_numbers_are_printed_as_any_others() {
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = ["0.001", "0.999999999999999999", "9999999999999999.99", "1000000000000000.25"];
        let random = (0..3000)
            .map(|_| LongDouble::from_fixed(rng.i128(..) >> rng.u8(60..128), rng.u32(..80)));
        for number in edges.into_iter().filter_map(parse).chain(random) {
            assert_eq!(number.to_general(), number.to_any_general());
        }
    }

    #[test]
    fn refuses_what_redis_refuses() {
        for text in [
            "",
            " 1",
            "1 ",
            "1\0",
            ".",
            "-",
            "+-1",
            "--1",
            "1e",
            "1e+",
            "e1",
            "1.2.3",
            "1e1.5",
            "0x",
            "0x1p",
            "nan",
            "infinit",
            "1e5000",
            "1e-5000",
            "0x1p99999999999",
            "0x1p-99999999999",
        ] {
            assert_eq!(parse(text), None, "{text:?}");
        }
        assert_eq!(parse(&"0".repeat(MAX_TEXT_LEN)), Some(LongDouble::ZERO));
        assert_eq!(parse(&"0".repeat(MAX_TEXT_LEN + 1)), None);
    }

    #[test]
    fn the_largest_value_reads_back() {
        let text = (-LongDouble::largest()).to_string();
        assert!(text.starts_with("-118973149535723176502126385303097020516906"));
        assert_eq!(text.len(), 4934);
        assert_eq!(parse(&text), Some(-LongDouble::largest()));
    }
}
