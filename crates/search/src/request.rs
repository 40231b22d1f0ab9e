//! What the commands that run a query have in common: permissions, options, the timeout, and the
//! frame of a reply.
//!
//! Such a command is a [`PreparedGather`](slotwise_engine::PreparedGather), flagged `PAUSES` and
//! [`Exempt`](working::Exempt). Its `prepare` takes the [`index`], offers each argument to [`Options::read`]
//! before it looks for its own, and then calls [`Options::parse`] and [`Options::plan`]. Its maps search at
//! the [`Timeout::pace`].

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use slotwise_config::Settings;
use slotwise_engine::{Args, Context, Error, KeyFlags, Outcome, keyword};
use slotwise_resp::{Protocol, Reply};
use slotwise_search_index::{Expander, Plan, PlanError, PlanOptions, Scorer, expansions};
use slotwise_search_query::query::Query;
use slotwise_search_query::schema::{Kind, Language};
use slotwise_search_query::{Expand, ParseOptions, SyntaxError};

use crate::arguments::{Arguments, invalid};
use crate::catalog::{self, Index};
use crate::definition::{Definition, KeyType};
use crate::working;

pub(crate) const TIMED_OUT: Error = Error::new("SEARCH_TIMEOUT Timeout limit was reached");

/// How long a search runs before it lets its thread do other work.
const SLICE: Duration = Duration::from_millis(1);

/// The index that a command's first argument names, if the caller may read all keys that it could cover.
pub(crate) fn index(ctx: &Context, args: Args) -> Outcome<Arc<Index>> {
    let index = catalog::index(ctx, args[1])?;
    permit(ctx, args, &index, KeyFlags::ACCESS).map(|()| index)
}

/// Whether the caller may use, as `flags` say, all keys under the index's prefixes.
pub(crate) fn permit(ctx: &Context, args: Args, index: &Definition, flags: KeyFlags) -> Outcome {
    let refusal = "NOPERM User does not have the required permissions to query the index";
    let is_permitted = index.prefixes.iter().all(|prefix| ctx.may_use_prefix(args, prefix, flags));
    is_permitted.then_some(()).ok_or(Error::new(refusal))
}

/// The options that say how a query is read, matched and scored.
#[derive(Clone)]
pub(crate) struct Options<'a> {
    pub(crate) dialect: u8,
    pub(crate) params: Vec<(&'a [u8], &'a [u8])>,
    pub(crate) timeout: Timeout,
    pub(crate) scorer: Scorer,
    pub(crate) language: Option<Language>,
    /// FORMAT EXPAND: JSON values are given as RESP3's own types.
    pub(crate) expands: bool,
    expander: Expander,
    is_dialect_given: bool,
    is_verbatim: bool,
    pub(crate) keeps_stop_words: bool,
    is_ordered: bool,
    slop: Option<u32>,
    fields: Args<'a>,
    keys: Option<Args<'a>>,
    payload: &'a [u8],
    tanh_factor: u64,
    min_prefix: usize,
    max_expansions: usize,
}

