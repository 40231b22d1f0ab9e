//! The settings of Bloom and cuckoo filters. Reasons for refusal are worded as Redis's module words
//! them, which is not as Redis itself does.

use slotwise_resp::parse_integer;

use super::Settings;
use super::syntax::Syntax;

/// A Bloom filter's error rate is lowered to this.
pub const MAX_ERROR_RATE: f64 = 0.25;
pub(super) const MAX_CAPACITY: i64 = 1 << 30;

/// The named setting's integer, between two bounds that are both included.
pub(super) struct Within(pub(super) &'static str, pub(super) i64, pub(super) i64);

impl Within {
    fn check(&self, number: i64) -> Result<i64, String> {
        let Self(name, min, max) = *self;
        Some(number)
            .filter(|number| (min..=max).contains(number))
            .ok_or_else(|| format!("Value for `{name}` must be in the range [{min}, {max}]"))
    }
}

impl Syntax<u64> for Within {
    fn parse(&self, text: &str, value: &mut u64) -> Result<(), String> {
        let number = parse_integer(text.as_bytes()).ok_or_else(|| invalid(self.0))?;
        *value = self.check(number)?.cast_unsigned();
        Ok(())
    }

    fn show(&self, value: &u64) -> String {
        value.to_string()
    }
}

pub(super) struct ErrorRate;

impl Syntax<f64> for ErrorRate {
    fn parse(&self, text: &str, value: &mut f64) -> Result<(), String> {
        let rate = text.parse().ok().filter(|rate: &f64| !rate.is_nan());
        let rate = rate.ok_or_else(|| invalid("bf-error-rate"))?;
        if rate <= 0.0 || rate >= 1.0 {
            return Err(
                "Value for `bf-error-rate` must be in the range (0.000000, 1.000000)".into()
            );
        }
        *value = rate.min(MAX_ERROR_RATE);
        Ok(())
    }

    fn show(&self, value: &f64) -> String {
        value.to_string()
    }
}

fn invalid(name: &str) -> String {
    format!("Invalid value for `{name}`")
}

/// A cuckoo filter has at least two buckets.
pub(super) fn check_bucket_size(settings: &Settings) -> Result<(), String> {
    let most = settings.cf_initial_size.cast_signed() / 2;
    Within("cf-bucket-size", 1, most).check(settings.cf_bucket_size.cast_signed()).map(drop)
}

pub(super) fn check_initial_size(settings: &Settings) -> Result<(), String> {
    let least = settings.cf_bucket_size.cast_signed() * 2;
    let size = settings.cf_initial_size.cast_signed();
    Within("cf-initial-size", least, MAX_CAPACITY).check(size).map(drop)
}
