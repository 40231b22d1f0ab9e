use slotwise_engine::module::Moment;
use slotwise_engine::rdb::{load_module_state, recreate_module_states, save_module_states};
use slotwise_engine::testing::TestEngine;
use slotwise_resp::{Parser, Protocol, Reply};

use crate::definition::Definition;
use crate::{catalog, drop_idle_indexes, has_idle_indexes};

fn engine(lines: &str) -> TestEngine {
    let modules = [&crate::MODULE, &slotwise_json::MODULE];
    let mut engine = TestEngine::new(slotwise_commands::FAMILIES, &modules);
    run(&mut engine, lines);
    engine
}

#[track_caller]
fn run(engine: &mut TestEngine, lines: &str) {
    for line in lines.split(';').map(str::trim).filter(|line| !line.is_empty()) {
        let reply = engine.run(line);
        assert!(!reply.starts_with('-'), "{line}: {reply}");
    }
}

/// The keys that match, in order.
#[track_caller]
fn found(engine: &mut TestEngine, index: &str, query: &str) -> String {
    let reply =
        engine.run(&format!("FT.SEARCH {index} '{query}' NOCONTENT LIMIT 0 9999 DIALECT 2"));
    assert!(reply.starts_with('*'), "{reply}");
    let mut keys: Vec<_> = reply.split(' ').skip(2).filter(|word| !word.starts_with('$')).collect();
    keys.sort_unstable();
    keys.join(" ")
}

/// What follows the first `name` in FT.INFO.
fn info(engine: &mut TestEngine, index: &str, name: &str) -> String {
    let reply = engine.run(&format!("FT.INFO {index}"));
    let (_, rest) = reply.split_once(&format!("+{name} ")).unwrap_or_else(|| panic!("{reply}"));
    rest.split(' ').find(|word| !word.starts_with('$')).unwrap().into()
}

fn definitions(engine: &mut TestEngine) -> (Vec<Definition>, String) {
    let mut all = Default::default();
    engine.with_context(|ctx| {
        let entries = catalog::entries(ctx.server());
        let definitions = entries.indexes.values().map(|index| index.definition.clone());
        all = (definitions.collect(), format!("{:?}", entries.aliases));
    });
    all
}

const EVERY_OPTION: &str = "
    FT.CREATE plain SCHEMA t TEXT;
    FT.ALTER plain SCHEMA ADD weight NUMERIC SORTABLE;
    FT.ALTER plain SCHEMA ADD sortable GEO INDEXMISSING;
    FT.CREATE hashes PREFIX 2 a: b: FILTER @n>1 LANGUAGE german LANGUAGE_FIELD l SCORE 0.25 SCORE_FIELD s
        PAYLOAD_FIELD p MAXTEXTFIELDS TEMPORARY 90 NOHL NOFREQS STOPWORDS 2 Der die SKIPINITIALSCAN ASYNC
        INDEXALL ENABLE SCHEMA t AS title TEXT NOSTEM WEIGHT 2.5 PHONETIC dm:fr WITHSUFFIXTRIE INDEXEMPTY
        SORTABLE UNF u TEXT SORTABLE NOINDEX t TAG SEPARATOR | CASESENSITIVE INDEXMISSING SORTABLE
        flat GEOSHAPE FLAT round GEOSHAPE
        v VECTOR FLAT 8 TYPE int8 DIM 3 DISTANCE_METRIC IP BLOCK_SIZE 9 INDEXMISSING
        w VECTOR SVS-VAMANA 10 TYPE FLOAT16 DIM 8 DISTANCE_METRIC L2 COMPRESSION LeanVec4x8 EPSILON 0.5;
    FT.CREATE documents ON JSON NOOFFSETS NOFIELDS STOPWORDS 0 SCHEMA $.a[*] AS a TEXT $.b AS b TAG SORTABLE
        $.v[*] AS v VECTOR HNSW 10 TYPE BFLOAT16 DIM 2 DISTANCE_METRIC COSINE M 5 EF_RUNTIME 7;
    FT.SYNUPDATE hashes 1 Big large; FT.SYNUPDATE hashes 2 big great;
    FT.ALIASADD all plain; FT.ALIASADD later documents; FT.CREATE later SCHEMA n NUMERIC";

fn saved(engine: &mut TestEngine) -> Vec<u8> {
    let mut state = Vec::new();
    engine.with_context(|ctx| save_module_states(ctx, Moment::BeforeKeys, &mut state));
    state
}

