//! A command's steps as they are written, with their names not yet resolved.

use crate::Expression;
use crate::arguments::{Arguments, property};
use crate::error::{Error, Result, quoted};

const MAX_STEPS: usize = 1024;
/// A GROUPBY can put lists in lists, so this also bounds the depth of values.
const MAX_GROUPINGS: usize = 32;
const MAX_SORT_KEYS: usize = 8;

#[derive(Debug, Clone, Copy)]
pub struct StepOptions {
    /// The highest offset and count of a LIMIT.
    pub max_offset: usize,
    pub max_count: usize,
    /// Whether LOAD and the reducers insist on a name's `@`, as they do in FT.HYBRID.
    pub is_strict: bool,
}

impl Default for StepOptions {
    fn default() -> Self {
        Self { max_offset: 1_000_000, max_count: 1 << 31, is_strict: false }
    }
}

#[derive(Default)]
pub struct Steps<'a> {
    pub(crate) options: StepOptions,
    pub(crate) list: Vec<Step<'a>>,
}

pub(crate) enum Step<'a> {
    /// Paths, each with its name.
    Load(Vec<(&'a [u8], &'a [u8])>),
    LoadAll,
    Apply(Expression, &'a [u8]),
    Filter(Expression),
    Group(Vec<&'a [u8]>, Vec<Reduction<'a>>),
    Arrange(Arrange<'a>),
}

pub(crate) struct Reduction<'a> {
    pub(crate) function: &'a [u8],
    pub(crate) arguments: Arguments<'a>,
    pub(crate) name: Vec<u8>,
}

/// As in Redis, the SORTBY and the LIMIT between two GROUPBYs are one step, where the first of them stands.
#[derive(Default)]
pub(crate) struct Arrange<'a> {
    /// Names, each with whether it is descending.
    pub(crate) keys: Vec<(&'a [u8], bool)>,
    pub(crate) offset: usize,
    pub(crate) count: Option<usize>,
}

impl<'a> Steps<'a> {
    pub fn new(options: StepOptions) -> Self {
        Self { options, list: Vec::new() }
    }

