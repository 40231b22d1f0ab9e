//! FT.AGGREGATE and FT.CURSOR, as a client sees them.

use std::cell::Cell;

use slotwise_config::Settings;
use slotwise_engine::testing::TestEngine;
use slotwise_engine::{Caller, Info, Platform};
use slotwise_resp::{Protocol, Reply, split_words};

thread_local!(static MILLIS: Cell<u64> = const { Cell::new(0) });

/// A platform whose clock shows `MILLIS`.
struct Clocked;

impl Platform for Clocked {
    fn dispose(&self, _: Box<dyn Send>) {}
    fn report(&self, _: &mut Info) {}
    fn reconfigure(&self, _: &Settings) {}
    fn nanos(&self) -> u64 {
        MILLIS.get() * 1_000_000
    }
}

fn engine(lines: &[&str]) -> TestEngine {
    let modules = [&crate::MODULE, &slotwise_json::MODULE];
    let mut engine = TestEngine::on(Box::new(Clocked), slotwise_commands::FAMILIES, &modules);
    lines.iter().for_each(|line| assert!(!engine.run(line).starts_with('-'), "{line}"));
    engine
}

fn fruit() -> TestEngine {
    engine(&[
        "FT.CREATE i SCORE_FIELD rank SCHEMA name TEXT SORTABLE note TEXT kind TAG price NUMERIC at GEO SORTABLE",
        "HSET a name Gala note 'Running sweet apples' kind apple price 2.50 at 1,0 rank 0.5",
        "HSET b name Fuji note sweet kind apple price 10",
        "HSET c name Bosc kind pear price 9",
    ])
}

/// The reply without the lengths of its strings.
fn run_in(engine: &mut TestEngine, protocol: Protocol, line: &str) -> String {
    let words = split_words(line.as_bytes()).unwrap();
    let (args, mut reply) = (Vec::from_iter(words.iter().map(Vec::as_slice)), Reply::new(protocol));
    engine.with_context(|ctx| {
        let ctx = &mut **ctx;
        ctx.set_caller(Caller { protocol, ..ctx.caller() });
        ctx.call(ctx.server().commands().resolve(&args).ok().unwrap(), &args, &mut reply);
    });
    let reply = String::from_utf8(reply.into_bytes()).unwrap();
    let is_length = |line: &str| line.strip_prefix('$').is_some_and(|it| it.parse::<u32>().is_ok());
    Vec::from_iter(reply.lines().filter(|line| !is_length(line))).join(" ")
}

fn run(engine: &mut TestEngine, line: &str) -> String {
    run_in(engine, Protocol::Resp2, line)
}

#[track_caller]
fn check(engine: &mut TestEngine, cases: &[(&str, &str)]) {
    for (rest, expected) in cases {
        assert_eq!(run(engine, &format!("FT.AGGREGATE i {rest}")), *expected, "{rest}");
    }
}

#[test]
fn values_come_from_the_index_or_from_the_key() {
    #[rustfmt::skip]
    check(&mut fruit(), &[
        ("*", "*4 :3 *0 *0 *0"),
        ("* SORTBY 1 @name MAX 1", "*2 :3 *2 name bosc"),
        ("* SORTBY 1 @name MAX 1 LOAD 2 name __key", "*2 :3 *4 name Bosc __key c"),
        ("* LOAD 1 price SORTBY 1 @price", "*4 :3 *2 price 2.5 *2 price 9 *2 price 10"),
        ("gala LOAD *", "*2 :1 *10 name Gala note Running sweet apples kind apple price 2.50 at 1,0"),
        ("gala APPLY 'geodistance(@at, 0, 0)' AS m", "*2 :1 *4 at 1,0 m 111226.3"),
        ("'run sweet' APPLY matched_terms() AS t", "*2 :1 *2 t *2 running sweet"),
        ("sweet GROUPBY 1 @kind REDUCE AVG 1 price AS p", "*2 :1 *4 kind apple p 6.25"),
        ("sweet ADDSCORES SCORER DOCSCORE", "*3 :2 *2 __score 1 *2 __score 0.5"),
        ("sweet ADDSCORES SCORER BM25STD.NORM FILTER @__score==1 LOAD 1 __key", "*2 :1 *4 __score 1 __key b"),
        ("* RETURN 1 name", "-SEARCH_PARSE_ARGS RETURN is not supported on FT.AGGREGATE"),
        ("* LIMIT 0 1 GROUP", "-SEARCH_ARG_UNRECOGNIZED Unknown argument `GROUP` at position 4 for <main>"),
    ]);
}

