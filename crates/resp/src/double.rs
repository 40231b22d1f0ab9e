//! Doubles as Redis prints them.
//!
//! The digits are those of Grisu2 (Loitsch, "Printing floating-point numbers quickly and accurately
//! with integers", 2010). They always read back as the same double, but for about one value in a
//! thousand they are not the shortest that do, so the usual crates would print other text.

/// Integers up to this size are printed in full, whatever their trailing zeros.
const MAX_PLAIN_INTEGER: f64 = (1_u64 << 62) as f64;

/// For a value that is not negative: the integer that it is printed as, if any.
#[inline]
fn plain_integer(value: f64) -> Option<i64> {
    Some(value as i64).filter(|&integer| value <= MAX_PLAIN_INTEGER && integer as f64 == value)
}

/// A number that is not negative, as it is printed.
pub(crate) struct Decimal {
    pub(crate) digits: u64,
    /// How many digits follow the point.
    pub(crate) decimals: usize,
    /// The power of ten to print after the digits, or zero for none.
    pub(crate) power: i32,
}

impl Decimal {
    #[inline]
    pub(crate) fn integer(digits: u64) -> Self {
        Self { digits, decimals: 0, power: 0 }
    }

    /// `None` if the value is not finite, or is printed with added zeros.
    #[inline]
    pub(crate) fn of(value: f64) -> Option<Self> {
        if let Some(integer) = plain_integer(value) {
            return Some(Self::integer(integer as u64));
        }
        let (digits, exponent) = value.is_finite().then(|| grisu2(value))?;
        let decimals = digits.ilog10() as usize;
        let magnitude = decimals as i32 + exponent;
        if is_plain_fraction(exponent, magnitude) {
            return Some(Self { digits, decimals: -exponent as usize, power: 0 });
        }
        (!(0..8).contains(&exponent)).then_some(Self { digits, decimals, power: magnitude })
    }
}

/// Takes the powers of ten of a number's last digit and of its first.
#[inline]
fn is_plain_fraction(exponent: i32, magnitude: i32) -> bool {
    exponent < 0 && (exponent > -7 || magnitude.abs() < 4)
}

/// The text of a double, on the stack.
pub struct DoubleText {
    bytes: [u8; 32],
    len: usize,
}

impl DoubleText {
    pub fn new(value: f64) -> Self {
        let mut text = Self { bytes: [0; 32], len: 0 };
        if value.is_nan() {
            text.push(b"nan");
            return text;
        }
        if value.is_sign_negative() {
            text.push(b"-");
        }
        let value = value.abs();
        if value.is_infinite() {
            text.push(b"inf");
        } else if let Some(integer) = plain_integer(value) {
            text.push(itoa::Buffer::new().format(integer).as_bytes());
        } else {
            let (digits, exponent) = grisu2(value);
            text.lay_out(itoa::Buffer::new().format(digits).as_bytes(), exponent);
        }
        text
    }

    /// As [`new`](Self::new), except that a large integer may get an exponent too, as in `1e+8`.
    pub fn shortest(value: f64) -> Self {
        if !value.is_normal() {
            return Self::new(value);
        }
        let mut text = Self { bytes: [0; 32], len: 0 };
        text.push(if value < 0.0 { b"-" } else { b"" });
        let (digits, exponent) = grisu2(value.abs());
        text.lay_out(itoa::Buffer::new().format(digits).as_bytes(), exponent);
        text
    }

