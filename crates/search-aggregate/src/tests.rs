//! Whole pipelines, on documents that are divided in several ways.

use std::cell::Cell;
use std::ops::ControlFlow;

use crate::{Document, Error, Inputs, Pipeline, Run, Source, Steps, Table, Text, Value, number};

pub(crate) fn show(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Number(value) => number::text(*value),
        Value::Text(text) => String::from_utf8_lossy(text).into(),
        Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(show)).join(" ")),
        Value::Map(pairs) => format!("{{{}}}", show_pairs(pairs.iter().map(|it| (&it.0, &it.1)))),
        Value::Shown(pair) => show(&pair.1),
    }
}

fn show_pairs<'a>(pairs: impl Iterator<Item = (&'a Text, &'a Value)>) -> String {
    Vec::from_iter(pairs.map(|(name, value)| format!("{}={}", name.escape_ascii(), show(value))))
        .join(" ")
}

/// `key name=value ...`. The schema has `kind`, `price` and `tags`, of which `price` is sortable.
struct Line<'a> {
    text: &'a str,
    pipeline: &'a Pipeline,
    reads: &'a Cell<usize>,
}

impl Document for Line<'_> {
    fn key(&self) -> &[u8] {
        self.text.split(' ').next().unwrap().as_bytes()
    }

    fn rank(&self) -> f64 {
        0.0
    }

    fn read(&mut self, source: usize) -> Option<Value> {
        self.reads.set(self.reads.get() + 1);
        let pairs = self.text.split(' ').filter_map(|pair| pair.split_once('='));
        let mut pairs = pairs
            .map(|(name, value)| (Text::new(name.as_bytes()), Value::numeric(value.as_bytes())));
        match &self.pipeline.sources()[source] {
            Source::Stored(name) if **name == *b"__key" => Some(Value::text(self.key())),
            Source::Stored(name) | Source::Sortable(name) => {
                Some(pairs.find(|it| it.0 == *name)?.1)
            }
            Source::Everything => Some(Value::Map(pairs.collect())),
            Source::Given(_) | Source::MatchedTerms => None,
        }
    }
}

fn pipeline(text: &str) -> Result<Pipeline, Error> {
    let words: Vec<_> = text.split_whitespace().map(str::as_bytes).collect();
    let (mut steps, mut rest) = (Steps::default(), &words[..]);
    while steps.parse(&mut rest)? {}
    assert!(rest.is_empty(), "{text}");
    let is_sortable = &|name: &[u8]| {
        [&b"kind"[..], b"price", b"tags"].contains(&name).then_some(name == b"price")
    };
    let max_memory = 4 << 20;
    Pipeline::new(
        steps,
        &Inputs { given: &[], hidden: &[], is_sortable, is_json: false, max_memory },
    )
}

fn table(text: &str, shards: &[Vec<&str>], reads: &Cell<usize>) -> Result<Table, Error> {
    let pipeline = &pipeline(text)?;
    let mut pace = || ControlFlow::Continue(());
    let mut merged = Run::new(pipeline, &mut pace);
    for lines in shards {
        let mut pace = || ControlFlow::Continue(());
        let mut run = Run::new(pipeline, &mut pace);
        lines.iter().try_for_each(|text| run.add(&mut Line { text, pipeline, reads }))?;
        merged.merge(run.into_partial())?;
    }
    merged.finish()
}

/// The total and the rows, which must be the same to the bit however the lines are divided.
#[track_caller]
fn aggregate(text: &str, lines: &[impl AsRef<str>]) -> String {
    let mut rng = fastrand::Rng::with_seed(7);
    let [whole, others @ ..] = [1, 2, 5, 16].map(|count| {
        let mut shards = vec![Vec::new(); count];
        lines.iter().for_each(|line| shards[rng.usize(..count)].push(line.as_ref()));
        shards.iter_mut().for_each(|lines| rng.shuffle(lines));
        let table = table(text, &shards, &Cell::new(0))?;
        let rows = table.rows.iter().map(|row| show_pairs(table.columns.of(row)));
        let shown = format!("{}: {}", table.total, Vec::from_iter(rows).join(", "));
        Ok::<_, Error>((shown, table.rows))
    });
    others.iter().for_each(|other| assert_eq!(*other, whole, "{text}"));
    whole.map_or_else(|error| error.to_string(), |(shown, _)| shown)
}