impl<'a> Options<'a> {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            dialect: settings.search_default_dialect,
            params: Vec::new(),
            timeout: Timeout::new(settings),
            scorer: Scorer::named(settings.search_default_scorer.as_bytes()).unwrap_or_default(),
            language: None,
            expands: false,
            expander: Expander::All,
            is_dialect_given: false,
            is_verbatim: false,
            keeps_stop_words: false,
            is_ordered: false,
            slop: None,
            fields: &[],
            keys: None,
            payload: b"",
            tanh_factor: settings.search_bm25std_tanh_factor,
            min_prefix: settings.search_min_prefix,
            max_expansions: settings.search_max_prefix_expansions,
        }
    }

    /// Takes the next option if it is one of these.
    pub(crate) fn read(&mut self, arguments: &mut Arguments<'a>) -> Outcome<bool> {
        let mut rest = arguments.clone();
        match &*keyword(rest.next().unwrap_or_default()) {
            b"VERBATIM" => self.is_verbatim = true,
            b"NOSTOPWORDS" => self.keeps_stop_words = true,
            b"INORDER" => self.is_ordered = true,
            b"SLOP" => {
                self.slop = Some(rest.float("SLOP")?).filter(|&it| it > -1.0).map(|it| it as u32)
            }
            b"INFIELDS" => self.fields = rest.list("INFIELDS")?,
            b"INKEYS" => self.keys = Some(rest.list("INKEYS")?),
            b"PAYLOAD" => self.payload = rest.value("PAYLOAD")?,
            b"PARAMS" => self.set_params(rest.list("PARAMS")?)?,
            b"SCORER" => self.scorer = scorer(rest.value("SCORER")?)?,
            b"LANGUAGE" => {
                let unknown = Error::new("SEARCH_QUERY_BAD No such language");
                self.language = Some(Language::named(rest.value("LANGUAGE")?).ok_or(unknown)?);
            }
            b"EXPANDER" => self.expander = expander(rest.value("EXPANDER")?)?,
            b"DIALECT" => {
                (self.dialect, self.is_dialect_given) = (dialect(&mut rest)?, true);
            }
            b"TIMEOUT" if rest.is_empty() => return Err(invalid("Need argument for TIMEOUT")),
            b"TIMEOUT" => {
                let millis = rest.integer("TIMEOUT", 0..=i64::MAX);
                self.timeout.millis =
                    millis.map_err(|_| invalid("TIMEOUT requires a non negative integer"))? as u64;
            }
            b"BM25STD_TANH_FACTOR" => {
                let refusal = "BM25STD_TANH_FACTOR must be between 1 and 10000 inclusive";
                self.tanh_factor =
                    rest.integer("", 1..=10_000).map_err(|_| invalid(refusal))? as u64;
            }
            b"FORMAT" => {
                let format = rest.next();
                let format =
                    format.ok_or(Error::new("SEARCH_VALUE_BAD Need an argument for FORMAT"))?;
                self.expands = match &*keyword(format) {
                    b"EXPAND" => true,
                    b"STRING" => false,
                    _ => return Err(invalid([b"FORMAT ", format, b" is not supported"].concat())),
                };
            }
            _ => return Ok(false),
        }
        *arguments = rest;
        Ok(true)
    }

    fn set_params(&mut self, list: Args<'a>) -> Outcome {
        let refuse = |parts: &[&[u8]]| Err(Error::join(&[b"SEARCH_ADD_ARGS ", &parts.concat()]));
        if !self.params.is_empty() {
            return refuse(&[
                b"Multiple PARAMS are not allowed. Parameters can be defined only once",
            ]);
        }
        let (pairs @ [_, ..], []) = list.as_chunks::<2>() else {
            return refuse(&[b"Parameters must be specified in PARAM VALUE pairs"]);
        };
        let mut names = BTreeSet::new();
        if let Some([name, _]) = pairs.iter().find(|[name, _]| !names.insert(*name)) {
            return refuse(&[b"Duplicate parameter `", name, b"`"]);
        }
        self.params = pairs.iter().map(|&[name, value]| (name, value)).collect();
        Ok(())
    }

    /// Whether a JSON path gives all its matches, and not only the first.
    pub(crate) fn has_all_matches(&self) -> bool {
        self.dialect >= 3 || self.expands
    }

    /// Reads a query, once all options are known.
    pub(crate) fn parse(&self, ctx: &Context, index: &Index, text: &[u8]) -> Outcome<Query> {
        self.check_format(ctx.caller().protocol, index.key_type)?;
        index.note_dialect(self.dialect);
        self.with_parse_options(index, |options| {
            slotwise_search_query::parse(text, &index.schema, options)
        })
    }

    /// The text of FT.EXPLAIN.
    pub(crate) fn explain(&self, index: &Index, text: &[u8]) -> Outcome<Vec<u8>> {
        let (schema, language) = (&index.schema, self.language.unwrap_or(index.schema.language));
        let expand: Expand = &|word, fields, is_phonetic| {
            expansions(word, fields, is_phonetic, schema, language, self.expander)
        };
        self.with_parse_options(index, |options| {
            slotwise_search_query::explain(text, schema, options, expand)
        })
    }

    fn with_parse_options<T>(
        &self,
        index: &Index,
        read: impl FnOnce(&ParseOptions) -> Result<T, SyntaxError>,
    ) -> Outcome<T> {
        let named = self.fields.iter().filter_map(|name| index.schema.field(name));
        let texts = named.filter(|(_, field)| matches!(field.kind, Kind::Text { .. }));
        let fields = Vec::from_iter(texts.map(|(id, _)| id).collect::<BTreeSet<_>>());
        let options = ParseOptions {
            dialect: self.dialect,
            params: &self.params,
            keeps_stop_words: self.keeps_stop_words,
            is_verbatim: self.is_verbatim,
            fields: (!self.fields.is_empty()).then_some(&fields),
            slop: self.slop,
            is_ordered: self.is_ordered,
            min_prefix: self.min_prefix,
        };
        read(&options).map_err(|error| error.0.into())
    }

    fn check_format(&self, protocol: Protocol, key_type: KeyType) -> Outcome {
        Err(Error::new(if !self.expands {
            return Ok(());
        } else if self.is_dialect_given && self.dialect < 3 {
            "SEARCH_LIMIT_OVER EXPAND format requires dialect 3 or greater"
        } else if protocol != Protocol::Resp3 {
            "SEARCH_VALUE_BAD EXPAND format is only supported with RESP3"
        } else if key_type != KeyType::Json {
            "SEARCH_VALUE_BAD EXPAND format is only supported with JSON"
        } else {
            return Ok(());
        }))
    }

    /// Adds the statistics of the whole index to a query. Unless `is_scored`, all scores are zero.
    pub(crate) fn plan(&self, index: &Index, query: &Query, is_scored: bool) -> Outcome<Plan> {
        let options = PlanOptions {
            scorer: is_scored.then_some(self.scorer),
            tanh_factor: self.tanh_factor,
            payload: self.payload.into(),
            language: self.language,
            expander: self.expander,
            max_expansions: self.max_expansions,
            keys: self.keys.map(|keys| keys.iter().map(|key| key.to_vec()).collect()),
            deadline: self.timeout.of_planning().deadline(),
        };
        Plan::new(query, &index.schema, options, &index.vocabularies).map_err(|error| match error {
            PlanError::TimedOut => TIMED_OUT,
            PlanError::Invalid(text) => text.into(),
        })
    }
}

