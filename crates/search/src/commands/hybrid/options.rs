//! From FT.HYBRID's arguments to a query that is ready to run.

use std::time::Instant;

use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::parse_integer;
use slotwise_search_aggregate::{StepOptions, Steps};
use slotwise_search_index::Order;
use slotwise_search_query::query::{Clause, Nearest, Node, Query, Target};
use slotwise_search_query::schema::{Algorithm, Kind, Schema, VectorOptions};

use super::{Fusion, Hybrid, Ranking};
use crate::arguments::{Arguments, invalid};
use crate::commands::aggregate::options::{SCORE, read_step};
use crate::commands::aggregate::sources::Sources;
use crate::fields::KEY;
use crate::request::{self, Options};

const DEFAULT_COUNT: usize = 10;
const DEFAULT_WINDOW: usize = 20;
const DEFAULT_CONSTANT: f64 = 60.0;
const DEFAULT_WEIGHTS: [f64; 2] = [0.3, 0.7];

pub(super) fn read(ctx: &Context, args: Args) -> Outcome<Hybrid> {
    let (began, index, settings) = (Instant::now(), request::index(ctx, args)?, ctx.settings());
    let mut options = Options::new(settings);
    options.dialect = options.dialect.max(2);
    let arguments = &mut Arguments::new(&args[2..]);
    let (text, text_score_name) = read_search(arguments, &mut options)?;
    let similarity = Similarity::read(arguments)?;

    let max_count = settings.search_max_search_results;
    let mut steps = Steps::new(StepOptions { max_offset: max_count, max_count, is_strict: true });
    let (mut combination, mut has_sort, mut is_unsorted) = (None, false, false);
    while let Some(option) = arguments.peek() {
        match &*keyword(option) {
            b"PARAMS" | b"TIMEOUT" | b"FORMAT" => _ = options.read(arguments)?,
            b"COMBINE" if combination.is_some() => return Err(duplicate("COMBINE")),
            b"COMBINE" => combination = Some(Combination::read(arguments)?),
            b"NOSORT" => is_unsorted = arguments.accept("NOSORT"),
            b"DIALECT" => return Err(unknown(option, "FT.HYBRID")),
            name @ (b"WITHCURSOR" | b"EXPLAINSCORE") => {
                return Err(invalid([name, b" is not yet supported by FT.HYBRID"].concat()));
            }
            name if read_step(&mut steps, arguments)? => has_sort |= name == b"SORTBY",
            _ => return Err(invalid([option, b": Unknown argument"].concat())),
        }
    }
    match (is_unsorted, has_sort) {
        (true, true) => return Err(invalid("NOSORT is not allowed with SORTBY")),
        (true, false) => {}
        (false, _) => steps.limit_by_default(DEFAULT_COUNT),
    }
    let Combination { fusion, window, score_name } = combination.unwrap_or_default();

    let mut text = without_vectors(options.parse(ctx, &index, text)?, "SEARCH")?;
    unweigh_tags(&mut text.root);
    let filter = without_vectors(options.parse(ctx, &index, similarity.filter)?, "VSIM FILTER")?;
    if has(&filter.root, &|node| node.weight != 1.0) {
        let refusal =
            "SEARCH_WEIGHT_NOT_ALLOWED Weight attributes are not allowed in FT.HYBRID VSIM FILTER";
        return Err(Error::new(refusal));
    }
    let (target, field) = similarity.target(&index.schema, &options)?;
    let (metric, window) = (field.metric, window.min(max_count));
    let vectors = similarity.query(target, filter.root, window);
    let rankings = [
        Ranking {
            plan: options.plan(&index, &text, true)?,
            order: Order::Score,
            window,
            yields_score: text_score_name.is_some(),
        },
        Ranking {
            plan: options.plan(&index, &vectors, false)?,
            order: Order::Distance { index: 0, is_descending: false },
            window: vectors.nearest.as_ref().map_or(window, |nearest| nearest.count),
            yields_score: similarity.score_name.is_some(),
        },
    ];

    let names = [Some(KEY), score_name.or(Some(SCORE)), text_score_name, similarity.score_name];
    let given = Vec::from_iter(names.into_iter().flatten());
    let hidden: &[&[u8]] = if steps.has_load() { &[KEY, SCORE] } else { &[] };
    let (pipeline, sources) = Sources::pipeline(&index, &options, steps, &given, hidden)?;
    let (timeout, expands) = (options.timeout, options.expands);
    Ok(Hybrid { index, rankings, metric, fusion, pipeline, sources, timeout, expands, began })
}

