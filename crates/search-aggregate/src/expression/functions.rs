//! The table of functions.

use chrono::Datelike;

use super::{dates, geo, strings};
use crate::error::{Error, Result, quoted};
use crate::{Text, Value};

#[derive(Debug)]
pub(super) struct Function {
    pub(super) name: &'static str,
    /// How many arguments it takes.
    least: usize,
    most: usize,
    pub(super) body: Body,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Body {
    /// Needs only the values of its arguments.
    Plain(fn(&Call) -> Result<Value>),
    Exists,
    Case,
    MatchedTerms,
}

const fn plain(
    name: &'static str,
    least: usize,
    most: usize,
    body: fn(&Call) -> Result<Value>,
) -> Function {
    Function { name, least, most, body: Body::Plain(body) }
}

static FUNCTIONS: &[Function] = &[
    Function { name: "exists", least: 1, most: 1, body: Body::Exists },
    Function { name: "case", least: 3, most: 3, body: Body::Case },
    Function { name: "matched_terms", least: 0, most: 1, body: Body::MatchedTerms },
    plain("abs", 1, 1, |call| call.math(f64::abs)),
    plain("ceil", 1, 1, |call| call.math(f64::ceil)),
    plain("exp", 1, 1, |call| call.math(f64::exp)),
    plain("floor", 1, 1, |call| call.math(f64::floor)),
    plain("log", 1, 1, |call| call.math(f64::ln)),
    plain("log2", 1, 1, |call| call.math(f64::log2)),
    plain("sqrt", 1, 1, |call| call.math(f64::sqrt)),
    plain("contains", 2, 2, strings::contains),
    plain("format", 1, u16::MAX as usize, strings::format),
    plain("lower", 1, 1, |call| strings::recase(call, <[u8]>::to_ascii_lowercase)),
    plain("upper", 1, 1, |call| strings::recase(call, <[u8]>::to_ascii_uppercase)),
    plain("split", 1, 3, strings::split),
    plain("startswith", 2, 2, |call| Ok(Value::flag(call.text(0)?.starts_with(call.text(1)?)))),
    plain("strlen", 1, 1, |call| Ok(Value::Number(call.text(0)?.len() as f64))),
    plain("substr", 3, 3, strings::substr),
    plain("to_number", 1, 1, strings::to_number),
    plain("to_str", 1, 1, |call| Ok(Value::Text(strings::spelling(&call.arguments[0])))),
    plain("timefmt", 1, 2, dates::format),
    plain("parsetime", 2, 2, dates::parse),
    plain("minute", 1, 1, |call| dates::part(call, |time| dates::floor(time, dates::MINUTE))),
    plain("hour", 1, 1, |call| dates::part(call, |time| dates::floor(time, dates::HOUR))),
    plain("day", 1, 1, |call| dates::part(call, |time| dates::floor(time, dates::DAY))),
    plain("month", 1, 1, |call| dates::part(call, dates::start_of_month)),
    plain("year", 1, 1, |call| dates::part(call, |time| time.year().into())),
    plain("monthofyear", 1, 1, |call| dates::part(call, |time| time.month0().into())),
    plain("dayofmonth", 1, 1, |call| dates::part(call, |time| time.day().into())),
    plain("dayofyear", 1, 1, |call| dates::part(call, |time| time.ordinal0().into())),
    plain("dayofweek", 1, 1, |call| dates::part(call, dates::days_since_sunday)),
    plain("geodistance", 2, 4, geo::distance),
];

impl Function {
    /// The function of that name, if it takes `count` arguments.
    pub(super) fn find(name: &[u8], count: usize) -> Result<&'static Self> {
        let function = FUNCTIONS.iter().find(|it| name.eq_ignore_ascii_case(it.name.as_bytes()));
        let name = quoted(name);
        let text = match function {
            Some(function) if (function.least..=function.most).contains(&count) => {
                return Ok(function);
            }
            None => format!("Unknown function name '{name}'"),
            Some(Self { least, most, .. }) if least == most => {
                format!("Function '{name}' expects {least} arguments, but got {count}")
            }
            Some(Self { least, most, .. }) => format!(
                "Function '{name}' expects between {least} and {most} arguments, but got {count}"
            ),
        };
        Err(Error::new("EXPR", text))
    }
}

pub(super) struct Call<'a> {
    pub(super) name: &'static str,
    pub(super) arguments: &'a [Value],
}

impl Call<'_> {
    pub(super) fn text(&self, index: usize) -> Result<&Text> {
        self.arguments[index].as_text().ok_or_else(|| self.wrong_type(index, "string"))
    }

    pub(super) fn text_or<'t>(&'t self, index: usize, default: &'t [u8]) -> Result<&'t [u8]> {
        Ok(if index < self.arguments.len() { self.text(index)? } else { default })
    }

    pub(super) fn number(&self, index: usize) -> Result<f64> {
        match *self.arguments[index].plain() {
            Value::Number(number) => Ok(number),
            _ => Err(self.wrong_type(index, "number")),
        }
    }

    fn wrong_type(&self, index: usize, wanted: &str) -> Error {
        let name = self.name;
        Error::arguments(format_args!(
            "Invalid type for argument {index} in function '{name}'. Expected {wanted}"
        ))
    }

    fn math(&self, function: fn(f64) -> f64) -> Result<Value> {
        Ok(Value::Number(self.arguments[0].to_number().map_or(f64::NAN, function)))
    }
}