pub(crate) fn scorer(name: &[u8]) -> Outcome<Scorer> {
    Scorer::named(name).ok_or_else(|| Error::join(&[b"SEARCH_QUERY_BAD No such scorer ", name]))
}

fn expander(name: &[u8]) -> Outcome<Expander> {
    Ok(match &*keyword(name) {
        b"DEFAULT" => Expander::All,
        b"SBSTEM" => Expander::Stems,
        b"PHONETIC" => Expander::Sounds,
        b"SYNONYM" => Expander::Synonyms,
        _ => return Err(Error::join(&[b"SEARCH_QUERY_BAD No such expander ", name])),
    })
}

/// Reads what follows DIALECT.
pub(crate) fn dialect(arguments: &mut Arguments) -> Outcome<u8> {
    if arguments.is_empty() {
        return Err(invalid("Need an argument for DIALECT"));
    }
    let refusal = |_| invalid("DIALECT requires a non negative integer >=1 and <= 4");
    arguments.integer("DIALECT", 1..=4).map(|dialect| dialect as u8).map_err(refusal)
}

/// Reads what follows LIMIT: an offset and a count, which may be up to `max_count`.
pub(crate) fn limit(
    arguments: &mut Arguments,
    settings: &Settings,
    max_count: usize,
) -> Outcome<(usize, usize)> {
    if arguments.rest().len() < 2 {
        return Err(invalid("LIMIT requires two arguments"));
    }
    let (Ok(offset), Ok(count)) = (arguments.count("LIMIT"), arguments.count("LIMIT")) else {
        return Err(invalid("LIMIT needs two numeric arguments"));
    };
    let max_offset = settings.search_max_search_results;
    let refusal = if count == 0 && offset > 0 {
        "The `offset` of the LIMIT must be 0 when `num` is 0".into()
    } else if count > max_count {
        format!("LIMIT exceeds maximum of {max_count}")
    } else if offset > max_offset {
        format!("OFFSET exceeds maximum of {max_offset}")
    } else {
        return Ok((offset, count));
    };
    Err(format!("SEARCH_LIMIT_OVER {refusal}").into())
}

