//! Elements as numbers, and their sums and extremes, to the last bit of Redis's long doubles.

use slotwise_collections::array::{Content, Decimal, Run};
use slotwise_engine::types::array::{is_stored_as, stored_double};
use slotwise_resp::parse_integer;

use crate::long_double::LongDouble;

/// The bits after the point in a [`Fixed`]: no fewer than a [`Decimal`] has digits there.
const FRACTION_BITS: u32 = 16;

/// A number in binary fixed point, which a long double holds exactly.
type Fixed = i128;

#[derive(Clone, Copy)]
pub(super) enum Arithmetic {
    Sum,
    Min,
    Max,
}

/// An operation's result so far. Until something may have to be rounded, the numbers are combined in
/// fixed point. That is many times as fast, and gives the same result.
#[derive(Clone, Copy)]
pub(super) enum Total {
    Exact(Option<Fixed>),
    Rounded(LongDouble),
}

impl Total {
    pub(super) const EMPTY: Self = Self::Exact(None);

    pub(super) fn value(self) -> Option<LongDouble> {
        match self {
            Self::Exact(exact) => exact.map(|exact| LongDouble::from_fixed(exact, FRACTION_BITS)),
            Self::Rounded(rounded) => Some(rounded),
        }
    }
}

impl Arithmetic {
    pub(super) fn take_in(self, total: &mut Total, run: Run) {
        if let Total::Exact(so_far) = total
            && let Some(result) = match run {
                Run::Numbers { digits, scale } => self.exactly(*so_far, digits, scale.into()),
                Run::Text(text) => {
                    parse_integer(text).and_then(|it| self.exactly(*so_far, &[it], 0))
                }
            }
        {
            *so_far = Some(result);
            return;
        }
        run.for_each(|value| {
            if let Some(next) = number(value) {
                *total = Total::Rounded(total.value().map_or(next, |so_far| self.of(so_far, next)));
            }
        });
    }

    /// `None` unless the numbers are integers or binary fractions, such as 2.75, and no sum of some
    /// of them needs rounding.
    fn exactly(self, so_far: Option<Fixed>, digits: &[i64], scale: u32) -> Option<Fixed> {
        /// Multiplying by this divides a multiple of five, and makes any other number huge.
        const FIFTH: i64 = 0xcccc_cccc_cccc_cccd_u64.cast_signed();

        // Dividing by a power of ten is dividing by one of five, and moving the point.
        let (factor, shift) = (FIFTH.wrapping_pow(scale), FRACTION_BITS - scale);
        let quotients = digits.iter().map(|digits| digits.wrapping_mul(factor));
        let (bound, sum) = quotients.clone().fold((0, 0_i64), |(bound, sum), quotient| {
            (bound | quotient.unsigned_abs(), sum.wrapping_add(quotient))
        });
        if scale > 0 {
            bound.checked_mul(2 * 5_u64.pow(scale))?;
        }
        let fixed = |quotient| Fixed::from(quotient) << shift;
        match self {
            Self::Sum => {
                let so_far = so_far.unwrap_or(0);
                let most_added = i64::try_from(bound).ok()?.checked_mul(digits.len() as i64)?;
                let units =
                    (so_far.abs() + fixed(most_added)) >> so_far.trailing_zeros().min(shift);
                (units >> u64::BITS == 0).then(|| so_far + fixed(sum))
            }
            Self::Min => quotients.min().map(fixed).into_iter().chain(so_far).min(),
            Self::Max => quotients.max().map(fixed).into_iter().chain(so_far).max(),
        }
    }

    fn of(self, so_far: LongDouble, next: LongDouble) -> LongDouble {
        match self {
            Self::Sum => so_far + next,
            Self::Min if next < so_far => next,
            Self::Max if next > so_far => next,
            Self::Min | Self::Max => so_far,
        }
    }
}

pub(super) fn whole_number(value: Content) -> Option<i64> {
    match value {
        Content::Number(Decimal { digits, scale }) => Some(digits / 10_i64.pow(scale.into())),
        Content::Text(text) => parse_integer(text).or_else(|| number_in(text)?.truncate()),
    }
}

fn number(value: Content) -> Option<LongDouble> {
    let (digits, scale) = match value {
        Content::Text(text) => return number_in(text),
        Content::Number(Decimal { digits, scale: 0 }) => return Some(digits.into()),
        Content::Number(Decimal { digits, scale }) => (digits, scale),
    };
    // Both are exact as doubles, so their quotient is the double that the text would be read as.
    let double = digits as f64 / 10_i64.pow(scale.into()) as f64;
    Some(match is_stored_as(value, double) {
        true => double.into(),
        false => LongDouble::from_decimal(digits < 0, digits.unsigned_abs().into(), scale.into()),
    })
}

fn number_in(text: &[u8]) -> Option<LongDouble> {
    // Most words are turned away here, which is far quicker than parsing them.
    text.first().filter(|first| first.is_ascii_digit() || b"+-.iI".contains(first))?;
    parse_integer(text)
        .map(LongDouble::from)
        .or_else(|| stored_double(text).map(LongDouble::from))
        .or_else(|| LongDouble::parse(text))
}

#[cfg(test)]
mod tests {
    use slotwise_collections::array::{Array, ArrayLimits, MAX_INDEX};

    use super::*;

    /// The texts of one `kind` have the same scale, and so form runs.
    fn random_text(kind: u8, rng: &mut fastrand::Rng) -> String {
        const ODD: [&str; 6] =
            ["9223372036854775807", "-9223372036854775808", "word", "-0.0", "1e3", "0"];
        let whole = rng.i64(..) >> rng.u8(4..64);
        match kind {
            0 => ODD[rng.usize(..ODD.len())].into(),
            1 => format!("{whole}.{:02}", rng.u8(..100)),
            2 => format!("{}.{:02}", whole >> 20, 25 * rng.u8(..4)),
            3 => format!("{:.12}", f64::from(rng.i16(..)) / 4096.0),
            4 => rng.i64(90_000_000_000_000_000..100_000_000_000_000_000).to_string(),
            _ => whole.to_string(),
        }
    }

    #[test]
    fn stored_numbers_give_what_their_texts_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut array, mut texts) = (Array::new(4096), Vec::new());
            for _ in 0..rng.usize(..5) {
                let (kind, most) = (rng.u8(..6), [3, 3, 250][rng.usize(..3)]);
                texts.extend((0..rng.usize(..most)).map(|_| random_text(kind, &mut rng)));
            }
            let texts = || texts.iter().map(String::as_bytes);
            for (index, text) in (0..).zip(texts()) {
                array.set(index, text, ArrayLimits { sparse_up_to: 10, dense_down_to: 5 });
                let plain = number_in(text).and_then(LongDouble::truncate);
                assert_eq!(whole_number(Content::of(text)), plain);
            }
            for operation in [Arithmetic::Sum, Arithmetic::Min, Arithmetic::Max] {
                let plain = texts().filter_map(number_in).reduce(|a, b| operation.of(a, b));
                let mut total = Total::EMPTY;
                array.runs([0, MAX_INDEX], &mut |run| operation.take_in(&mut total, run));
                assert_eq!(total.value(), plain);
            }
        }
    }
}
