//! The reducers' names and arguments.

use super::{Kind, Reducer};
use crate::arguments::{Arguments, property};
use crate::error::{Error, Result, quoted};
use crate::row::Slot;
use crate::scope::{Scope, not_in_pipeline};
use crate::steps::{Arrange, Reduction, sort_keys};
use crate::top::Arrangement;
use crate::{Columns, Text};

const MAX_SAMPLE: usize = 1000;

/// Those whose only argument is a property. COUNT_DISTINCTISH may be an estimate, but is exact.
const PLAIN: &[(&str, Kind)] = &[
    ("SUM", Kind::Sum),
    ("AVG", Kind::Average),
    ("MIN", Kind::Min),
    ("MAX", Kind::Max),
    ("STDDEV", Kind::Deviation),
    ("COUNT_DISTINCT", Kind::CountDistinct),
    ("COUNT_DISTINCTISH", Kind::CountDistinct),
    ("TOLIST", Kind::ToList),
    ("HLL", Kind::Hll),
    ("HLL_SUM", Kind::HllSum),
];

impl Reducer {
    /// `shown` is what `COLLECT FIELDS *` stands for.
    pub(crate) fn new(
        reduction: &Reduction,
        scope: &mut Scope,
        shown: &Columns,
        is_strict: bool,
    ) -> Result<Self> {
        let name = &quoted(reduction.function).to_string();
        let mut parser = Parser { name, args: reduction.arguments, scope, is_strict };
        let reducer = match name.to_ascii_uppercase().as_str() {
            "COUNT" if parser.args.0.is_empty() => Self::Count,
            "COUNT" => return Err(Error::new("ATTR_BAD", "Count accepts 0 values only")),
            "QUANTILE" => parser.quantile()?,
            "RANDOM_SAMPLE" => parser.sample()?,
            "FIRST_VALUE" => parser.first_value()?,
            "COLLECT" => parser.collect(shown)?,
            other => {
                let (_, kind) = PLAIN.iter().find(|it| it.0 == other).ok_or_else(|| {
                    Error::new("REDUCER_NOT_FOUND", format_args!("No such reducer: {name}"))
                })?;
                // Redis passes over any further arguments of these.
                return Ok(Self::Of(parser.slot()?, *kind));
            }
        };
        let position = reduction.arguments.0.len() - parser.args.0.len();
        parser.args.next().map_or(Ok(reducer), |extra| {
            Err(Error::new(
                "ARG_UNRECOGNIZED",
                format_args!(
                    "Unknown argument `{}` at position {position} for {name}",
                    quoted(extra)
                ),
            ))
        })
    }
}

struct Parser<'p, 'a, 's> {
    name: &'p str,
    args: Arguments<'a>,
    scope: &'p mut Scope<'s>,
    is_strict: bool,
}

impl Parser<'_, '_, '_> {
    fn slot(&mut self) -> Result<Slot> {
        let none_left = || Error::arguments(format_args!("Missing arguments for {}", self.name));
        let word = self.args.next().ok_or_else(none_left)?;
        Ok(self.resolve(word)?.1)
    }

    fn resolve(&mut self, word: &[u8]) -> Result<(Text, Slot)> {
        let name = property(word, self.is_strict, self.name)?;
        Ok((Text::new(name), self.scope.find_or_load(name)?.ok_or_else(|| not_in_pipeline(name))?))
    }

    fn quantile(&mut self) -> Result<Reducer> {
        let (slot, share) = (self.slot()?, self.args.number(self.name)?);
        if !(0.0..=1.0).contains(&share) {
            return Err(Error::arguments("Percentage must be between 0.0 and 1.0"));
        }
        // The quantile is exact, which meets any resolution.
        if !self.args.0.is_empty() && !(1..=MAX_SAMPLE).contains(&self.args.count("<resolution>")?)
        {
            return Err(Error::arguments("Invalid resolution"));
        }
        Ok(Reducer::Of(slot, Kind::Quantile(share)))
    }

    fn sample(&mut self) -> Result<Reducer> {
        match (self.slot()?, self.args.count("<sample size>")?) {
            (slot, count @ ..=MAX_SAMPLE) => Ok(Reducer::Of(slot, Kind::Sample(count))),
            _ => Err(Error::arguments("Sample size too large")),
        }
    }

    fn first_value(&mut self) -> Result<Reducer> {
        let slot = self.slot()?;
        let by = if self.args.accept("BY") { Some(self.slot()?) } else { None };
        let is_descending = by.is_some() && !self.args.accept("ASC") && self.args.accept("DESC");
        Ok(Reducer::FirstValue { slot, by, is_descending })
    }

    /// `FIELDS (* | count property ...) [SORTBY count ...] [LIMIT offset count]`
    fn collect(&mut self, shown: &Columns) -> Result<Reducer> {
        if !self.args.accept("FIELDS") {
            return Err(Error::arguments("Bad arguments for COLLECT: FIELDS must come first"));
        }
        let columns = if self.args.accept("*") {
            shown.slots().for_each(|slot| self.scope.need(slot));
            shown.clone()
        } else {
            let named = self.args.list("FIELDS")?.0.iter().map(|word| self.resolve(word));
            Columns { named: named.collect::<Result<_>>()?, everything: None }
        };
        let mut step = Arrange::default();
        loop {
            if self.args.accept("SORTBY") {
                step.keys = sort_keys(self.args.list("SORTBY")?)?;
            } else if self.args.accept("LIMIT") {
                step.offset = self.args.count("LIMIT")?;
                step.count = Some(self.args.count("LIMIT")?);
            } else if step.count == Some(0) {
                return Err(Error::arguments("LIMIT count must be a positive integer"));
            } else {
                return Ok(Reducer::Collect(columns, Arrangement::new(&step, self.scope)?));
            }
        }
    }
}
