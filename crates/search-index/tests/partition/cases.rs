//! What the random test does not reach.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use slotwise_search_index::*;
use slotwise_search_query::schema::*;
use slotwise_search_query::{ParseOptions, parse};

use crate::generate::{self, BODY, PRICE, TAGS, TITLE};

fn partition(change: impl FnOnce(&mut Schema)) -> Partition {
    let mut schema = generate::schema();
    change(&mut schema);
    Partition::new(Arc::new(schema), Settings::default())
}

fn document<'a>(values: &[(FieldId, &'a str)]) -> Document<'a> {
    let mut fields = vec![Vec::new(); 6];
    values.iter().for_each(|&(field, text)| {
        fields[usize::from(field)].push(Raw::Text(text.as_bytes().into()))
    });
    Document { fields, ..Document::default() }
}

fn put(partition: &mut Partition, key: &str, values: &[(FieldId, &str)]) {
    partition.put(key.as_bytes(), &document(values)).unwrap();
}

fn plan_with(partition: &Partition, query: &str, options: PlanOptions) -> Plan {
    let origin = 0_f32.to_le_bytes();
    let parsing =
        ParseOptions { dialect: 2, params: &[(b"origin", &origin)], ..ParseOptions::default() };
    let query = parse(query.as_bytes(), partition.schema(), &parsing).unwrap();
    Plan::new(&query, partition.schema(), options, &[partition.vocabulary().clone()]).unwrap()
}

fn plan(partition: &Partition, query: &str) -> Plan {
    plan_with(partition, query, PlanOptions::default())
}

fn hits(partition: &Partition, plan: &Plan, order: Order) -> Vec<Hit> {
    partition.search(plan, 1000, order, usize::MAX, &mut || Continue(())).unwrap().hits
}

fn keys_of(partition: &Partition, plan: &Plan) -> String {
    let hits = hits(partition, plan, Order::Key);
    hits.iter().map(|hit| str::from_utf8(partition.key(hit.doc)).unwrap()).collect()
}

fn keys(partition: &Partition, query: &str) -> String {
    keys_of(partition, &plan(partition, query))
}

#[test]
fn each_scorer_follows_its_formula() {
    let mut partition = partition(|_| {});
    let texts = document(&[(BODY, "red red green blue fox")]);
    partition
        .put(b"a", &Document { score: 0.5, payload: Some(b"ab"[..].into()), ..texts })
        .unwrap();
    put(&mut partition, "b", &[(BODY, "red")]);
    // `red` is twice in five words and `fox` once, three places on. The mean length is three.
    let bm25 = 0.5 * (1.2_f64.ln() * 2.0 * 2.2 / 3.8 + 2_f64.ln() * 2.2 / 2.8);
    for (name, expected) in [
        ("BM25STD", bm25),
        ("BM25STD.TANH", (bm25 / 4.0).tanh()),
        ("BM25", 0.5 * (2.0 / 4.4 + 2.0 / 3.4) / 3.0),
        ("TFIDF", 0.5 * 4.0 / 2.0 / 3.0),
        ("TFIDF.DOCNORM", 0.5 * 4.0 / 5.0 / 3.0),
        ("DISMAX", 3.0),
        ("DOCSCORE", 0.5),
        ("HAMMING", 0.5),
    ] {
        let scorer = Scorer::named(name.as_bytes());
        let options = PlanOptions { scorer, payload: "ac".into(), ..PlanOptions::default() };
        let score =
            hits(&partition, &plan_with(&partition, "red fox", options), Order::Score)[0].score;
        assert!((score - expected).abs() < 1e-6, "{name} gives {score}, and not {expected}");
    }

    let plan = plan_with(
        &partition,
        "red fox",
        PlanOptions { scorer: Some(Scorer::TfIdf), ..PlanOptions::default() },
    );
    let whole = &partition
        .explain(&plan, &hits(&partition, &plan, Order::Score), &mut || Continue(()))
        .unwrap()[0];
    assert_eq!(
        whole.text,
        "Final TFIDF : words TFIDF 4.00 * document score 0.50 / norm 2 / slop 3"
    );
    assert_eq!(whole.children[0].text, "(Weight 1.00 * total children TFIDF 4.00)");
    assert_eq!(whole.children[0].children[1].text, "(TFIDF 2.00 = Weight 1.00 * TF 1 * IDF 2.00)");
}