/// How long each phase of a query may work. Waiting for a shard does not count.
#[derive(Clone, Copy)]
pub(crate) struct Timeout {
    /// Zero for no limit.
    pub(crate) millis: u64,
    /// Whether running out of time is an error, and not a warning.
    pub(crate) fails: bool,
}

impl Timeout {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self { millis: settings.search_timeout, fails: settings.search_fails_on_timeout }
    }

    /// Planning has no partial results, so its timeout is always an error. Where warnings are wanted,
    /// a short limit is left to the maps.
    fn of_planning(self) -> Self {
        const MIN_MILLIS: u64 = 1000;
        let is_kept = self.fails || self.millis == 0;
        Self { millis: if is_kept { self.millis } else { self.millis.max(MIN_MILLIS) }, ..self }
    }

    /// When work that begins now must end.
    pub(crate) fn deadline(self) -> Option<Instant> {
        Instant::now().checked_add(Duration::from_millis(self.millis)).filter(|_| self.millis > 0)
    }

    /// The [`Pace`](slotwise_search_index::Pace) of work that begins now. It lets the thread serve
    /// others once a millisecond, and breaks at the deadline.
    pub(crate) fn pace<'c>(self, ctx: &'c Context) -> impl FnMut() -> ControlFlow<()> + 'c {
        let (deadline, mut slice_end) = (self.deadline(), Instant::now() + SLICE);
        move || {
            let now = Instant::now();
            if deadline.is_some_and(|deadline| now >= deadline) {
                return ControlFlow::Break(());
            }
            if now >= slice_end {
                working::pause(ctx);
                slice_end = Instant::now() + SLICE;
            }
            ControlFlow::Continue(())
        }
    }

    /// What becomes of a query of which some part `has_expired`: an error, or warnings for its reply.
    pub(crate) fn warnings(self, has_expired: bool, plan: &Plan) -> Outcome<Vec<&'static str>> {
        if has_expired && self.fails {
            return Err(TIMED_OUT);
        }
        let timed_out = has_expired.then_some("Timeout limit was reached");
        let cut_short = plan.is_cut_short().then_some("Max prefix expansions limit was reached");
        Ok(timed_out.into_iter().chain(cut_short).collect())
    }
}

/// What surrounds the results in a reply of FT.SEARCH or FT.AGGREGATE.
pub(crate) struct Frame<'a> {
    pub(crate) total: usize,
    pub(crate) results: usize,
    /// How many elements each result has in RESP2, where they all lie in one array.
    pub(crate) width: usize,
    pub(crate) expands: bool,
    /// Only RESP3 has room for them.
    pub(crate) warnings: &'a [&'a str],
}

impl Frame<'_> {
    pub(crate) fn write(&self, reply: &mut Reply, write_results: impl FnOnce(&mut Reply)) {
        if !reply.is_resp3() {
            reply.array(1 + self.results * self.width);
            reply.count(self.total);
            return write_results(reply);
        }
        reply.map(5);
        reply.status("attributes");
        reply.array(0);
        reply.status("format");
        reply.status(if self.expands { "EXPAND" } else { "STRING" });
        reply.status("results");
        reply.array(self.results);
        write_results(reply);
        reply.status("total_results");
        reply.count(self.total);
        reply.status("warning");
        reply.array(self.warnings.len());
        self.warnings.iter().for_each(|warning| reply.status(warning));
    }
}

/// Writes a number as FORMAT EXPAND does.
pub(crate) fn expand_number(value: f64, reply: &mut Reply) {
    if value as i64 as f64 == value { reply.integer(value as i64) } else { reply.double(value) }
}
