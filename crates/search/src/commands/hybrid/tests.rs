//! FT.HYBRID, as a client sees it.

use slotwise_engine::testing::TestEngine;
use slotwise_resp::{Protocol, split_words};

/// DOCSCORE ranks the red documents a, b, c. By distance from the query's vector they go d, c, b, a.
fn engine(metric: &str) -> TestEngine {
    let mut engine = TestEngine::new(slotwise_commands::FAMILIES, &[&crate::MODULE]);
    for line in [
        &format!(
            "FT.CREATE i SCORE_FIELD s SCHEMA t TEXT n NUMERIC v VECTOR FLAT 6 TYPE UINT8 DIM 1 DISTANCE_METRIC {metric}"
        ),
        r#"HSET a s 1 t red n 1 v "\x04""#,
        r#"HSET b s 0.5 t red n 1 v "\x03""#,
        r#"HSET c s 0.25 t red n 2 v "\x02""#,
        r#"HSET d s 1 t blue n 2 v "\x01""#,
    ] {
        assert!(!engine.run(line).starts_with('-'), "{line}");
    }
    engine
}

/// The total and the results, without the lengths of arrays and strings.
fn run(engine: &mut TestEngine, search: &str, rest: &str) -> String {
    let line =
        format!(r#"FT.HYBRID i SEARCH {search} SCORER DOCSCORE {rest} PARAMS 4 q "\x01" long ab"#);
    let words = split_words(line.as_bytes()).unwrap();
    let reply = engine.call(&Vec::from_iter(words.iter().map(Vec::as_slice)), Protocol::Resp2);
    let reply = String::from_utf8(reply).unwrap();
    let lines = reply.lines().take_while(|&line| line != "+warnings");
    Vec::from_iter(lines.filter(|line| !line.starts_with(['*', '$', '+']))).join(" ")
}

#[test]
fn rankings_are_fused_within_their_windows() {
    let engine = &mut engine("L2");
    #[rustfmt::skip]
    let cases = [
        ("VSIM @v $q LIMIT 0 1", ":4 __key a __score 0.032018442623"),
        ("VSIM @v $q COMBINE RRF 4 CONSTANT 0 WINDOW 2", ":4 __key a __score 1 __key d __score 1 __key b __score 0.5 __key c __score 0.5"),
        ("VSIM @v $q KNN 2 K 2 COMBINE LINEAR 4 ALPHA 1 BETA 2 LIMIT 0 2", ":4 __key d __score 2 __key c __score 1.25"),
        ("VSIM @v $q KNN 2 K 1 FILTER '@n:[1 1]' COMBINE LINEAR 4 ALPHA 0 BETA 1 LIMIT 0 1", ":3 __key b __score 0.2"),
        ("VSIM @v $q RANGE 2 RADIUS 4 FILTER 3 red POLICY ADHOC COMBINE LINEAR 4 ALPHA 0 BETA 1", ":3 __key c __score 0.5 __key b __score 0.2 __key a __score 0"),
        ("YIELD_SCORE_AS x VSIM @v $q YIELD_SCORE_AS y COMBINE LINEAR 4 WINDOW 1 YIELD_SCORE_AS z", ":2 __key d z 0.7 y 1 __key a z 0.3 x 1"),
        ("VSIM @v $q LOAD 1 @t FILTER '@__score < 0.02'", ":1 t blue"),
        ("VSIM @v $q LOAD 1 @n GROUPBY 1 @n REDUCE COUNT 0 AS docs SORTBY 2 @n DESC", ":2 n 2 docs 2 n 1 docs 2"),
    ];
    for (rest, expected) in cases {
        assert_eq!(run(engine, "red", rest), expected, "{rest}");
    }
}

#[test]
fn a_larger_inner_product_scores_higher() {
    let rest = "VSIM @v $q COMBINE LINEAR 4 ALPHA 0 BETA 1 LIMIT 0 2";
    assert_eq!(run(&mut engine("IP"), "none", rest), ":4 __key a __score 2.5 __key b __score 2");
}

#[test]
fn mistakes_are_named() {
    let engine = &mut engine("L2");
    for (search, rest, expected) in [
        ("red", "VSIM v $q", "Missing @ prefix"),
        ("red", "VSIM @t $q", "Expected a VECTOR field"),
        ("red", "VSIM @v $none", "Parameter not found"),
        ("red", "VSIM @v $long", "blob size (2)"),
        ("red", "VSIM @v $q KNN 2 K 0", "Invalid K value"),
        ("red", "VSIM @v $q KNN 4 K 1 K 2", "Duplicate K"),
        ("red", "VSIM @v $q KNN 4 K 1 EF_RUNTIME 2", "Invalid option"),
        ("red", "VSIM @v $q RANGE 2 EPSILON 1", "Missing required argument RADIUS"),
        ("red", "VSIM @v $q FILTER 'red=>{$weight: 2}'", "Weight attributes"),
        ("'*=>[KNN 1 @v $q]'", "VSIM @v $q", "not allowed in FT.HYBRID SEARCH"),
        ("red", "VSIM @v $q COMBINE LINEAR 2 ALPHA 1", "Missing value for BETA"),
        ("red", "VSIM @v $q DIALECT 2", "DIALECT is not supported"),
        ("red", "VSIM @v $q WITHCURSOR", "WITHCURSOR is not"),
        ("red", "VSIM @v $q NOSORT SORTBY 1 @n", "NOSORT is not allowed"),
    ] {
        let reply = run(engine, search, rest);
        assert!(reply.starts_with("-SEARCH_") && reply.contains(expected), "{rest}: {reply}");
    }
}