const FRUIT: &[&str] = &[
    "a kind=apple price=3 tags=red,sweet note=x",
    "b kind=apple price=10 tags=red",
    "c kind=pear price=8 tags=sweet",
    "d kind=apple price=8",
    "e price=1",
    "f kind=plum",
];

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(aggregate(text, FRUIT), *expected, "{text}");
    }
}

#[test]
fn a_partial_from_another_server_merges_or_is_refused() {
    let reducers = "REDUCE COUNT 0 REDUCE SUM 1 @price REDUCE MAX 1 @price REDUCE STDDEV 1 @price \
        REDUCE TOLIST 1 @tags REDUCE HLL 1 @tags REDUCE FIRST_VALUE 1 @tags \
        REDUCE COLLECT 3 FIELDS 1 @price";
    let grouped = format!("GROUPBY 1 @kind {reducers} LIMIT 0 9");
    let mut rng = fastrand::Rng::with_seed(7);
    for text in [&grouped, "GROUPBY 0 REDUCE COUNT 0", "LOAD * SORTBY 1 @price LIMIT 1 2"] {
        let (pipeline, reads) = (&pipeline(text).unwrap(), &Cell::new(0));
        let sent = [&FRUIT[..3], &FRUIT[3..]].map(|lines| {
            let mut pace = || ControlFlow::Continue(());
            let mut run = Run::new(pipeline, &mut pace);
            lines.iter().for_each(|text| run.add(&mut Line { text, pipeline, reads }).unwrap());
            postcard::to_allocvec(&crate::Portable::from(run.into_partial())).unwrap()
        });
        // The other server has a pipeline of its own, which hashes differently.
        let merge = |sent: &[Vec<u8>]| {
            let (pipeline, mut pace) = (self::pipeline(text).ok()?, || ControlFlow::Continue(()));
            let mut run = Run::new(&pipeline, &mut pace);
            for bytes in sent {
                run.merge(pipeline.admit(postcard::from_bytes(bytes).ok()?)?).ok()?;
            }
            let table = run.finish().ok()?;
            table.rows.iter().for_each(|row| _ = show_pairs(table.columns.of(row)));
            Some((table.total, table.rows))
        };
        let whole = table(text, &[FRUIT.into()], reads).unwrap();
        assert_eq!(merge(&sent), Some((whole.total, whole.rows)), "{text}");
        let refused = (0..500).filter(|_| {
            let mut sent = sent.clone();
            let bytes = &mut sent[rng.usize(..2)];
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..9);
            merge(&sent).is_none()
        });
        assert!(refused.count() > 0, "{text}");
    }
    assert!(postcard::from_bytes::<Value>(&[[3, 1].repeat(9), vec![0]].concat()).is_ok());
    assert!(postcard::from_bytes::<Value>(&[[3, 1].repeat(99_999), vec![0]].concat()).is_err());
}

#[test]
fn rows_show_what_steps_have_named() {
    check(&[
        ("LIMIT 0 0", "6: "),
        ("LOAD 4 @note __key AS id LIMIT 0 2", "6: note=x id=a, id=b"),
        ("LIMIT 4 9 LOAD *", "6: price=1, kind=plum"),
        ("LOAD * FILTER exists(@kind)&&@kind>'pf'", "1: kind=plum"),
        ("FILTER exists(@price) APPLY @price*2 AS price LIMIT 0 1", "5: price=6"),
        ("LIMIT 0 1 APPLY @price+1", "6: price=3 @price+1=4"),
        ("LIMIT 0 1 APPLY 1 AS kind LOAD 2 kind tags", "6: kind=1 tags=red,sweet"),
    ]);
}

#[test]
fn missing_values_sort_last_and_ties_go_by_key() {
    check(&[
        (
            "SORTBY 2 @price DESC MAX 3 LOAD 1 __key",
            "6: price=10 __key=b, price=8 __key=c, price=8 __key=d",
        ),
        ("SORTBY 2 @kind DESC LIMIT 4 2", "6: kind=apple, "),
        ("SORTBY 3 @kind @price DESC LIMIT 1 1", "6: kind=apple price=8"),
        ("SORTBY 1 @price FILTER @price>1 LIMIT 0 2", "5: price=3"),
        (
            "SORTBY 1 @price MAX 3 GROUPBY 1 @kind REDUCE FIRST_VALUE 1 price AS p",
            "3: kind=null p=1, kind=apple p=3, kind=pear p=8",
        ),
    ]);
    let lines = Vec::from_iter((0..100).map(|n| format!("k{n} price={n}")));
    assert_eq!(aggregate("SORTBY 1 @price", &lines).split(", ").count(), 10);
}

