//! Functions of Unix times in seconds, all in UTC. What is no such time gives null.

use chrono::format::{Fixed, Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, NaiveDate, Utc};

use super::functions::Call;
use crate::Value;
use crate::error::Result;

pub(super) const MINUTE: i64 = 60;
pub(super) const HOUR: i64 = 60 * MINUTE;
pub(super) const DAY: i64 = 24 * HOUR;

/// Of a format, and of the text that `timefmt` makes.
const MAX_LEN: usize = 1023;

type Time = DateTime<Utc>;

fn time(value: &Value) -> Option<Time> {
    Time::from_timestamp(value.to_number().filter(|seconds| seconds.is_finite())? as i64, 0)
}

pub(super) fn part(call: &Call, part: fn(Time) -> i64) -> Result<Value> {
    let time = time(&call.arguments[0]).filter(|time| time.timestamp() >= 0);
    Ok(time.map_or(Value::Null, |time| Value::Number(part(time) as f64)))
}

pub(super) fn floor(time: Time, unit: i64) -> i64 {
    time.timestamp() / unit * unit
}

pub(super) fn start_of_month(time: Time) -> i64 {
    floor(time, DAY) - i64::from(time.day0()) * DAY
}

pub(super) fn days_since_sunday(time: Time) -> i64 {
    time.weekday().num_days_from_sunday().into()
}

fn items(format: &[u8]) -> Option<StrftimeItems<'_>> {
    str::from_utf8(format).ok().filter(|it| it.len() <= MAX_LEN).map(StrftimeItems::new_lenient)
}

pub(super) fn format(call: &Call) -> Result<Value> {
    let format = call.text_or(1, b"%FT%TZ")?;
    let text = time(&call.arguments[0]).zip(items(format)).and_then(|(time, items)| {
        // This is the C library's name for UTC.
        let items = items.map(|item| match item {
            Item::Fixed(Fixed::TimezoneName) => Item::Literal("GMT"),
            item => item,
        });
        let mut text = String::new();
        time.format_with_items(items).write_to(&mut text).ok()?;
        (1..=MAX_LEN).contains(&text.len()).then_some(text)
    });
    Ok(text.map_or(Value::Null, Value::text))
}

pub(super) fn parse(call: &Call) -> Result<Value> {
    let seconds = seconds_in(call.text(0)?, call.text(1)?);
    Ok(seconds.map_or(Value::Null, |seconds| Value::Number(seconds as f64)))
}

/// Follows C's `strptime` and `timegm`: a zone and any text that is left over are ignored, and
/// what the format leaves out is that of day zero of January 1900.
fn seconds_in(text: &[u8], format: &[u8]) -> Option<i64> {
    let mut parsed = Parsed::new();
    parse_and_remainder(&mut parsed, text.utf8_chunks().next()?.valid(), items(format)?).ok()?;
    if let Some(seconds) = parsed.timestamp() {
        return Some(seconds);
    }
    let short_year = parsed.year_mod_100().map(|year| year + if year < 69 { 2000 } else { 1900 });
    let year = parsed.year().or(short_year).unwrap_or(1900);
    let start = NaiveDate::from_ymd_opt(year, parsed.month().unwrap_or(1), 1)?;
    let day = parsed.day().or(parsed.ordinal().filter(|_| parsed.month().is_none())).unwrap_or(0);
    let hour = 12 * parsed.hour_div_12().unwrap_or(0) + parsed.hour_mod_12().unwrap_or(0);
    let parts = [
        (day, DAY),
        (hour, HOUR),
        (parsed.minute().unwrap_or(0), MINUTE),
        (parsed.second().unwrap_or(0), 1),
    ];
    let since_day_zero: i64 = parts.iter().map(|&(count, unit)| i64::from(count) * unit).sum();
    Some(start.and_hms_opt(0, 0, 0)?.and_utc().timestamp() - DAY + since_day_zero)
}