fn syntax(text: impl AsRef<[u8]>) -> Error {
    Error::join(&[b"SEARCH_SYNTAX ", text.as_ref()])
}

fn duplicate(name: &str) -> Error {
    format!("SEARCH_PARAM_DUP Duplicate {name} argument").into()
}

fn unknown(word: &[u8], clause: &str) -> Error {
    if word.eq_ignore_ascii_case(b"DIALECT") {
        return invalid(
            "DIALECT is not supported in FT.HYBRID or any of its subqueries. Set search-default-dialect instead",
        );
    }
    Error::join(&[b"SEARCH_ARG_UNRECOGNIZED Unknown argument `", word, b"` in ", clause.as_bytes()])
}

/// Reads up to VSIM, and gives the query and the name of its score.
fn read_search<'a>(
    arguments: &mut Arguments<'a>,
    options: &mut Options,
) -> Outcome<(&'a [u8], Option<&'a [u8]>)> {
    if let Some(count) = arguments.peek().and_then(parse_integer) {
        arguments.next();
        if count != 2 {
            return Err(invalid("FT.HYBRID currently supports only two subqueries"));
        }
    }
    if !arguments.accept("SEARCH") {
        return Err(syntax("SEARCH keyword is required"));
    }
    let text = arguments.next().ok_or_else(|| invalid("No query string provided for SEARCH"))?;
    let mut score_name = None;
    loop {
        let word = arguments.next().ok_or_else(|| syntax("VSIM argument is required"))?;
        match &*keyword(word) {
            b"SCORER" => options.scorer = request::scorer(arguments.value("SCORER")?)?,
            b"YIELD_SCORE_AS" => score_name = Some(arguments.value("YIELD_SCORE_AS")?),
            b"VSIM" => return Ok((text, score_name)),
            _ => return Err(unknown(word, "SEARCH")),
        }
    }
}

/// Gives the value that `list` has for each of `names`, which it may have once and in any order.
fn settings<'a, const N: usize>(
    list: Args<'a>,
    clause: &str,
    names: [&'static str; N],
) -> Outcome<[Setting<'a>; N]> {
    let (pairs, []) = list.as_chunks::<2>() else {
        return Err(syntax(format!(
            "Invalid argument count: {clause} takes pairs of a name and a value"
        )));
    };
    let mut settings = names.map(|name| Setting { name, value: None });
    for &[name, value] in pairs {
        let setting = settings.iter_mut().find(|it| name.eq_ignore_ascii_case(it.name.as_bytes()));
        let setting = setting.ok_or_else(|| unknown(name, clause))?;
        if setting.value.replace(value).is_some() {
            return Err(duplicate(setting.name));
        }
    }
    Ok(settings)
}

struct Setting<'a> {
    name: &'static str,
    value: Option<&'a [u8]>,
}

impl Setting<'_> {
    fn number(&self, is_valid: fn(f64) -> bool) -> Outcome<Option<f64>> {
        let read =
            |value| Arguments::new(&[value]).float(self.name).ok().filter(|&it| is_valid(it));
        self.value
            .map(|value| read(value).ok_or_else(|| syntax(format!("Invalid {} value", self.name))))
            .transpose()
    }

    fn count(&self) -> Outcome<Option<usize>> {
        Ok(self.number(|it| it >= 1.0 && it.fract() == 0.0)?.map(|it| it as usize))
    }

    fn missing(&self) -> Error {
        invalid(format!("Missing required argument {}", self.name))
    }
}

/// What follows VSIM.
struct Similarity<'a> {
    field: &'a [u8],
    parameter: &'a [u8],
    method: Method,
    filter: &'a [u8],
    is_exhaustive: bool,
    score_name: Option<&'a [u8]>,
}

enum Method {
    Nearest { count: usize, ef_runtime: Option<usize> },
    Range { radius: f64, epsilon: Option<f64> },
}