/// Whether the state loads, in place of all that the engine has.
fn loads(engine: &mut TestEngine, state: &[u8]) -> bool {
    let mut is_loaded = false;
    engine.with_context(|ctx| {
        ctx.global().clear();
        // The first byte is the opcode.
        is_loaded = load_module_state(ctx, &state[1..], 0).is_ok();
    });
    is_loaded
}

#[test]
fn definitions_come_back_from_a_snapshot_a_log_and_a_rewritten_log() {
    let original = &mut engine(EVERY_OPTION);
    let expected = definitions(original);
    let copy = &mut engine("FT.CREATE earlier SCHEMA t TAG");
    assert!(loads(copy, &saved(original)));
    assert_eq!(definitions(copy), expected);

    let replica = &mut engine("");
    original.take_log().iter().for_each(|line| replica.replay(line));
    assert_eq!(definitions(replica), expected);

    let (mut commands, rewritten) = (Reply::default(), &mut engine(""));
    original.with_context(|ctx| recreate_module_states(ctx.server(), &mut commands));
    let mut rest = commands.as_bytes();
    while !rest.is_empty() {
        let mut args = Vec::new();
        rest = &rest[Parser::default().parse(rest, usize::MAX, &mut args).unwrap().unwrap().len..];
        rewritten.replay(str::from_utf8(&args.join(&b' ')).unwrap());
    }
    assert_eq!(definitions(rewritten), expected);
    assert!(saved(&mut engine("")).is_empty());
}