    /// Writes `digits` times ten to the `exponent`, in plain or in scientific notation.
    fn lay_out(&mut self, digits: &[u8], exponent: i32) {
        const ZEROS: &[u8] = b"00000000";
        let before_point = digits.len() as i32 + exponent;
        let magnitude = before_point - 1;
        if (0..8).contains(&exponent) {
            self.push(digits);
            self.push(&ZEROS[..exponent as usize]);
        } else if is_plain_fraction(exponent, magnitude) {
            let (whole, fraction) = digits.split_at(before_point.max(0) as usize);
            self.push(if whole.is_empty() { b"0" } else { whole });
            self.push(b".");
            self.push(&ZEROS[..(-before_point).max(0) as usize]);
            self.push(fraction);
        } else {
            self.push(&digits[..1]);
            if digits.len() > 1 {
                self.push(b".");
                self.push(&digits[1..]);
            }
            self.push(if magnitude < 0 { b"e" } else { b"e+" });
            self.push(itoa::Buffer::new().format(magnitude).as_bytes());
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }
}

impl AsRef<[u8]> for DoubleText {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

const FIRST_POWER: i32 = -348;
const POWER_STEP: i32 = 8;

/// Every eighth power of ten, as a 64-bit significand and a binary exponent.
static POWERS: [(u64, i32); 87] = {
    let mut powers = [(0, 0); 87];
    let mut index = 0;
    while index < powers.len() {
        powers[index] = power_of_ten(FIRST_POWER + POWER_STEP * index as i32);
        index += 1;
    }
    powers
};

/// Works in 124 bits, so the errors of 348 steps stay far below the 64 that are kept.
const fn power_of_ten(mut power: i32) -> (u64, i32) {
    let (mut significand, mut exponent) = (1_u128 << 123, -123);
    while power != 0 {
        (significand, exponent) = if power > 0 {
            (significand * 10, exponent)
        } else {
            (significand * 16 / 10, exponent - 4)
        };
        power -= power.signum();
        let excess = 4 - significand.leading_zeros();
        significand >>= excess;
        exponent += excess as i32;
    }
    (((significand + (1 << 59)) >> 60) as u64, exponent + 60)
}

/// Decimal digits and an exponent for a positive, finite double.
fn grisu2(value: f64) -> (u64, i32) {
    const HIDDEN_BIT: u64 = 1 << 52;
    let (significand, exponent) = match (value.to_bits() >> 52, value.to_bits() % HIDDEN_BIT) {
        (0, fraction) => (fraction, -1074),
        (biased, fraction) => (fraction + HIDDEN_BIT, biased as i32 - 1075),
    };
    // The midpoints to both neighbours, in quarters, as the lower gap may be half the upper.
    let upper = significand * 4 + 2;
    let lower = significand * 4 - if significand == HIDDEN_BIT { 1 } else { 2 };
    let shift = upper.leading_zeros();
    let exponent = exponent - 2 - shift as i32;

    // Scale by a power of ten that leaves 32 to 60 bits behind the binary point.
    // The fraction is the decimal logarithm of two.
    let least_power = -(((exponent + 61) * 78_913) >> 18);
    let index = ((least_power - FIRST_POWER) as usize).div_ceil(POWER_STEP as usize);
    debug_assert_eq!(index, POWERS.partition_point(|&(_, power)| exponent + power + 64 < -60));
    let (factor, power) = POWERS[index];
    let scale = |x: u64| ((u128::from(x << shift) * u128::from(factor) + (1 << 63)) >> 64) as u64;
    let (upper, lower) = (scale(upper) - 1, scale(lower) + 1);
    let point = -(exponent + power + 64) as u32;
    let (digits, dropped) =
        shortest_within(upper, upper - lower, upper - scale(significand * 4), point);
    (digits, dropped - (FIRST_POWER + POWER_STEP * index as i32))
}

/// Takes digits from the fixed-point number `upper` until the rest is within `width`, then steps
/// down toward the true value, `distance` below `upper`. Returns the digits and their decimal
/// exponent.
fn shortest_within(upper: u64, mut width: u64, mut distance: u64, point: u32) -> (u64, i32) {
    let one = 1 << point;
    let (whole, mut rest) = (upper >> point, upper % one);
    let (mut digits, mut exponent, mut unit) = (whole, 0, one);
    if rest <= width {
        while digits >= 10 && rest + digits % 10 * unit <= width {
            rest += digits % 10 * unit;
            (digits, exponent, unit) = (digits / 10, exponent + 1, unit * 10);
        }
    } else {
        while rest >= width {
            (rest, width, distance) = (rest * 10, width * 10, distance * 10);
            digits = digits * 10 + (rest >> point);
            rest %= one;
            exponent -= 1;
        }
    }
    while rest < distance
        && width - rest >= unit
        && (rest + unit < distance || distance - rest > rest + unit - distance)
    {
        digits -= 1;
        rest += unit;
    }
    (digits, exponent)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(value: f64) -> String {
        String::from_utf8(DoubleText::new(value).as_ref().to_vec()).unwrap()
    }

    #[test]
    fn prints_what_redis_prints() {
        for (value, expected) in [
            (0.0, "0"),
            (-0.0, "-0"),
            (f64::NEG_INFINITY, "-inf"),
            (4e18, "4000000000000000000"),
            (5e18, "5e+18"),
            (1e23, "99999999999999990000000"),
            (9.5e21, "9500000000000001000000"),
            (1.2345678901234568e24, "1.2345678901234568e+24"),
            (0.1 + 0.2, "0.30000000000000004"),
            (0.000001, "0.000001"),
            (0.0000001, "1e-7"),
            (0.000123456789, "1.23456789e-4"),
            (-1234567890123456.5, "-1234567890123456.5"),
            (1134334.8169227452, "1.1343348169227452e+6"),
            (5e-324, "5e-324"),
        ] {
            assert_eq!(text(value), expected);
        }
    }

    #[test]
    fn every_double_reads_back_unchanged() {
        let mut rng = fastrand::Rng::with_seed(1);
        let random = (0..50_000).map(|_| f64::from_bits(rng.u64(..)));
        let edges = (0..2047_u64).flat_map(|exponent| {
            [0, 1, (1 << 52) - 1].map(|low| f64::from_bits(exponent << 52 | low))
        });
        for value in random.chain(edges).filter(|value| !value.is_nan()) {
            assert_eq!(text(value).parse(), Ok(value));
        }
    }
}