impl<'a> Similarity<'a> {
    fn read(arguments: &mut Arguments<'a>) -> Outcome<Self> {
        let field = arguments.next().ok_or_else(|| syntax("Missing vector field name"))?;
        let field = field
            .strip_prefix(b"@")
            .ok_or_else(|| syntax("Missing @ prefix for vector field name"))?;
        let parameter = arguments.next().ok_or_else(|| syntax("Missing vector argument"))?;
        let parameter = (parameter.strip_prefix(b"$")).ok_or_else(|| {
            syntax("Invalid vector argument, expected a parameter name starting with $")
        })?;
        let method = Method::read(arguments)?;
        let (filter, is_exhaustive) =
            if arguments.accept("FILTER") { read_filter(arguments)? } else { (&b"*"[..], false) };
        let mut score_name = None;
        while arguments.accept("YIELD_SCORE_AS") {
            if score_name.replace(arguments.value("YIELD_SCORE_AS")?).is_some() {
                return Err(duplicate("YIELD_SCORE_AS"));
            }
        }
        Ok(Self { field, parameter, method, filter, is_exhaustive, score_name })
    }

    fn target<'s>(
        &self,
        schema: &'s Schema,
        options: &Options,
    ) -> Outcome<(Target, &'s VectorOptions)> {
        let refusal = |what: &[u8]| syntax([what, b" `", self.field, b"`"].concat());
        let (id, field) = schema.field(self.field).ok_or_else(|| refusal(b"Unknown field"))?;
        let Kind::Vector(field) = &field.kind else {
            return Err(refusal(b"Expected a VECTOR field"));
        };
        let &(_, vector) = (options.params.iter().find(|(name, _)| *name == self.parameter))
            .ok_or_else(|| {
                Error::join(&[
                    b"SEARCH_PARAM_NOT_FOUND Parameter not found `",
                    self.parameter,
                    b"`",
                ])
            })?;
        field.check_query(vector).map_err(|error| Error::from(error.0))?;
        let is_tuned = matches!(
            self.method,
            Method::Nearest { ef_runtime: Some(_), .. } | Method::Range { epsilon: Some(_), .. }
        );
        if is_tuned && field.algorithm == Algorithm::Flat {
            return Err(Error::new(
                "SEARCH_OPTION_INVALID Invalid option (Error parsing vector similarity parameters)",
            ));
        }
        Ok((Target { field: id, vector: vector.into(), distance_name: Some(SCORE.into()) }, field))
    }

    fn query(&self, target: Target, filter: Node, window: usize) -> Query {
        match self.method {
            Method::Nearest { count, ef_runtime } => {
                let (count, is_exhaustive) = (count.min(window), self.is_exhaustive);
                Query {
                    root: filter,
                    nearest: Some(Nearest { target, count, ef_runtime, is_exhaustive }),
                }
            }
            Method::Range { radius, epsilon } => {
                let range =
                    Node { clause: Clause::VectorRange { target, radius, epsilon }, weight: 1.0 };
                let clause = Clause::All { children: vec![range, filter], proximity: None };
                Query { root: Node { clause, weight: 1.0 }, nearest: None }
            }
        }
    }
}

impl Method {
    fn read(arguments: &mut Arguments) -> Outcome<Self> {
        Ok(if arguments.accept("KNN") {
            let [count, ef_runtime, ratio] =
                settings(arguments.list("KNN")?, "KNN", ["K", "EF_RUNTIME", "SHARD_K_RATIO"])?;
            // This lets a cluster's shards give fewer than K. Giving all of them is never wrong.
            ratio.number(|it| it > 0.0 && it <= 1.0)?;
            Self::Nearest {
                count: count.count()?.ok_or_else(|| count.missing())?,
                ef_runtime: ef_runtime.count()?,
            }
        } else if arguments.accept("RANGE") {
            let [radius, epsilon] =
                settings(arguments.list("RANGE")?, "RANGE", ["RADIUS", "EPSILON"])?;
            let radius = radius.number(|it| it >= 0.0)?.ok_or_else(|| radius.missing())?;
            Self::Range { radius, epsilon: epsilon.number(|it| it > 0.0)? }
        } else {
            Self::Nearest { count: DEFAULT_COUNT, ef_runtime: None }
        })
    }
}