#[test]
fn synonyms_and_sounds_match_and_are_highlighted() {
    let mut partition = partition(|schema| {
        schema.fields[usize::from(TITLE)].kind =
            Kind::Text { weight: 1.0, is_stemmed: false, is_phonetic: true };
    });
    let values = [(TITLE, "John"), (BODY, "the kid runs")];
    put(&mut partition, "a", &values);
    let synonyms =
        ["kid", "child"].into_iter().map(|word| (word.into(), vec!["young".into()])).collect();
    partition.alter(Arc::new(Schema { synonyms, ..Schema::clone(partition.schema()) }));
    assert_eq!(keys(&partition, "child"), "");
    put(&mut partition, "a", &values);
    assert_eq!(keys(&partition, "child jon"), "a");
    assert_eq!(keys(&partition, "@title:jon=>{$phonetic:false}"), "");

    let plan = plan(&partition, "child running -john");
    let terms = |field, text: &str| {
        Vec::from_iter(plan.words(field, text.as_bytes(), None).iter().map(|it| it.term))
    };
    assert_eq!(terms(BODY, "The kid runs, John"), [None, Some(0), Some(1), None]);
    assert_eq!(terms(TITLE, "runs"), [None]);
}

#[test]
fn empty_values_are_indexed_only_on_request() {
    for (indexes_empty, expected) in [(true, 2), (false, 0)] {
        let mut partition = partition(|schema| {
            schema.fields.iter_mut().for_each(|it| it.indexes_empty = indexes_empty)
        });
        put(&mut partition, "a", &[(BODY, ""), (TAGS, " , ")]);
        assert_eq!(partition.statistics().records, expected);
        if indexes_empty {
            assert_eq!(keys(&partition, r#"@body:"" @tags:{""}"#), "a");
        }
    }
}

#[test]
fn a_phrase_does_not_span_the_values_of_a_field() {
    let mut partition = partition(|_| {});
    put(&mut partition, "a", &[(BODY, "red fox"), (BODY, "blue box")]);
    assert_eq!(keys(&partition, r#""blue box""#), "a");
    assert_eq!(keys(&partition, r#""fox blue""#), "");
}

#[test]
fn chinese_words_are_found_within_sentences() {
    let mut partition = partition(|schema| schema.language = Language::named(b"chinese").unwrap());
    put(&mut partition, "a", &[(BODY, "这是数据库。")]);
    put(&mut partition, "b", &[(BODY, "库里的数据")]);
    assert_eq!([keys(&partition, "数据"), keys(&partition, "数据库")], ["ab", "a"]);
}

#[test]
fn a_rejected_update_removes_the_document() {
    let mut partition = partition(|_| {});
    put(&mut partition, "a", &[(BODY, "fox"), (PRICE, "1")]);
    let rejection = partition.put(b"a", &document(&[(BODY, "fox"), (PRICE, "nan")])).unwrap_err();
    assert_eq!(
        rejection,
        Rejection { field: Some(PRICE), reason: "Invalid numeric value: 'nan'".into() }
    );
    assert_eq!([keys(&partition, "fox"), keys(&partition, "*")], ["", ""]);
}

#[test]
fn a_pattern_matches_terms_that_came_after_its_plan() {
    let mut partition = partition(|_| {});
    ["fob", "fog", "fox"].iter().for_each(|word| put(&mut partition, &word[2..], &[(BODY, word)]));
    let cut =
        plan_with(&partition, "fo*", PlanOptions { max_expansions: 2, ..PlanOptions::default() });
    let whole = plan(&partition, "fo*");
    ["foe", "foy"].iter().for_each(|word| put(&mut partition, &word[2..], &[(BODY, word)]));
    assert!(cut.is_cut_short() && !whole.is_cut_short());
    assert_eq!([keys_of(&partition, &cut), keys_of(&partition, &whole)], ["beg", "begxy"]);
}

#[test]
fn a_vector_search_honours_filters_keys_and_expiries() {
    const VECTOR: FieldId = 5;
    let mut partition = partition(|schema| {
        let (algorithm, element, metric) = (Algorithm::Flat, Element::Float32, Metric::L2);
        let kind = Kind::Vector(VectorOptions {
            algorithm,
            element,
            dimension: 1,
            metric,
            is_multi_valued: false,
        });
        schema.fields.push(Field { name: "v".into(), kind, ..schema.fields[0].clone() });
    });
    for (key, x, body) in
        [("d", 1.0, "fox"), ("c", 2.0, "box"), ("b", 3.0, "fox"), ("a", 4.0, "fox")]
    {
        let mut document =
            Document { expiry: (key == "d").then_some(999), ..document(&[(BODY, body)]) };
        document.fields[usize::from(VECTOR)].push(Raw::Floats(vec![x]));
        partition.put(key.as_bytes(), &document).unwrap();
    }
    assert_eq!(keys(&partition, "*=>[KNN 2 @v $origin]"), "cb");
    let among = PlanOptions { keys: Some(vec!["a".into(), "d".into()]), ..PlanOptions::default() };
    assert_eq!(keys_of(&partition, &plan_with(&partition, "*=>[KNN 2 @v $origin]", among)), "a");

    let nearest = hits(&partition, &plan(&partition, "fox=>[KNN 1 @v $origin AS d]"), Order::Key);
    let score = hits(&partition, &plan(&partition, "fox"), Order::Score)[0].score;
    let doc = partition.find(b"b").unwrap();
    assert_eq!(nearest, [Hit { doc, score, nearness: Some(9.0), distances: vec![Some(9.0)] }]);

    let plan = plan(&partition, "@v:[VECTOR_RANGE 10 $origin]=>{$YIELD_DISTANCE_AS: d} | fox");
    let hits = hits(&partition, &plan, Order::Distance { index: 0, is_descending: true });
    assert_eq!(
        Vec::from_iter(hits.iter().map(|hit| hit.distances[0])),
        [Some(9.0), Some(4.0), None]
    );
}

#[test]
fn a_query_of_many_common_terms_is_paced_and_takes_narrow_windows() {
    let mut partition = partition(|_| {});
    (0..2000).for_each(|key| {
        put(&mut partition, &key.to_string(), &[(BODY, ["fox", "fox box"][key % 2])])
    });
    let plan = plan(&partition, &format!("-box ({})", ["fox"; 600].join(" | ")));
    let mut calls = 0;
    let mut pace = || {
        calls += 1;
        Continue(())
    };
    let found = partition.search(&plan, 0, Order::Score, 1, &mut pace).unwrap();
    assert_eq!((found.total, partition.key(found.hits[0].doc)), (1000, &b"0"[..]));
    assert!(calls > 20);
    assert_eq!(partition.search(&plan, 0, Order::Score, 1, &mut || Break(())), Err(Stopped));
}

#[test]
fn a_document_takes_little_memory_and_gives_it_back() {
    const COUNT: usize = 8192;
    let (mut partition, mut random) = (partition(|_| {}), fastrand::Rng::with_seed(4));
    let empty = partition.statistics();
    for key in 0..COUNT {
        let body = String::from_iter((0..10).map(|_| format!("w{} ", random.u32(..500))));
        let (tag, price) = (random.u8(..20).to_string(), random.u32(..).to_string());
        put(&mut partition, &format!("doc:{key}"), &[(BODY, &body), (TAGS, &tag), (PRICE, &price)]);
    }
    let statistics = partition.statistics();
    assert!(statistics.total_size() / COUNT < 170, "{statistics:?}");
    assert!((0..COUNT).all(|key| partition.remove(format!("doc:{key}").as_bytes())));
    assert_eq!(partition.statistics(), empty);
}