#[test]
fn a_damaged_definition_is_refused_or_works() {
    let copy = &mut engine(EVERY_OPTION);
    let state = saved(copy);
    let (mut rng, mut refusals) = (fastrand::Rng::with_seed(0), 0);
    for _ in 0..300 {
        let mut damaged = state.clone();
        damaged[rng.usize(1..state.len())] ^= 1 << rng.u8(..8);
        if !loads(copy, &damaged) {
            refusals += 1;
            continue;
        }
        run(copy, r#"HSET a:1 n 2 t big v abc w 0123456789abcdef; JSON.SET j $ '{"v":[[1,2]]}'"#);
        for definition in definitions(copy).0 {
            assert!(copy.call(&[b"FT.INFO", &definition.name], Protocol::Resp3).starts_with(b"%"));
        }
    }
    assert!((1..300).contains(&refusals));
}

#[test]
fn changes_are_propagated_as_redis_propagates_them() {
    let engine = &mut engine(
        "HSET a t x; FT.CREATE i SCHEMA t TEXT; FT.ALTER i SCHEMA ADD n NUMERIC; FT.ALIASADD j i;
        FT.ALIASUPDATE k i; FT.ALIASDEL k; FT.SYNUPDATE j 1 a b; FT._CREATEIFNX i SCHEMA u TAG;
        FT.DROPINDEX j DD; FT._DROPINDEXIFX i",
    );
    let expected = [
        "HSET a t x",
        "_FT._CREATEIFNX i SCHEMA t TEXT",
        "_FT._ALTERIFNX i SCHEMA ADD n NUMERIC",
        "_FT._ALIASADDIFNX j i",
        "FT.ALIASUPDATE k i",
        "_FT._ALIASDELIFX k",
        "FT.SYNUPDATE j 1 a b",
        "_FT._DROPINDEXIFX i _FORCEKEEPDOCS",
        "DEL a",
    ];
    assert_eq!(engine.take_log(), expected);
    assert_eq!(engine.run("FT.INFO j"), "-SEARCH_INDEX_NOT_FOUND Index not found: j");
}

#[test]
fn a_refused_definition_changes_nothing() {
    let engine = &mut engine("FT.CREATE i SCHEMA t TEXT; FT.ALIASADD j i");
    let before = definitions(engine);
    engine.take_log();
    let texts = |count| String::from_iter((0..count).map(|it| format!(" t{it} TEXT")));
    let vector = "FT.CREATE x SCHEMA v VECTOR";
    for (line, error) in [
        ("FT.CREATE i SCHEMA t TEXT", "Index already exists"),
        ("FT.CREATE x ON SET SCHEMA t TEXT", "Invalid rule type: SET"),
        ("FT.CREATE x PREFIX 9 a SCHEMA t", "Bad arguments for PREFIX"),
        ("FT.CREATE x SCORE 2 SCHEMA t TEXT", "Invalid score"),
        ("FT.CREATE x FILTER (( SCHEMA t TEXT", "SEARCH_"),
        ("FT.CREATE x NOHL NOHL NOHL", "No schema found"),
        ("FT.CREATE x SCHEMA t TEXT t TAG", "Duplicate field in schema - t"),
        ("FT.CREATE x SCHEMA t TAG SEPARATOR ab", "single character"),
        ("FT.CREATE x SCHEMA t TAG INDEXMISSING NOINDEX", "both `NOINDEX` and `INDEXMISSING`"),
        ("FT.CREATE x ON JSON SCHEMA $.[ AS t TEXT", "Invalid JSONPath"),
        (&format!("FT.CREATE x SCHEMA{}", texts(129)), "limited to 128 TEXT fields"),
        (&format!("{vector} FLAT 4 TYPE FLOAT32 DIM 2"), "without specifying DISTANCE_METRIC"),
        (&format!("{vector} HNSW 2 DIM 65537"), "index `DIM`: Value is outside acceptable bounds"),
        (&format!("{vector} FLAT 2 M 4"), "Bad arguments for algorithm FLAT: M"),
        ("FT.ALTER i SCHEMA ADD n NUMERIC t TEXT", "Duplicate field in schema - t"),
        (&format!("FT.ALTER i SCHEMA ADD{}", texts(32)), "Cannot add more fields"),
        ("FT.ALIASADD j i", "Alias already exists"),
        ("FT.ALIASADD i i", "conflicts with an existing index name"),
        ("FT.ALIASUPDATE j nothing", "Unknown index name"),
        ("FT.ALIASDEL i", "Alias does not exist"),
        ("FT.DROPINDEX i KEEPDOCS", "Unknown argument"),
    ] {
        let reply = engine.run(line);
        assert!(reply.starts_with('-') && reply.contains(error), "{line}: {reply}");
    }
    assert_eq!((definitions(engine), engine.take_log()), (before, Vec::new()));
}

#[test]
fn an_index_has_the_keys_of_its_type_prefixes_and_filter() {
    let engine = &mut engine(
        r#"HSET a1 n 5; HSET ab n 1; HSET b n 5; HSET c1 n 7; HSET d n 5; SET a2 x; JSON.SET a3 $ '{"n":5}';
        FT.CREATE i PREFIX 3 c ab a FILTER '@n > 2 && @__key != "c2"' SCHEMA n NUMERIC; HSET c2 n 9;
        FT.CREATE j ON JSON FILTER '@n == 5' SCHEMA $.n AS n NUMERIC"#,
    );
    assert_eq!((found(engine, "i", "*"), found(engine, "j", "*")), ("a1 c1".into(), "a3".into()));
    run(engine, "HSET ab n 3; HINCRBY a1 n -4; RENAME c1 x; JSON.NUMINCRBY a3 n 1");
    assert_eq!((found(engine, "i", "*"), found(engine, "j", "*")), ("ab".into(), "".into()));
}

#[test]
fn a_json_value_must_suit_its_field() {
    let engine = &mut engine(
        "FT.CREATE i ON JSON SCHEMA $.t AS t TAG $.n AS n NUMERIC
        $.v AS v VECTOR FLAT 6 TYPE FLOAT32 DIM 2 DISTANCE_METRIC L2",
    );
    let good =
        [r#""t":true"#, r#""t":["a,b",null,"c"]"#, r#""n":[1,2.5],"t":null"#, r#""v":[1,0.5]"#];
    let bad =
        [r#""t":1"#, r#""t":{}"#, r#""n":"1""#, r#""n":[true]"#, r#""v":[1]"#, r#""v":[[1,2]]"#];
    for (number, members) in good.iter().chain(&bad).enumerate() {
        run(engine, &format!("JSON.SET {number} $ '{{{members}}}'"));
    }
    assert_eq!(found(engine, "i", "*"), "0 1 2 3");
    assert_eq!(found(engine, "i", r"@t:{true} | @t:{a\,b} | @n:[2 3]"), "0 1 2");
    assert_eq!(info(engine, "i", "hash_indexing_failures"), ":6");
    assert_eq!(info(engine, "i", "last indexing error key"), "9");
    run(engine, "JSON.SET 0 $.t 7");
    assert_eq!(found(engine, "i", "*"), "1 2 3");
}

#[test]
fn writes_are_indexed_at_once_while_a_backfill_runs_or_after_one_is_skipped() {
    let engine = &mut engine("");
    (0..3000).for_each(|key| run(engine, &format!("HSET {key} t old")));
    run(engine, "FT.CREATE all SCHEMA t TAG; FT.ALTER all SKIPINITIALSCAN SCHEMA ADD n NUMERIC");
    let progress: f64 = info(engine, "all", "percent_indexed").parse().unwrap();
    assert!((0.1..0.6).contains(&progress), "{progress}");
    run(engine, "FT.CREATE none SKIPINITIALSCAN SCHEMA t TAG");
    assert_eq!(
        (info(engine, "all", "indexing"), info(engine, "none", "indexing")),
        (":1".into(), ":0".into())
    );

    (10..30).for_each(|key| run(engine, &format!("HSET {key} t new")));
    (12..30).for_each(|key| run(engine, &format!("DEL {key}")));
    assert_eq!(
        (found(engine, "all", "@t:{new}"), found(engine, "none", "*")),
        ("10 11".into(), "10 11".into())
    );
    engine.cron();
    run(engine, "HSET 50 t new");
    assert_eq!(found(engine, "none", "*"), "10 11 50");
    assert_eq!(
        (info(engine, "all", "num_docs"), info(engine, "all", "percent_indexed")),
        (":2982".into(), "1".into())
    );
}

#[test]
fn a_step_of_a_backfill_takes_fewer_documents_if_they_are_long() {
    let (engine, text) = (&mut engine(""), "x".repeat(20_000));
    (0..100).for_each(|key| run(engine, &format!("HSET {key} t {text}")));
    run(engine, "FT.CREATE i SCHEMA t TAG");
    assert_eq!(info(engine, "i", "indexing"), ":1");
}

#[test]
fn dropping_the_documents_includes_those_that_a_backfill_has_not_reached() {
    let engine = &mut engine("SET k text; HSET other n 1");
    (0..1000).for_each(|key| {
        run(engine, &format!("HSET k{key} n 1; HSET kbad{key} n x; HSET kzero{key} n 0"));
    });
    run(engine, "FT.CREATE i PREFIX 1 k FILTER @n!=0 SCHEMA n NUMERIC");
    assert_eq!(info(engine, "i", "indexing"), ":1");
    run(engine, "FT.DROPINDEX i DD");
    assert_eq!(engine.run("DBSIZE"), ":2002");
}

#[test]
fn old_documents_gain_new_fields_and_synonyms() {
    let engine = &mut engine("FT.CREATE i SCHEMA t TEXT; HSET a t big n 1; HSET b t small n 2");
    run(engine, "FT.ALTER i SCHEMA ADD n NUMERIC; FT.SYNUPDATE i g Big large");
    assert_eq!(
        (found(engine, "i", "@n:[2 2]"), found(engine, "i", "large")),
        ("b".into(), "a".into())
    );
    assert_eq!(engine.run("FT.SYNDUMP i"), "*4 $3 big *1 $1 g $5 large *1 $1 g");
}

#[test]
fn a_field_stops_matching_as_it_expires() {
    let engine = &mut engine(
        "FT.CREATE i SCHEMA t TAG INDEXMISSING u TAG; HSET a t x u y; HSET b t x; HSET c t x;
        HPEXPIRE a 10 FIELDS 1 t; HPEXPIRE a 20 FIELDS 1 u; HPEXPIRE b 10 FIELDS 1 t; HPERSIST b FIELDS 1 t;
        HSETEX d PX 5 FIELDS 1 other x; HSETEX d PX 10 FIELDS 1 further x",
    );
    engine.now += 10;
    assert_eq!(found(engine, "i", "@t:{x}"), "a b c");
    engine.now += 1;
    assert_eq!(
        (found(engine, "i", "@t:{x}"), found(engine, "i", "ismissing(@t)")),
        ("b c".into(), "a".into())
    );
    engine.now += 10;
    assert_eq!(
        (found(engine, "i", "*"), engine.run("FT.TAGVALS i u")),
        ("b c".into(), "*0".into())
    );
}

#[test]
fn indexes_stay_with_database_0_until_it_is_flushed() {
    let engine =
        &mut engine("FT.CREATE i SCHEMA t TAG; HSET a t x; HSET b t x; MOVE b 1; SWAPDB 1 0");
    assert_eq!(found(engine, "i", "@t:{x}"), "b");
    let mut in_database_1 = |line: &str| {
        let (args, mut reply) =
            (Vec::from_iter(line.split(' ').map(str::as_bytes)), Reply::default());
        engine.with_context(|ctx| {
            let command = ctx.server().commands().resolve(&args).ok().unwrap();
            ctx.in_database(1, |ctx| ctx.call(command, &args, &mut reply));
        });
        String::from_utf8(reply.into_bytes()).unwrap()
    };
    assert!(
        in_database_1("FT.CREATE j SCHEMA t TAG").starts_with("-Cannot create index on db != 0")
    );
    assert_eq!(in_database_1("HSET c t y"), ":1\r\n");
    assert_eq!(in_database_1("FT.TAGVALS i t"), "*1\r\n$1\r\nx\r\n");
    assert_eq!(in_database_1("FLUSHDB"), "+OK\r\n");
    assert_eq!(engine.run("FT._LIST"), "*1 +i");
    run(engine, "FLUSHDB");
    assert_eq!(engine.run("FT._LIST"), "*0");
}

#[test]
fn a_temporary_index_goes_with_its_documents_once_it_is_idle() {
    let engine = &mut engine("FT.CREATE i PREFIX 1 a TEMPORARY 2 SCHEMA t TAG; HSET b t x");
    let wait = |engine: &mut TestEngine, millis| {
        engine.now += millis;
        engine.with_context(|ctx| {
            if has_idle_indexes(ctx.server(), ctx.now()) {
                drop_idle_indexes(&mut ctx.global());
            }
        });
        engine.run("FT._LIST") != "*0"
    };
    for line in ["HSET a t x", "FT.SEARCH i *", "HSET a t y"] {
        run(engine, line);
        assert!(wait(engine, 1) && wait(engine, 1999));
    }
    run(engine, "HSET a2 t x");
    let opened = engine.run("FT.AGGREGATE i * WITHCURSOR COUNT 1");
    run(engine, "DEL a2");
    assert!(wait(engine, 1) && wait(engine, 1999));
    run(engine, &format!("FT.CURSOR READ i {}", opened.rsplit_once(':').unwrap().1));
    assert!(wait(engine, 1) && wait(engine, 1999));
    for (is_loading, millis) in [(true, 5000), (false, 1)] {
        engine.with_context(|ctx| ctx.global().change_status(|it| it.is_loading = is_loading));
        assert!(wait(engine, millis));
    }
    assert!(wait(engine, 1999));
    engine.take_log();
    assert!(!wait(engine, 1));
    assert_eq!(engine.take_log(), ["_FT._DROPINDEXIFX i _FORCEKEEPDOCS", "DEL a"]);
}

#[test]
fn info_describes_fields_as_clients_expect() {
    let engine =
        &mut engine("FT.CREATE i ON JSON PREFIX 1 p: SCHEMA $.t AS t TAG CASESENSITIVE SORTABLE");
    let expected = "+index_name +i +index_options *0 +index_definition *8 +key_type +JSON +prefixes *1 +p: \
        +default_score $1 1 +indexes_all +false +attributes *1 *11 +identifier +$.t +attribute +t +type +TAG \
        +SEPARATOR + +CASESENSITIVE +SORTABLE +UNF +num_docs :0";
    let reply = engine.run("FT.INFO i");
    assert!(reply.contains(expected), "{reply}");
    let reply = String::from_utf8(engine.call(&[b"FT.INFO", b"i"], Protocol::Resp3)).unwrap();
    assert!(
        reply
            .replace("\r\n", " ")
            .contains("%5 +identifier +$.t +attribute +t +type +TAG +SEPARATOR + +flags *3")
    );
}

#[test]
fn config_has_older_names_for_the_settings() {
    let engine = &mut engine("FT.CONFIG SET timeout 7; CONFIG SET search-default-dialect 3");
    assert_eq!(engine.run("CONFIG GET search-timeout"), "*2 $14 search-timeout $1 7");
    assert_eq!(engine.run("FT.CONFIG GET DEFAULT_DIALECT"), "*1 *2 +DEFAULT_DIALECT $1 3");
    assert_eq!(engine.run("FT.CONFIG SET MAXSEARCHRESULTS -1"), "+OK");
    for line in ["DEFAULT_DIALECT 0", "TIMEOUT", "NOTHING 1", "* 1", "MULTI_TEXT_SLOP 5"] {
        assert!(engine.run(&format!("FT.CONFIG SET {line}")).starts_with("-SEARCH_"), "{line}");
    }
    let count = slotwise_config::search::OPTIONS.len();
    assert!(engine.run("FT.CONFIG GET *").starts_with(&format!("*{count} ")));
}
