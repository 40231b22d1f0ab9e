//! Numbers as search's replies spell them.

/// A whole number in full, and any other to twelve digits.
pub fn text(number: f64) -> String {
    if number.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&number) {
        return (number as i64).to_string();
    }
    with_digits(number, 12)
}

/// What C's `%g` prints with that precision, which is at least one.
pub fn with_digits(number: f64, digits: usize) -> String {
    if !number.is_finite() {
        return number.to_string().to_ascii_lowercase();
    }
    let scientific = format!("{number:.*e}", digits - 1);
    let (mantissa, exponent) = scientific.split_once('e').expect("a finite number has both");
    let exponent: isize = exponent.parse().expect("an exponent is an integer");
    match (digits - 1).checked_add_signed(-exponent).filter(|_| exponent >= -4) {
        Some(decimals) => trimmed(&format!("{number:.decimals$}")).into(),
        None => format!("{}e{exponent:+03}", trimmed(mantissa)),
    }
}

fn trimmed(digits: &str) -> &str {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
}

pub(crate) fn parse(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok()
}