/// Gives the query, and whether all its matches are to be measured. With a count, settings may follow it.
fn read_filter<'a>(arguments: &mut Arguments<'a>) -> Outcome<(&'a [u8], bool)> {
    if arguments.peek().and_then(parse_integer).is_none() {
        return Ok((arguments.value("FILTER")?, false));
    }
    let list = arguments.list("FILTER")?;
    let (&text, rest) =
        list.split_first().ok_or_else(|| invalid("Missing filter-expression for FILTER"))?;
    let [policy, batch_size] = settings(rest, "FILTER", ["POLICY", "BATCH_SIZE"])?;
    // A search that filters as it walks the graph has no batches.
    batch_size.count()?;
    match &*keyword(policy.value.unwrap_or(b"BATCHES")) {
        b"ADHOC" => Ok((text, true)),
        b"BATCHES" => Ok((text, false)),
        _ => Err(invalid("POLICY: Invalid value for argument")),
    }
}

struct Combination<'a> {
    fusion: Fusion,
    window: usize,
    score_name: Option<&'a [u8]>,
}

impl Default for Combination<'_> {
    fn default() -> Self {
        Self {
            fusion: Fusion::Ranks { constant: DEFAULT_CONSTANT },
            window: DEFAULT_WINDOW,
            score_name: None,
        }
    }
}

impl<'a> Combination<'a> {
    fn read(arguments: &mut Arguments<'a>) -> Outcome<Self> {
        arguments.next();
        let (fusion, window, name) = if arguments.accept("RRF") {
            let [constant, window, name] =
                settings(arguments.list("RRF")?, "RRF", ["CONSTANT", "WINDOW", "YIELD_SCORE_AS"])?;
            let constant = constant.number(|it| it >= 0.0)?.unwrap_or(DEFAULT_CONSTANT);
            (Fusion::Ranks { constant }, window, name)
        } else if arguments.accept("LINEAR") {
            let names = ["ALPHA", "BETA", "WINDOW", "YIELD_SCORE_AS"];
            let [alpha, beta, window, name] = settings(arguments.list("LINEAR")?, "LINEAR", names)?;
            let weights = match (alpha.number(f64::is_finite)?, beta.number(f64::is_finite)?) {
                (Some(alpha), Some(beta)) => [alpha, beta],
                (None, None) => DEFAULT_WEIGHTS,
                (Some(_), None) => return Err(syntax("Missing value for BETA")),
                (None, Some(_)) => return Err(syntax("Missing value for ALPHA")),
            };
            (Fusion::Linear { weights }, window, name)
        } else {
            return Err(syntax(
                [b"Unknown COMBINE method `", arguments.value("COMBINE")?, b"`"].concat(),
            ));
        };
        // Clients also put the name after the counted list.
        let score_name = if arguments.accept(name.name) {
            Some(arguments.value(name.name)?)
        } else {
            name.value
        };
        Ok(Self { fusion, window: window.count()?.unwrap_or(DEFAULT_WINDOW), score_name })
    }
}

fn without_vectors(query: Query, clause: &str) -> Outcome<Query> {
    if query.nearest.is_some()
        || has(&query.root, &|node| matches!(node.clause, Clause::VectorRange { .. }))
    {
        return Err(format!(
            "SEARCH_VECTOR_NOT_ALLOWED Vector expressions are not allowed in FT.HYBRID {clause}"
        )
        .into());
    }
    Ok(query)
}

/// As in Redis, tags only filter here, and add nothing to a score.
fn unweigh_tags(node: &mut Node) {
    match &mut node.clause {
        Clause::Tag { .. } => node.weight = 0.0,
        Clause::All { children, .. } | Clause::Any(children) => {
            children.iter_mut().for_each(unweigh_tags)
        }
        Clause::Optional(child) => unweigh_tags(child),
        _ => {}
    }
}

/// The parser has bounded the depth.
fn has(node: &Node, test: &dyn Fn(&Node) -> bool) -> bool {
    test(node)
        || match &node.clause {
            Clause::All { children, .. } | Clause::Any(children) => {
                children.iter().any(|child| has(child, test))
            }
            Clause::Not(child) | Clause::Optional(child) => has(child, test),
            _ => false,
        }
}
