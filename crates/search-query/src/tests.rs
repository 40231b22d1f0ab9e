use std::ops::Bound;

use crate::query::{Clause, Nearest, Node, Pattern, Query, Target};
use crate::schema::{Algorithm, Element, Field, Kind, Metric, Schema, VectorOptions};
use crate::{MAX_DEPTH, MAX_SIZE, MAX_TERMS, ParseOptions, explain, parse, words};

const PARAMS: &[(&[u8], &[u8])] = &[
    (b"blob", b"12345678"),
    (b"k", b"3"),
    (b"open", b"(3"),
    (b"word", b"The Word"),
    (b"wkt", b"POINT(1 2)"),
    (b"unit", b"MI"),
];

fn schema() -> Schema {
    let text = |is_phonetic| Kind::Text { weight: 1.0, is_stemmed: true, is_phonetic };
    let tag = |is_case_sensitive| Kind::Tag { separator: Some(b','), is_case_sensitive };
    let vector = |algorithm| {
        let (element, metric) = (Element::Float32, Metric::Cosine);
        Kind::Vector(VectorOptions {
            algorithm,
            element,
            dimension: 2,
            metric,
            is_multi_valued: false,
        })
    };
    let kinds = [
        ("f", text(false)),
        ("g", text(true)),
        ("t", tag(false)),
        ("Case-d", tag(true)),
        ("n", Kind::Numeric),
        ("loc", Kind::Geo),
        ("shape", Kind::GeoShape { is_spherical: false }),
        (
            "v",
            vector(Algorithm::Hnsw { m: 16, ef_construction: 200, ef_runtime: 10, epsilon: 0.01 }),
        ),
        ("flat", vector(Algorithm::Flat)),
    ];
    let fields = kinds.map(|(name, kind)| Field {
        name: name.into(),
        path: name.into(),
        kind,
        is_sortable: false,
        is_unnormalized: false,
        is_indexed: true,
        indexes_empty: name == "t",
        indexes_missing: name == "t",
        has_suffix_trie: false,
    });
    Schema { fields: fields.into(), ..Schema::default() }
}

fn dialect(dialect: u8) -> ParseOptions<'static> {
    ParseOptions { dialect, params: PARAMS, ..ParseOptions::default() }
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

fn show_pattern(pattern: &Pattern) -> String {
    match pattern {
        Pattern::Exact(text) => lossy(text),
        Pattern::Prefix(text) => format!("{}*", lossy(text)),
        Pattern::Suffix(text) => format!("*{}", lossy(text)),
        Pattern::Infix(text) => format!("*{}*", lossy(text)),
        Pattern::Wildcard(text) => format!("w'{}'", lossy(text)),
        Pattern::Fuzzy(text, edits) => format!("{}%{edits}", lossy(text)),
    }
}

fn show_target(target: &Target) -> String {
    format!("{} as {}", target.field, target.distance_name.as_deref().map_or("_".into(), lossy))
}

/// Text fields go by name, and other fields by number. A verbatim word ends in `!`.
fn show(node: &Node) -> String {
    let list = |nodes: &[Node]| nodes.iter().map(show).collect::<Vec<_>>().join(" ");
    let clause = match &node.clause {
        Clause::Everything => "*".into(),
        Clause::Nothing => "nothing".into(),
        Clause::Text { fields, pattern, is_verbatim, is_phonetic } => {
            let names = fields.iter().flatten().map(|&id| ["f:", "g:"][usize::from(id)]);
            let phonetic = is_phonetic.map_or(String::new(), |it| format!("/{it}"));
            let verbatim = if *is_verbatim { "!" } else { "" };
            format!("{}{}{verbatim}{phonetic}", names.collect::<String>(), show_pattern(pattern))
        }
        Clause::All { children, proximity: None } => format!("and({})", list(children)),
        Clause::All { children, proximity: Some(near) } => {
            let slop = near.slop.map_or(String::new(), |slop| slop.to_string());
            format!(
                "{}{slop}({})",
                if near.is_ordered { "ordered" } else { "near" },
                list(children)
            )
        }
        Clause::Any(children) => format!("or({})", list(children)),
        Clause::Not(child) => format!("not({})", show(child)),
        Clause::Optional(child) => format!("maybe({})", show(child)),
        Clause::Tag { field, patterns } => {
            format!(
                "{field}{{{}}}",
                patterns.iter().map(show_pattern).collect::<Vec<_>>().join(",")
            )
        }
        Clause::Numeric { field, min, max } => {
            let [min, max] = [min, max].map(|bound| match bound {
                Bound::Included(number) => format!("{number}"),
                Bound::Excluded(number) => format!("({number}"),
                Bound::Unbounded => unreachable!(),
            });
            format!("{field}[{min} {max}]")
        }
        Clause::Geo { field, longitude, latitude, meters } => {
            format!("{field}[{longitude} {latitude} {meters}]")
        }
        Clause::Shape { field, relation, shape } => format!("{field}[{relation:?} {shape}]"),
        Clause::VectorRange { target, radius, epsilon } => {
            format!("range({} {radius} {epsilon:?})", show_target(target))
        }
        Clause::Missing(field) => format!("missing({field})"),
    };
    if node.weight == 1.0 { clause } else { format!("{clause}^{}", node.weight) }
}