    /// Takes one LOAD, APPLY, FILTER, GROUPBY, SORTBY or LIMIT from the front of `args`. False if
    /// they begin with none of those.
    pub fn parse(&mut self, args: &mut &'a [&'a [u8]]) -> Result<bool> {
        let rest = &mut Arguments(args);
        if rest.accept("LOAD") {
            self.load(rest)?;
        } else if rest.accept("APPLY") {
            let text = rest.word("APPLY/FILTER")?;
            let name = if rest.accept("AS") { rest.next() } else { Some(text) };
            let name = name.ok_or_else(|| Error::arguments("AS needs argument"))?;
            self.list.push(Step::Apply(Expression::parse(text)?, name));
        } else if rest.accept("FILTER") {
            self.list.push(Step::Filter(Expression::parse(rest.word("APPLY/FILTER")?)?));
        } else if rest.accept("GROUPBY") {
            self.group(rest)?;
        } else if rest.accept("SORTBY") {
            self.sort(rest)?;
        } else if rest.accept("LIMIT") {
            self.limit(rest)?;
        } else {
            return Ok(false);
        }
        if self.list.len() > MAX_STEPS {
            return Err(Error::limit(format_args!("A pipeline has at most {MAX_STEPS} steps")));
        }
        *args = rest.0;
        Ok(true)
    }

    pub fn has_load(&self) -> bool {
        self.list.iter().any(|step| matches!(step, Step::Load(_) | Step::LoadAll))
    }

    /// Ends the pipeline with `LIMIT 0 count`, unless a SORTBY or a LIMIT follows its last GROUPBY.
    pub fn limit_by_default(&mut self, count: usize) {
        if self.arrange_position().is_none() {
            self.arrange().count = Some(count);
        }
    }

    fn load(&mut self, args: &mut Arguments<'a>) -> Result<()> {
        if args.accept("*") {
            self.list.push(Step::LoadAll);
            return Ok(());
        }
        if !args.0.is_empty() && { *args }.number("LOAD").is_err() {
            return Err(Error::arguments(
                "Bad arguments for LOAD: Expected number of fields or `*`",
            ));
        }
        let (mut words, mut paths) = (args.list("LOAD")?, Vec::new());
        while let Some(word) = words.next() {
            let path = property(word, self.options.is_strict, "LOAD")?;
            let name = if words.accept("AS") { words.next() } else { Some(path) };
            let name = name.ok_or_else(|| {
                Error::arguments("LOAD path AS name - must be accompanied with NAME")
            })?;
            if name != path && name.eq_ignore_ascii_case(b"AS") {
                return Err(Error::arguments("Alias for LOAD cannot be `AS`"));
            }
            paths.push((path, name));
        }
        self.list.push(Step::Load(paths));
        Ok(())
    }

    fn group(&mut self, args: &mut Arguments<'a>) -> Result<()> {
        if self.list.iter().filter(|step| matches!(step, Step::Group(..))).count() == MAX_GROUPINGS
        {
            return Err(Error::limit(format_args!(
                "A pipeline has at most {MAX_GROUPINGS} GROUPBY steps"
            )));
        }
        let keys = args.list("GROUPBY")?.0.iter().map(|word| {
            word.strip_prefix(b"@").ok_or_else(|| {
                let word = quoted(word);
                Error::arguments(format_args!(
                    "Bad arguments for GROUPBY: Unknown property `{word}`. Did you mean `@{word}`?"
                ))
            })
        });
        let (keys, mut reductions) = (keys.collect::<Result<_>>()?, Vec::new());
        while args.accept("REDUCE") {
            let function = args.word("REDUCE")?;
            let arguments = args.list(&quoted(function).to_string())?;
            let name = match args.accept("AS") {
                true => args.word("AS")?.to_vec(),
                false => generated_name(function, arguments),
            };
            reductions.push(Reduction { function, arguments, name });
        }
        self.list.push(Step::Group(keys, reductions));
        Ok(())
    }

    fn sort(&mut self, args: &mut Arguments<'a>) -> Result<()> {
        let keys = sort_keys(args.list("SORTBY")?)?;
        let max = if args.accept("MAX") { args.count("MAX")? } else { 0 };
        if keys.is_empty() && max == 0 {
            return Ok(());
        }
        let max = max.min(self.options.max_count);
        let step = self.arrange();
        if !step.keys.is_empty() {
            return Err(Error::arguments(
                "Multiple SORTBY steps are not allowed. Sort multiple fields in a single step",
            ));
        }
        step.keys = keys;
        if max > 0 && step.count != Some(0) {
            step.count = Some(max);
        }
        Ok(())
    }

    fn limit(&mut self, args: &mut Arguments<'a>) -> Result<()> {
        if args.0.len() < 2 {
            return Err(Error::arguments("LIMIT requires two arguments"));
        }
        let (Ok(offset), Ok(count)) = (args.count("LIMIT"), args.count("LIMIT")) else {
            return Err(Error::arguments("LIMIT needs two numeric arguments"));
        };
        let StepOptions { max_offset, max_count, .. } = self.options;
        if count == 0 && offset != 0 {
            return Err(Error::limit("The `offset` of the LIMIT must be 0 when `num` is 0"));
        } else if count > max_count {
            return Err(Error::limit(format_args!("LIMIT exceeds maximum of {max_count}")));
        } else if offset > max_offset {
            return Err(Error::limit(format_args!("OFFSET exceeds maximum of {max_offset}")));
        }
        let step = self.arrange();
        (step.offset, step.count) = (offset, Some(count));
        Ok(())
    }

    fn arrange_position(&self) -> Option<usize> {
        let last =
            self.list.iter().rposition(|it| matches!(it, Step::Group(..) | Step::Arrange(_)));
        last.filter(|&last| matches!(self.list[last], Step::Arrange(_)))
    }

    fn arrange(&mut self) -> &mut Arrange<'a> {
        let position = self.arrange_position().unwrap_or_else(|| {
            self.list.push(Step::Arrange(Arrange::default()));
            self.list.len() - 1
        });
        let Step::Arrange(step) = &mut self.list[position] else {
            unreachable!("it was just found")
        };
        step
    }
}

pub(crate) fn sort_keys(mut words: Arguments<'_>) -> Result<Vec<(&[u8], bool)>> {
    let mut keys = Vec::new();
    while let Some(word) = words.next() {
        let is_descending = word.eq_ignore_ascii_case(b"DESC");
        match (word, keys.last_mut()) {
            ([b'@', name @ ..], _) => keys.push((name, false)),
            (_, Some(key)) if is_descending || word.eq_ignore_ascii_case(b"ASC") => {
                key.1 = is_descending;
            }
            _ => {
                return Err(Error::arguments(format_args!(
                    "MISSING ASC or DESC after sort field ({})",
                    quoted(word)
                )));
            }
        }
        if keys.len() > MAX_SORT_KEYS {
            return Err(Error::limit(format_args!(
                "Cannot sort by more than {MAX_SORT_KEYS} fields"
            )));
        }
    }
    Ok(keys)
}

fn generated_name(function: &[u8], arguments: Arguments) -> Vec<u8> {
    let bare = arguments.0.iter().map(|word| word.strip_prefix(b"@").unwrap_or(word));
    let arguments = bare.collect::<Vec<_>>().join(&b',');
    [b"__generated_alias", function, &arguments].concat().to_ascii_lowercase()
}