#[test]
fn groups_come_in_the_order_of_their_values() {
    check(&[
        (
            "GROUPBY 1 @kind REDUCE COUNT 0 AS n",
            "4: kind=null n=1, kind=apple n=3, kind=pear n=1, kind=plum n=1",
        ),
        ("GROUPBY 0 REDUCE Sum 1 @price", "1: __generated_aliassumprice=30"),
        ("FILTER 0 GROUPBY 0 REDUCE COUNT 0", "0: "),
        (
            "GROUPBY 1 @kind REDUCE COUNT 0 AS n FILTER @n==1 GROUPBY 1 @n REDUCE TOLIST 1 kind AS k",
            "1: n=1 k=[null pear plum]",
        ),
        (
            "LOAD 1 tags FILTER exists(@tags) APPLY split(@tags) AS t GROUPBY 2 @t @kind REDUCE COUNT 0 AS n",
            "3: t=red kind=apple n=2, t=sweet kind=apple n=1, t=sweet kind=pear n=1",
        ),
        ("GROUPBY 1 @kind REDUCE HLL 1 price AS h GROUPBY 0 REDUCE HLL_SUM 1 h AS n", "1: n=4"),
    ]);
}

#[test]
fn reducers_pass_over_what_is_missing() {
    #[rustfmt::skip]
    let cases = [
        ("AVG 1 price", "6"), ("MIN 1 price", "1"), ("MAX 1 price", "10"), ("STDDEV 1 price", "3.80788655293"),
        ("SUM 1 kind", "nan"), ("MIN 1 kind", "inf"), ("STDDEV 1 kind", "0"), ("QUANTILE 2 kind 0.5", "nan"),
        ("QUANTILE 2 price 0", "1"), ("QUANTILE 2 price 0.4", "3"), ("QUANTILE 2 price 0.5", "8"), ("QUANTILE 2 price 1", "10"),
        ("COUNT_DISTINCT 1 kind", "3"), ("COUNT_DISTINCTISH 1 price", "4"), ("TOLIST 1 price", "[1 3 8 10]"),
        ("FIRST_VALUE 1 price", "3"), ("FIRST_VALUE 3 kind BY price", "null"), ("FIRST_VALUE 4 price BY kind DESC", "null"),
        ("FIRST_VALUE 4 tags BY price DESC", "red"), ("RANDOM_SAMPLE 2 price 0", "[]"),
        ("COLLECT 11 FIELDS 2 @kind @tags SORTBY 2 @price DESC LIMIT 1 2", "[{kind=pear tags=sweet} {kind=apple}]"),
    ];
    for (reducer, value) in cases {
        check(&[(&format!("GROUPBY 0 REDUCE {reducer} AS r"), &format!("1: r={value}"))]);
    }
}

#[test]
fn sums_are_exact() {
    let sum = |terms: &str| {
        let lines = terms.split(' ').enumerate().map(|(key, term)| format!("{key} price={term}"));
        aggregate("GROUPBY 0 REDUCE SUM 1 price AS s", &Vec::from_iter(lines))
    };
    assert_eq!(sum("1e100 1 -1e100 1e-100 2"), "1: s=3");
    assert_eq!(sum("1.7e308 1.7e308 -1.7e308 -1.7e308 5"), "1: s=5");
    assert_eq!(sum("9007199254740992 1 1e-50"), "1: s=9007199254740994");
    assert_eq!(sum("9007199254740992 1 -1e-50"), "1: s=9007199254740992");
    assert_eq!(sum("-inf 1.7e308 1.7e308"), "1: s=-inf");
    assert_eq!(sum("-inf inf"), "1: s=nan");
}

#[test]
fn random_documents_give_one_result_however_they_are_divided() {
    let mut rng = fastrand::Rng::with_seed(3);
    let lines = Vec::from_iter((0..600).map(|key| {
        let price = (rng.f64() - 0.5) * 10f64.powi(rng.i32(-9..9));
        format!("k{key} kind=k{} price={price} tags={},{}", rng.u8(..9), rng.u8(..4), rng.u8(..4))
    }));
    for text in [
        "GROUPBY 1 @kind REDUCE SUM 1 price REDUCE AVG 1 price REDUCE STDDEV 1 price REDUCE QUANTILE 2 price 0.9",
        "GROUPBY 1 @tags REDUCE FIRST_VALUE 1 price REDUCE FIRST_VALUE 3 price BY kind REDUCE TOLIST 1 kind",
        "GROUPBY 1 @kind REDUCE COLLECT 6 FIELDS 1 @price SORTBY 1 @tags REDUCE COUNT 0 AS n SORTBY 1 @n",
        "LOAD 1 __key SORTBY 3 @tags DESC @kind LIMIT 20 30",
    ] {
        assert!(!aggregate(text, &lines).starts_with("SEARCH_"), "{text}");
    }
    let failure = aggregate("LOAD 1 __key APPLY to_number(@__key) AS n", &lines);
    assert_eq!(failure, "SEARCH_PARSE_ARGS to_number: cannot convert string 'k0'");
}