fn read(text: &str, options: &ParseOptions) -> String {
    match parse(text.as_bytes(), &schema(), options) {
        Ok(Query { root, nearest: None }) => show(&root),
        Ok(Query { root, nearest: Some(Nearest { target, count, ef_runtime, is_exhaustive }) }) => {
            let policy = if is_exhaustive { " exhaustive" } else { "" };
            format!("{} => {count} of {} {ef_runtime:?}{policy}", show(&root), show_target(&target))
        }
        Err(error) => error.0,
    }
}

/// Each line has a query and, after ` -> `, what it means.
fn check(options: ParseOptions, cases: &str) {
    let cases = cases.trim().lines().map(|line| line.trim().split_once(" -> ").unwrap());
    let wrong: Vec<_> = cases
        .map(|(query, expected)| (query, expected, read(query, &options)))
        .filter(|(_, expected, actual)| expected != actual)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn dialects_agree_on_simple_queries() {
    for number in 1..=4 {
        check(
            dialect(number),
            r#"
            * -> *
            The -> nothing
            Hello, ÉCOLE! -> and(hello école)
            the x | of -> x
            --x ~y -> and(x maybe(y))
            x -information -> and(x not(information))
            ab* *cd *ef* x* -> and(ab* *cd *ef* nothing)
            %x% %%the%% %%%Z%%% -> and(x%1 the%2 z%3)
            @f:"Two words" -> ordered0(f:two! f:words!)
            @g|f:(x|y) -> or(f:g:x f:g:y)
            @f:users\.u\-1* @t:{K\-1} -> and(f:users.u-1* 2{k-1})
            @t:{x\@y\.z | New  York|ab*|*cd|*ef*|the} -> 2{x@y.z,new york,ab*,*cd,*ef*,the}
            @Case\-d:{New York|Ab*} -> 3{New York,Ab*}
            @n:[(3 +inf] @n:[-inf -1.5e2] @n:[(1 inf] -> and(4[(3 inf] 4[-inf -150] 4[(1 inf])
            @n:[(1 1] -> nothing
            @loc:[1.5 -2.5 3 KM] -> 5[1.5 -2.5 3000]
            (x y)=>{$weight: 2; $slop: 1; $inorder: true;} z -> and(ordered1(x y)^2 z)
            @g:x=>{$phonetic: false} -> g:x/false
            ((@t:{x}) (@n:[(3 +inf]))| -(@n:[5 5]) -> or(and(2{x} 4[(3 inf]) not(4[5 5]))
            ((-(@t:{x})) (@n:[-inf 3])) (@t:{1}) -> and(not(2{x}) 4[-inf 3] 2{1})
            ((((@t:{x|y})) (-(@t:{z}))) (@t:{x})) (@t:{True}) -> and(2{x,y} not(2{z}) 2{x} 2{true})
            (((@t:{ab*}))| ((@t:{*bc})))| ((@t:{*cd*})) -> or(2{ab*} 2{*bc} 2{*cd*})
            ( (@f:%x%) | (-@f:"y") ) -> or(f:x%1 not(f:y!))
            @t:{01MB2DBRX} -> 2{01mb2dbrx}
            "#,
        );
    }
}

#[test]
fn dialect_1_has_its_precedence() {
    check(
        dialect(1),
        r#"
        @f:quick fox -> and(f:quick f:fox)
        @f:x y 1 -> and(and(f:x f:y) 1)
        @f:x the y -> and(f:x y)
        @f:x | y -> or(f:x f:y)
        @f:x @g:y -> and(f:x g:y)
        @f:x | @g:y -> or(f:x nothing)
        x y | z w -> or(and(x y) and(z w))
        (x) y | z -> and(x or(y z))
        -x y -> not(and(x y))
        -@t:{x} @n:[1 2] -> not(and(2{x} 4[1 2]))
        -x -y -> and(not(x) not(y))
        ~x -y -> maybe(and(x not(y)))
        x y=>{$weight: 2} -> and(x y)^2
        "x y the z" -> ordered0(x! y! z!)
        @f:'x y' -> and(f:x f:y)
        @t:{x} | y -> 2{x,y}
        @f:(@n:[0 10]) -> 4[0 10]
        @nope:x -> nothing
        @nope:{x} y -> y
        @f:{x} -> nothing
        $word -> SEARCH_SYNTAX Syntax error at offset 0 near word
        "x the y" -> SEARCH_SYNTAX Syntax error at offset 3 near the
        x=>[KNN 1 @v $blob] -> SEARCH_SYNTAX Syntax error at offset 3 near >[
        x (*) -> SEARCH_SYNTAX Syntax error at offset 3 near x
        "#,
    );
}

#[test]
fn dialect_2_has_its_precedence() {
    check(
        dialect(2),
        r#"
        ((*)) -> *
        @f:quick fox -> and(f:quick fox)
        @f:quick fox* -> and(f:quick f:fox*)
        @f:x | y -> or(f:x y)
        @f:x | @g:y -> or(f:x g:y)
        @f:-x @g:y -> and(not(f:x) g:y)
        -(@f:-x) -> f:x
        (x) y | z w -> or(and(x y) and(z w))
        x | y @n:[1 2] -> or(x and(y 4[1 2]))
        x | y | z w @n:[1 2] -> and(or(x y and(z w)) 4[1 2])
        x | y | @t:{z} @n:[1 2] -> or(x y and(2{z} 4[1 2]))
        -x y -> and(not(x) y)
        -x 1 -> not(and(x 1!))
        ~x y -> and(maybe(x) y)
        x y=>{$weight: 2} -> and(x y^2)
        x (y z) -> and(x y z)
        @t:{x} | y -> or(2{x} y)
        @f:(x | y) => { $weight: 2.0 } (@t:{x}) -> and(or(f:x f:y)^2 2{x})
        (((@t:{x\-y|z\ w} @n:[(3 +inf]) | (@f:(eng*) (-@t:{x})))) -> or(and(2{x-y,z w} 4[(3 inf]) and(f:eng* not(2{x})))
        ((@loc:[1.5 2.5 3 km] @f:("two words")) ismissing(@t)) -> and(5[1.5 2.5 3000] ordered0(f:two! f:words!) missing(2))
        "#,
    );
}

#[test]
fn dialect_2_has_more_clauses() {
    check(
        dialect(2),
        r#"
        @f:("lc-docs") -> ordered0(f:lc! f:docs!)
        @f:("users\.u\-1") -> f:users.u-1!
        'the $word' -> ordered0(the! $word!)
        $word $k $word* -> and(the word 3! the word*)
        w'A?\*\'*' "X y"* -> and(w'a?\*'*' x y*)
        @t:{"X@y.z" | $word | to be | ""} -> 2{x@y.z,the word,to be,}
        @n:[5] @n:[-$k $open] -> and(4[5 5] 4[-3 (3])
        @n==1 @n != $k @n>2 @n<=-4 -> and(4[1 1] not(4[3 3]) 4[(2 inf] 4[-inf -4])
        @loc:[$k 2 1 $unit] -> 5[3 2 1609.34]
        @shape:[within $wkt] -> 6[Within POINT(1 2)]
        *=>[KNN 3 @flat $blob] -> * => 3 of 8 as __flat_score None
        (@n:[(1 +inf])=>[KNN $k @v $blob AS n] -> 4[(1 inf] => 3 of 7 as n None
        (~@f:(x | y))=>[knn 1 @v $blob HYBRID_POLICY BATCHES BATCH_SIZE 5 EF_RUNTIME $k as D] -> maybe(or(f:x f:y)) => 1 of 7 as D Some(3)
        @f:x=>[KNN 1 @v $blob]=>{$yield_distance_as: d; $hybrid_policy: adhoc_bf} -> f:x => 1 of 7 as d None exhaustive
        @v:[VECTOR_RANGE $k $blob]=>{$YIELD_DISTANCE_AS: d; $EPSILON: 0.02} (@t:{x}) -> and(range(7 as d 3 Some(0.02)) 2{x})
        (@flat:[VECTOR_RANGE 2.0 $blob] x) -> and(range(8 as _ 2 None) x)
        "#,
    );
}

#[test]
fn errors_name_their_cause() {
    check(
        dialect(2),
        r#"
        x (y -> SEARCH_SYNTAX Syntax error at offset 3 near y
        x * -> SEARCH_SYNTAX Syntax error at offset 2 near x
        @f:(@n:[0 10]) -> SEARCH_SYNTAX Syntax error at offset 4 near n
        x y=>[KNN 1 @v $blob] -> SEARCH_SYNTAX Syntax error at offset 5 near >[
        x @nope:y -> SEARCH_SYNTAX Unknown field at offset 2 near nope
        @t:x -> SEARCH_SYNTAX Expected a TEXT field at offset 0 near t
        @f:[1 2] -> SEARCH_SYNTAX Expected a NUMERIC field at offset 0 near f
        ismissing(@f) -> SEARCH_SYNTAX 'ismissing' requires defining the field with 'INDEXMISSING' at offset 10 near f
        @f:"" -> SEARCH_SYNTAX Use `INDEXEMPTY` in field creation in order to index and query for empty strings
        $nope -> SEARCH_PARAM_NOT_FOUND Parameter not found `nope`
        @n:[1 $word] -> SEARCH_PARSE_ARGS Bad upper range: The Word
        @n:[2 1] -> SEARCH_SYNTAX Invalid numeric range (min > max): @n:[2.000000 1.000000]
        @n>$unit -> SEARCH_NUMERIC_VALUE_INVALID Invalid numeric value (MI) for parameter `unit`
        @loc:[1 91 1 m] -> SEARCH_SYNTAX Invalid GeoFilter lat/lon
        @loc:[1 2 3 yd] -> SEARCH_SYNTAX Invalid GeoFilter unit
        x=>{$weight: -1} -> SEARCH_SYNTAX Invalid value (-1) for `weight`
        x=>{$epsilon: 1} -> SEARCH_OPTION_INVALID Invalid attribute epsilon
        @f:x=>{$phonetic: true} -> SEARCH_QUERY_BAD field does not support phonetics
        *=>[KNN 1 @v $k] -> SEARCH_QUERY_BAD Error parsing vector similarity query: query vector blob size (1) does not match index's expected size (8).
        *=>[KNN 1 @flat $blob EF_RUNTIME 5] -> SEARCH_OPTION_INVALID Invalid option (Error parsing vector similarity parameters)
        *=>[KNN 1 @v $blob BATCH_SIZE 5] -> SEARCH_HYBRID_ATTR_NON_HYBRID hybrid query attributes were sent for a non-hybrid query (Error parsing vector similarity parameters)
        *=>[KNN 1 @v $blob AS x]=>{$yield_distance_as: y} -> SEARCH_FIELD_DUP Distance field was specified twice for vector query: x and y
        "#,
    );
}

#[test]
fn options_reach_every_word() {
    let options = dialect(2);
    check(
        ParseOptions { keeps_stop_words: true, is_verbatim: true, ..options },
        "the x -> and(the! x!)",
    );
    check(ParseOptions { fields: Some(&[1]), ..options }, "x @f:y @f|g:z -> and(g:x nothing g:z)");
    check(ParseOptions { min_prefix: 1, ..options }, "x* @t:{y*} -> and(x* 2{y*})");
    check(
        ParseOptions { slop: Some(2), ..options },
        r#"x y | (z w)=>{$slop: 1} | "u v" -> or(near2(x y) near1(z w) ordered0(u! v!))"#,
    );
    check(ParseOptions { is_ordered: true, ..options }, "x y zz* -> ordered(x y zz*)");
}

#[test]
fn explanations_have_redis_layout() {
    let explained = |text: &str| {
        let stem = |word: &[u8], _: Option<&[u16]>, _| vec![[b"+", word].concat()];
        lossy(&explain(text.as_bytes(), &schema(), &dialect(2), &stem).unwrap())
    };
    assert_eq!(explained("*"), "<WILDCARD>\n");
    assert_eq!(explained("the"), "<empty>\n");
    assert_eq!(
        explained(r#"(@f|g:x -"y z" @t:{u|vw*} @n:[(0 inf])=>{$slop: 1}=>[KNN 2 @v $blob EF_RUNTIME $k]"#),
        "\
VECTOR {
  INTERSECT {
    @f|g:UNION {
      @f|g:x
      @f|g:+x(expanded)
    }
    NOT{
      EXACT {
        y
        z
      }
    }
    TAG:@t {
      u
      PREFIX{vw*}
    }
    NUMERIC {0.000000 < @n <= inf}
  } => { $slop: 1; $inorder: false; }
} => {K=2 nearest vectors to `$blob` in vector index associated with field @v, EF_RUNTIME = 3, yields distance as `__v_score`}
"
    );
}

#[test]
fn the_deepest_queries_fit_a_small_stack() {
    let check = || {
        for options in [dialect(1), dialect(2)] {
            for (open, close) in
                [("(", ")"), ("~", ""), ("~(", ")"), ("(", "|(y))(z)"), ("(y)|(", ")"), ("@f:", "")]
            {
                let nested = |depth| format!("{}x{}", open.repeat(depth), close.repeat(depth));
                let fits = |depth| {
                    explain(nested(depth).as_bytes(), &schema(), &options, &|_, _, _| Vec::new())
                        .is_ok()
                };
                let deepest = (1..=MAX_DEPTH).rev().find(|&depth| fits(depth));
                let is_legal = open != "@f:" || options.dialect == 1;
                assert!(deepest >= Some(MAX_DEPTH / 3) || !is_legal, "{open}: {deepest:?}");
                assert!(!fits(100_000));
            }
        }
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn size_is_limited() {
    let tags = |count| format!("@t:{{{}x}}", "x|".repeat(count));
    assert!(read(&tags(10_000), &dialect(2)).starts_with("2{x,x,"));
    assert_eq!(
        read(&tags(MAX_TERMS), &dialect(2)),
        "SEARCH_LIMIT_OVER The query has more than 250000 terms"
    );

    let big = vec![b'1'; MAX_SIZE / 2];
    let options = ParseOptions { params: &[(b"big", &big)], ..dialect(2) };
    let refusal = read("@shape:[within $big] @shape:[within $big]", &options);
    assert_eq!(refusal, "SEARCH_LIMIT_OVER The query and its parameters exceed 33554432 bytes");
    assert!(
        read(&format!("{}*", "x".repeat(1025)), &options)
            .starts_with("SEARCH_LIMIT_OVER PREFIX query")
    );
}

#[test]
fn no_jumble_of_tokens_causes_a_panic() {
    let pieces = r#"x|the|1|-2.5e|inf|"|'|w'|\|@f|@t|@n|@v|@loc|:|:{|:[|{|}|[|]|(|)|-|~|*|%|=>|;|>=|$k|$blob|$weight|é|KNN|AS|ismissing| | "#;
    let pieces: Vec<&[u8]> =
        pieces.split('|').map(str::as_bytes).chain([&b"|"[..], b"\xff", b"\0"]).collect();
    let (schema, mut random, mut accepted) = (schema(), fastrand::Rng::with_seed(1), 0);
    for _ in 0..30_000 {
        let text: Vec<u8> = (0..random.usize(..8))
            .flat_map(|_| *random.choice(&pieces).unwrap())
            .copied()
            .collect();
        accepted += usize::from(
            explain(&text, &schema, &dialect(random.u8(1..=2)), &|_, _, _| Vec::new()).is_ok(),
        );
    }
    assert!(accepted > 3000, "{accepted}");
}

#[test]
fn documents_and_queries_have_the_same_words() {
    let text = r"Users\.u\-1, snake_case  İ.back\\slash-ΟΔΟΣ\ 2";
    let terms: Vec<_> = words::split(text.as_bytes())
        .map(|it| lossy(&words::normalize(&text.as_bytes()[it])))
        .collect();
    assert_eq!(terms, ["users.u-1", "snake_case", "i\u{307}", "back\\slash", "οδοσ 2"]);
    assert_eq!(
        read(&format!("\"{text}\""), &dialect(2)),
        format!("ordered0({}!)", terms.join("! "))
    );
    assert!(words::STOP_WORDS.is_sorted());
    assert!(words::STOP_WORDS.iter().all(|word| words::is_stop_word(&schema(), word.as_bytes())));
}