#[test]
fn a_path_shows_all_its_matches_from_dialect_3_on() {
    let engine = &mut engine(&[
        "FT.CREATE i ON JSON SCHEMA $.n[*] AS n NUMERIC",
        r#"JSON.SET a $ '{"n":[9,1.5],"o":{"t":true}}'"#,
        r#"JSON.SET b $ '{"n":[10]}'"#,
    ]);
    #[rustfmt::skip]
    check(engine, &[
        ("* LOAD 4 n $.o AS o LIMIT 0 1", r#"*2 :2 *4 n 9 o {"t":true}"#),
        ("* LOAD * LIMIT 1 1", r#"*2 :2 *2 $ {"n":[10]}"#),
        ("* SORTBY 1 @n APPLY @n+1 AS m DIALECT 3", "*3 :2 *4 n [9,1.5] m 10 *4 n [10] m 11"),
    ]);
    assert_eq!(
        run_in(engine, Protocol::Resp3, "FT.AGGREGATE i * LOAD 2 n $.o LIMIT 0 1 FORMAT EXPAND"),
        "%5 +attributes *0 +format +EXPAND +results *1 %2 +extra_attributes %2 n *2 :9 ,1.5 $.o *1 %1 t :1 \
         +values *0 +total_results :2 +warning *0"
    );
}

#[test]
fn steps_see_only_the_nearest_of_a_knn_query() {
    let engine = &mut engine(&[
        "FT.CREATE i SCHEMA v VECTOR FLAT 6 TYPE UINT8 DIM 1 DISTANCE_METRIC L2",
        "HSET a v 9",
        "HSET b v 3",
        "HSET c v 0",
    ]);
    let query = "'*=>[KNN 2 @v $v AS d]' PARAMS 2 v 1 DIALECT 2";
    assert_eq!(run(engine, &format!("FT.AGGREGATE i {query}")), "*3 :2 *2 d 1 *2 d 4");
    let reply = run(engine, &format!("FT.AGGREGATE i {query} GROUPBY 0 REDUCE SUM 1 d AS s"));
    assert_eq!(reply, "*2 :1 *2 s 5");
}

/// The rows of a reply, and its cursor.
fn page(reply: String) -> (String, String) {
    let (rows, id) = reply.rsplit_once(" :").unwrap();
    (rows.into(), id.into())
}

#[test]
fn a_cursor_gives_the_rows_as_they_were_in_either_protocol() {
    let engine = &mut fruit();
    let steps = "LOAD 1 __key APPLY split(@name) AS s APPLY NULL AS n WITHCURSOR COUNT 1";
    let (rows, id) = page(run(engine, &format!("FT.AGGREGATE i * {steps}")));
    assert_eq!(rows, "*2 *2 :3 *8 __key a name gala s *1 gala n $-1");
    engine.run("DEL b c");
    assert_eq!(
        run_in(engine, Protocol::Resp3, &format!("FT.CURSOR READ i {id}")),
        format!(
            "*2 %5 +attributes *0 +format +STRING +results *1 %2 +extra_attributes \
             %4 __key b name fuji s *1 fuji n _ +values *0 +total_results :3 +warning *0 :{id}"
        )
    );
    let read = &format!("FT.CURSOR READ i {id} COUNT 5");
    assert_eq!(run(engine, read), "*2 *2 :3 *8 __key c name bosc s *1 bosc n $-1 :0");
    assert_eq!(run(engine, read), format!("-Cursor not found, id: {id}"));
    assert_eq!(run(engine, "FT.AGGREGATE i none WITHCURSOR"), "*2 *1 :0 :0");
}

#[test]
fn cursors_are_bounded_in_number_and_in_idle_time() {
    let engine = &mut fruit();
    let open = "FT.AGGREGATE i * WITHCURSOR COUNT 1 MAXIDLE 100";
    let ids = Vec::from_iter((0..128).map(|_| page(run(engine, open)).1));
    assert!(run(engine, open).contains("INDEX_CURSOR_LIMIT of 128"));
    assert!(run(engine, "FT.INFO i").contains("index_total :128"));
    assert_eq!(run(engine, &format!("FT.CURSOR DEL i {}", ids[0])), "+OK");
    assert_eq!(run(engine, &format!("FT.CURSOR DEL i {}", ids[0])), "-Cursor does not exist");
    MILLIS.set(100);
    assert_eq!(page(run(engine, &format!("FT.CURSOR READ i {}", ids[1]))).1, ids[1]);
    MILLIS.set(101);
    assert!(run(engine, &format!("FT.CURSOR READ i {}", ids[2])).starts_with("-Cursor not found"));
    assert_eq!(run(engine, "FT.CURSOR GC i"), ":126");
    engine.run("FT.DROPINDEX i");
    assert!(run(engine, &format!("FT.CURSOR READ i {}", ids[1])).contains("was dropped"));
}