#[test]
fn a_sample_favours_no_shard() {
    fastrand::seed(5);
    let shards = [vec!["a price=1"], vec!["b price=0"; 9]];
    let text = "GROUPBY 0 REDUCE RANDOM_SAMPLE 2 price 2";
    let samples = (0..1000).map(|_| table(text, &shards, &Cell::new(0)).unwrap().rows.remove(0));
    let samples = samples.map(|row| show(row[0].as_ref().unwrap()));
    let hits = samples.inspect(|it| assert_eq!(it.len(), 5)).filter(|it| it.contains('1')).count();
    assert!((150..250).contains(&hits), "{hits}");
}

#[test]
fn only_rows_near_the_top_are_loaded() {
    let lines = Vec::from_iter((0..1000).map(|n| format!("k{n} kind=a price={n}")));
    let (shards, reads) = ([Vec::from_iter(lines.iter().map(String::as_str))], Cell::new(0));
    table("LOAD 2 kind tags SORTBY 1 @price MAX 5", &shards, &reads).unwrap();
    assert_eq!(reads.get(), 1000 + 2 * 10);
}

#[test]
fn errors_name_their_cause() {
    #[rustfmt::skip]
    check(&[
        ("APPLY @kind AS k", "SEARCH_PROP_NOT_FOUND Property not loaded nor in pipeline: `kind`"),
        ("SORTBY 1 @note", "SEARCH_PROP_NOT_FOUND Property `note` not loaded nor in schema"),
        ("GROUPBY 1 @kind GROUPBY 1 @price", "SEARCH_PROP_NOT_FOUND No such property `price`"),
        ("GROUPBY 2 @kind @kind", "SEARCH_FIELD_DUP Property `kind` specified more than once"),
        ("GROUPBY 0 LOAD *", "SEARCH_QUERY_BAD LOAD cannot be applied after projectors or reducers"),
        ("GROUPBY 0 REDUCE MODE 1 price", "SEARCH_REDUCER_NOT_FOUND No such reducer: MODE"),
        ("GROUPBY 0 REDUCE QUANTILE 2 price 2", "SEARCH_PARSE_ARGS Percentage must be between 0.0 and 1.0"),
        ("GROUPBY 9 @kind", "SEARCH_PARSE_ARGS Bad arguments for GROUPBY: Expected an argument, but none provided"),
        ("SORTBY 1 DESC", "SEARCH_PARSE_ARGS MISSING ASC or DESC after sort field (DESC)"),
        ("LIMIT 1 0", "SEARCH_LIMIT_OVER The `offset` of the LIMIT must be 0 when `num` is 0"),
    ]);
}

#[test]
fn growth_is_bounded() {
    let digits = Vec::from_iter((0..1000).map(|n| n.to_string())).join(",");
    let split = format!("APPLY split('{digits}') AS a APPLY @a AS b APPLY @a AS c");
    for (text, cause) in [
        (format!("{split} GROUPBY 2 @a @b"), "more than 4 MB"),
        (format!("{split} GROUPBY 3 @a @b @c"), "falls into more than"),
        (
            format!("APPLY 'a' AS a {}", "APPLY format('%s%s',@a,@a) AS a ".repeat(99)),
            "at most 256 MB",
        ),
        ("GROUPBY 0 ".repeat(99), "at most 32"),
    ] {
        let error = table(&text, &[vec!["a"]], &Cell::new(0)).unwrap_err().to_string();
        assert!(error.starts_with("SEARCH_LIMIT_OVER") && error.contains(cause), "{error}");
    }
}

#[test]
fn the_pace_stops_a_run() {
    let (pipeline, reads) = (&pipeline("GROUPBY 1 @kind").unwrap(), &Cell::new(0));
    let mut pace = || ControlFlow::Break(());
    let mut run = Run::new(pipeline, &mut pace);
    let result = (0..1000).try_for_each(|_| run.add(&mut Line { text: "a", pipeline, reads }));
    assert_eq!(result, Err(Error::Stopped));
}
