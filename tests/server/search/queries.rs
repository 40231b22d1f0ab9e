//! FT.SEARCH's options and replies, which are the same on any number of shards.

use std::time::Duration;

use slotwise_resp::split_words;
use slotwise_testing::{Client, Reply, Server};

use crate::binary;

/// The same data on one shard and on sixteen.
struct Pair {
    clients: [Client; 2],
    _servers: [Server; 2],
}

fn start(shards: &str) -> Server {
    Server::start(binary(), &["--shards", shards, "--search-timeout", "0"]).unwrap()
}

fn run(client: &mut Client, line: &str) -> Reply {
    client.call(&split_words(line.as_bytes()).unwrap())
}

/// A reply on one line, with no quotes.
fn brief(reply: &Reply) -> String {
    let join = |items: Vec<String>| items.join(" ");
    match reply {
        Reply::Array(items) => format!("[{}]", join(items.iter().map(brief).collect())),
        Reply::Map(pairs) => {
            format!(
                "{{{}}}",
                join(
                    pairs.iter().map(|(key, it)| format!("{}:{}", brief(key), brief(it))).collect()
                )
            )
        }
        Reply::Bulk(text) | Reply::Status(text) | Reply::Error(text) => {
            String::from_utf8_lossy(text).into()
        }
        other => other.to_string(),
    }
}

impl Pair {
    fn new(lines: &[&str]) -> Self {
        let servers = ["1", "16"].map(start);
        let mut pair = Self { clients: servers.each_ref().map(Server::client), _servers: servers };
        for line in lines {
            let reply = pair.run(line);
            assert!(!matches!(reply, Reply::Error(_)), "{line}: {reply}");
        }
        pair
    }

    #[track_caller]
    fn run(&mut self, line: &str) -> Reply {
        let [one, many] = self.clients.each_mut().map(|client| run(client, line));
        assert_eq!(one, many, "{line}");
        one
    }

    /// Each line of `cases` is a command, ` -> ` and its reply. A transaction must give the same.
    #[track_caller]
    fn expect(&mut self, cases: &str) {
        for case in cases.lines().map(str::trim).filter(|case| !case.is_empty()) {
            let (line, expected) = case.split_once(" -> ").unwrap();
            assert_eq!(brief(&self.run(line)), expected, "{line}");
            self.run("MULTI");
            self.run(line);
            assert_eq!(brief(&self.run("EXEC").items()[0]), expected, "{line}, in a transaction");
        }
    }

    fn use_resp3(&mut self) {
        self.clients.iter_mut().for_each(|client| _ = run(client, "HELLO 3"));
    }
}

fn shop() -> Pair {
    Pair::new(&[
        "FT.CREATE shop PREFIX 1 item: PAYLOAD_FIELD note SCORE_FIELD rank SCHEMA name TEXT SORTABLE about TEXT \
         price NUMERIC place GEO v VECTOR FLAT 6 TYPE UINT8 DIM 1 DISTANCE_METRIC L2",
        "HSET item:1 name 'Red apple' price 3 note fresh rank 0.5 place 2,48 v a",
        "HSET item:2 name 'green apple' price 1.5 about 'not red' place 13,52 v c",
        "HSET item:3 name pear v f",
    ])
}

#[test]
fn options_choose_and_order_the_results() {
    shop().expect(
        "FT.SEARCH shop apple NOCONTENT -> [2 item:2 item:1]
        FT.SEARCH shop * LIMIT 0 0 -> [3]
        FT.SEARCH shop * LIMIT 5 1 -> [3]
        FT.SEARCH shop * NOCONTENT SORTBY price -> [3 item:2 item:1 item:3]
        FT.SEARCH shop * NOCONTENT SORTBY price DESC -> [3 item:1 item:2 item:3]
        FT.SEARCH shop * NOCONTENT SORTBY name LIMIT 1 1 -> [3 item:3]
        FT.SEARCH shop red NOCONTENT INFIELDS 1 about -> [1 item:2]
        FT.SEARCH shop * NOCONTENT INKEYS 2 item:3 none -> [1 item:3]
        FT.SEARCH shop apples NOCONTENT VERBATIM -> [0]
        FT.SEARCH shop 'apple red' NOCONTENT INORDER INFIELDS 1 name -> [0]
        FT.SEARCH shop * NOCONTENT FILTER price (1.5 +inf -> [1 item:1]
        FT.SEARCH shop * NOCONTENT GEOFILTER place 13 52 10 km -> [1 item:2]
        FT.SEARCH shop * NOCONTENT FILTER name 1 2 -> [0]
        FT.SEARCH shop '*=>[KNN 2 @v $p]' PARAMS 2 p e DIALECT 2 RETURN 1 __v_score SORTBY price -> \
            [2 item:2 [__v_score 4] item:3 [__v_score 1]]
        FT.SEARCH shop '*=>[KNN 2 @v $p]' PARAMS 2 p e DIALECT 2 LIMIT 0 0 -> [2]",
    );
}

#[test]
fn a_result_shows_what_was_asked_for_in_both_protocols() {
    let mut shop = shop();
    shop.expect(
        "FT.SEARCH shop '@price:[3 3]' -> [1 item:1 [name Red apple price 3 place 2,48 v a]]
        FT.SEARCH shop '@price:[3 3]' SORTBY price -> [1 item:1 [price 3 name Red apple place 2,48 v a]]
        FT.SEARCH shop pear RETURN 6 name AS called none name __key -> [1 item:3 [called pear name pear __key item:3]]
        FT.SEARCH shop pear RETURN 0 -> [1 item:3]
        FT.SEARCH shop apple NOCONTENT WITHPAYLOADS WITHSORTKEYS SORTBY price -> [2 item:2 nil #1.5 item:1 fresh #3]
        FT.SEARCH shop apple NOCONTENT WITHSORTKEYS SORTBY name DESC LIMIT 0 1 -> [2 item:1 $red apple]
        FT.SEARCH shop apple NOCONTENT WITHSCORES SCORER DOCSCORE -> [2 item:2 1 item:1 0.5]",
    );
    shop.use_resp3();
    shop.expect(
        "FT.SEARCH shop pear WITHSCORES SCORER DOCSCORE WITHPAYLOADS RETURN 1 name -> {attributes:[] format:STRING \
            results:[{id:item:3 score:double(1) payload:null extra_attributes:{name:pear} values:[]}] \
            total_results:1 warning:[]}",
    );
}

#[test]
fn json_paths_give_their_first_match_or_all() {
    let mut pair = Pair::new(&[
        "FT.CREATE j ON JSON SCHEMA $.tags[*] AS tags TAG $.n AS n NUMERIC",
        r#"JSON.SET doc $ '{"tags":["a","b"],"n":2,"o":{"x":1.5}}'"#,
    ]);
    pair.expect(
        r#"FT.SEARCH j * -> [1 doc [$ {"tags":["a","b"],"n":2,"o":{"x":1.5}}]]
        FT.SEARCH j * RETURN 3 tags $.o o -> [1 doc [tags a $.o {"x":1.5}]]
        FT.SEARCH j * RETURN 2 tags n DIALECT 3 -> [1 doc [tags ["a","b"] n [2]]]
        FT.SEARCH j * FORMAT EXPAND -> SEARCH_VALUE_BAD EXPAND format is only supported with RESP3
        FT.SEARCH j * HIGHLIGHT -> SEARCH_QUERY_BAD HIGHLIGHT/SUMMARIZE is not supported with JSON indexes"#,
    );
    pair.use_resp3();
    pair.expect(
        "FT.SEARCH j * FORMAT EXPAND RETURN 2 tags $.o -> {attributes:[] format:EXPAND \
            results:[{id:doc extra_attributes:{tags:[a b] $.o:[{x:double(1.5)}]} values:[]}] total_results:1 warning:[]}",
    );
}

#[test]
fn matches_are_highlighted_and_summarized() {
    let filler = "one two three four five six seven eight nine ten";
    Pair::new(&[
        "FT.CREATE i SCHEMA title TEXT body TEXT",
        &format!("HSET k title 'Running  dogs' body '{filler} dog {filler} runs, the   dog {filler}'"),
    ])
    .expect(
        "FT.SEARCH i 'run dog' RETURN 1 title HIGHLIGHT -> [1 k [title <b>Running</b>  <b>dogs</b>]]
        FT.SEARCH i 'run dog' RETURN 1 title HIGHLIGHT FIELDS 1 body -> [1 k [title Running  dogs]]
        FT.SEARCH i 'run dog' RETURN 1 body SUMMARIZE LEN 4 SEPARATOR | -> \
            [1 k [body nine ten dog one two|nine ten runs, the dog one two|]]
        FT.SEARCH i 'run dog' RETURN 1 body SUMMARIZE LEN 0 FRAGS 1 SEPARATOR | HIGHLIGHT TAGS ( ) -> \
            [1 k [body (runs), the (dog)|]]
        FT.SEARCH i @title:dog RETURN 1 body SUMMARIZE LEN 2 FRAGS 1 -> [1 k [body one two three]]
        FT.SEARCH i dog HIGHLIGHT FIELDS 1 none -> SEARCH_PROP_NOT_FOUND No such property `none`
        FT.SEARCH i dog HIGHLIGHT TAGS a -> SEARCH_PARSE_ARGS Bad arguments for HIGHLIGHT",
    );
}

#[test]
fn an_expander_chooses_what_else_a_word_matches() {
    Pair::new(&[
        "FT.CREATE i SCHEMA t TEXT PHONETIC dm:en",
        "FT.SYNUPDATE i people boy lad",
        "HSET stem t boyed",
        "HSET sound t bay",
        "HSET synonym t lad",
    ])
    .expect(
        "FT.SEARCH i boy LIMIT 0 0 -> [3]
        FT.SEARCH i boy NOCONTENT EXPANDER SBSTEM -> [1 stem]
        FT.SEARCH i boy NOCONTENT EXPANDER PHONETIC -> [1 sound]
        FT.SEARCH i boy NOCONTENT EXPANDER SYNONYM -> [1 synonym]
        FT.SEARCH i boy EXPANDER none -> SEARCH_QUERY_BAD No such expander none",
    );
}

#[test]
fn documents_are_read_and_deleted_by_key() {
    let mut shop = shop();
    shop.run("HSET other name plum");
    shop.expect(
        "FT.GET shop item:1 -> [name Red apple price 3 place 2,48 v a]
        FT.MGET shop other item:3 none -> [nil [name pear v f] nil]",
    );
    assert_eq!([(); 2].map(|()| shop.run("FT.DEL shop item:3").integer()), [1, 0]);
    shop.expect("FT.SEARCH shop pear -> [0]");
    assert_eq!(shop.clients[1].info("search_number_of_indexes").unwrap(), "1");
}

#[test]
fn tags_add_nothing_to_a_hybrid_score() {
    let mut pair = Pair::new(&[
        "FT.CREATE i SCHEMA g TAG v VECTOR FLAT 6 TYPE UINT8 DIM 1 DISTANCE_METRIC L2",
        "HSET k g red v a",
    ]);
    let line =
        "FT.HYBRID i SEARCH @g:{red} VSIM @v $p COMBINE LINEAR 4 ALPHA 1 BETA 1 PARAMS 2 p b";
    assert_eq!(brief(&run(&mut pair.clients[1], line).items()[3]), "[[__key k __score 0.5]]");
}

#[test]
fn bad_options_are_named() {
    shop().expect(
        "FT.SEARCH none * -> SEARCH_INDEX_NOT_FOUND Index not found: none
        FT.SEARCH shop * NOCONTENT what -> SEARCH_ARG_UNRECOGNIZED Unknown argument `what` at position 2 for <main>
        FT.SEARCH shop * RETURN 2 a -> SEARCH_PARSE_ARGS Bad arguments for RETURN: Expected an argument, but none provided
        FT.SEARCH shop * LIMIT 0 1000001 -> SEARCH_LIMIT_OVER LIMIT exceeds maximum of 1000000
        FT.SEARCH shop * LIMIT -1 1 -> SEARCH_PARSE_ARGS LIMIT needs two numeric arguments
        FT.SEARCH shop * SORTBY none -> SEARCH_PROP_NOT_FOUND Property `none` not loaded nor in schema
        FT.SEARCH shop * PARAMS 4 a 1 a 2 -> SEARCH_ADD_ARGS Duplicate parameter `a`
        FT.SEARCH shop * DIALECT 5 -> SEARCH_PARSE_ARGS DIALECT requires a non negative integer >=1 and <= 4
        FT.SEARCH shop * SCORER best -> SEARCH_QUERY_BAD No such scorer best
        FT.SEARCH shop * EXPLAINSCORE -> SEARCH_PARSE_ARGS EXPLAINSCORE must be accompanied with WITHSCORES
        FT.SEARCH shop * FILTER name 1 2 DIALECT 2 -> SEARCH_QUERY_BAD Field is not a numeric field, field: name
        FT.SEARCH shop * GEOFILTER place 0 91 1 m -> SEARCH_SYNTAX Invalid GeoFilter lat/lon
        FT.PROFILE shop SEARCH LIMITED QUERY -> ERR wrong number of arguments for 'ft.profile' command",
    );
}

#[test]
fn scores_and_expansions_do_not_depend_on_the_shards() {
    let mut pair =
        Pair::new(&["FT.CREATE i SCHEMA t TEXT", "CONFIG SET search-max-prefix-expansions 7"]);
    let mut rng = fastrand::Rng::with_seed(1);
    for key in 0..100 {
        let words = Vec::from_iter(
            (0..rng.usize(1..12)).map(|_| format!("word{}", rng.u8(..5) * rng.u8(..6))),
        );
        pair.run(&format!("HSET {key} t '{}'", words.join(" ")));
    }
    for scorer in
        ["BM25STD", "BM25STD.NORM", "BM25STD.TANH", "BM25", "TFIDF", "TFIDF.DOCNORM", "DISMAX"]
    {
        for query in
            ["word4", "'word0 word2'", "word3|word8", "wor*", "%word12%", "'word0 ~word6 -word1'"]
        {
            let line = format!(
                "FT.SEARCH i {query} NOCONTENT WITHSCORES EXPLAINSCORE SCORER {scorer} LIMIT 2 9"
            );
            assert!(pair.run(&line).items().len() > 3, "{line}");
        }
    }
    let best = pair.run("FT.SEARCH i word4 NOCONTENT WITHSCORES SCORER BM25STD.NORM");
    assert_eq!(best.items()[2].text(), "1");
    pair.use_resp3();
    assert!(
        brief(&pair.run("FT.SEARCH i wor* LIMIT 0 0"))
            .ends_with("warning:[Max prefix expansions limit was reached]}")
    );
}

#[test]
fn a_profile_has_the_reply_and_each_shards_time() {
    let mut shop = shop();
    for (kind, query) in
        [("SEARCH", "apple WITHSCORES"), ("AGGREGATE", "* GROUPBY 0 REDUCE COUNT 0")]
    {
        let plain = shop.run(&format!("FT.{kind} shop {query}"));
        let profile = run(&mut shop.clients[1], &format!("FT.PROFILE shop {kind} QUERY {query}"));
        assert_eq!(profile.items()[0], plain);
        let shards = profile.items()[1].items()[1].items();
        assert_eq!(shards.len(), 16);
        assert!(shards.iter().all(|shard| shard.items()[3].text().parse::<f64>().unwrap() > 0.0));
    }
}

#[test]
fn a_user_must_be_able_to_read_every_key_that_an_index_could_cover() {
    let mut shop = shop();
    let lines = [
        "FT.SEARCH shop pear",
        "FT.AGGREGATE shop pear",
        "FT.PROFILE shop SEARCH QUERY pear",
        "FT.EXPLAIN shop pear",
        "FT.SPELLCHECK shop pear",
        "FT.INFO shop",
        "FT.SYNDUMP shop",
        "FT.SYNUPDATE shop fruit pear",
    ];
    let client = &mut shop.clients[1];
    let allowed = ["~*", "~item:*", "%R~it*", "~i?em*"];
    for pattern in
        allowed.into_iter().chain(["~item:", "~item:1*", "%W~*", "~item:?", r"~item:\*", "~other*"])
    {
        assert_eq!(run(client, &format!("ACL SETUSER default resetkeys '{pattern}'")), Reply::ok());
        for line in lines {
            let is_refused = brief(&run(client, line)).starts_with("NOPERM");
            assert_eq!(is_refused, !allowed.contains(&pattern), "{pattern}: {line}");
        }
    }
    run(client, "ACL SETUSER default resetkeys ~*");
    run(client, "FT.ALIASADD store shop");
    run(client, "ACL SETUSER default resetkeys ~own:*");
    assert!(
        brief(&run(client, "FT.CREATE store PREFIX 1 own: SCHEMA t TAG")).starts_with("NOPERM")
    );
    run(client, "ACL SETUSER default resetkeys %R~*");
    assert!(brief(&run(client, "FT.DROPINDEX shop DD")).starts_with("NOPERM"));
    assert_eq!(run(client, "DBSIZE").integer(), 3);
}

#[test]
fn a_long_search_lets_its_thread_answer_others_and_ends_at_its_timeout() {
    let server = start("1");
    let (mut client, mut other) = (server.client(), server.client());
    run(&mut client, "FT.CREATE i SCHEMA t TEXT");
    let text = "hay ".repeat(400);
    (0..500).for_each(|key| _ = client.call(&["HSET", &key.to_string(), "t", &text]));
    // Each phrase has every word in every document, and is found in none.
    let query = vec![format!("\"{}\"", "hay ".repeat(401)); 20].join("|");
    let search = |timeout| ["FT.SEARCH", "i", &query, "VERBATIM", "TIMEOUT", timeout];
    assert_eq!(brief(&client.call(&search("1"))), "SEARCH_TIMEOUT Timeout limit was reached");
    let copies = Vec::from_iter((0..4000).map(|name| format!("t AS {name}"))).join(" ");
    let line = format!("FT.SEARCH i hay INKEYS 1 0 HIGHLIGHT RETURN 12000 {copies} TIMEOUT 20");
    assert_eq!(brief(&run(&mut client, &line)), "SEARCH_TIMEOUT Timeout limit was reached");
    run(&mut client, "CONFIG SET search-on-timeout return");
    run(&mut client, "HELLO 3");
    assert!(brief(&client.call(&search("1"))).ends_with("warning:[Timeout limit was reached]}"));

    client.send(&search("0"));
    (0..20).for_each(|_| assert_eq!(run(&mut other, "PING").text(), "PONG"));
    assert!(client.is_silent_for(Duration::from_millis(1)), "the search has ended");
}

#[test]
fn aggregations_do_not_depend_on_the_shards() {
    let mut pair = Pair::new(&[
        "FT.CREATE i SCHEMA t TEXT g TAG n NUMERIC v VECTOR FLAT 6 TYPE UINT8 DIM 1 DISTANCE_METRIC L2",
    ]);
    let mut rng = fastrand::Rng::with_seed(2);
    for key in 0..200 {
        let (text, group) = ("word ".repeat(rng.usize(1..6)), rng.u8(..5));
        let (number, vector) = (rng.f64() * 1e17 - 5e16, rng.lowercase());
        pair.run(&format!("HSET {key} t '{text}' g {group} n {number} v {vector}"));
    }
    for steps in [
        "* GROUPBY 1 @g REDUCE SUM 1 n REDUCE STDDEV 1 n REDUCE FIRST_VALUE 1 n REDUCE TOLIST 1 v",
        "* LOAD * SORTBY 1 @g LIMIT 35 9",
        "word ADDSCORES SCORER BM25STD.NORM GROUPBY 1 @__score REDUCE QUANTILE 2 n 0.5",
        "'*=>[KNN 20 @v $v AS d]' PARAMS 2 v m DIALECT 2 LOAD 1 __key FILTER @d>0",
    ] {
        assert!(pair.run(&format!("FT.AGGREGATE i {steps}")).items().len() > 3, "{steps}");
    }
    let whole = pair.run("FT.AGGREGATE i * LOAD 1 __key");
    let (client, mut rows) = (&mut pair.clients[1], Vec::new());
    let mut line = "FT.AGGREGATE i * LOAD 1 __key WITHCURSOR COUNT 30".to_owned();
    while line != "FT.CURSOR READ i 0" {
        let page = run(client, &line);
        rows.extend_from_slice(&page.items()[0].items()[1..]);
        line = format!("FT.CURSOR READ i {}", page.items()[1].integer());
    }
    assert_eq!(rows, whole.items()[1..]);
}

#[test]
fn a_query_sees_one_state_while_others_write_and_redefine_its_index() {
    const CREATE: &str = "FT.CREATE i SCHEMA t TEXT";
    let server = start("4");
    let (mut writer, mut reader) = (server.client(), server.client());
    run(&mut writer, CREATE);
    (0..20).for_each(|key| _ = run(&mut writer, &format!("HSET {key} t word{key}")));
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| {
            // Each document moves to another shard, and gets a word that no plan has seen.
            for key in 20..600 {
                let (old, new) = (format!("DEL {}", key - 20), format!("HSET {key} t word{key}"));
                let redefinition: &[&str] = match key % 50 {
                    0 => &["FT.DROPINDEX i", CREATE],
                    25 => &["FT.ALTER i SCHEMA ADD u TEXT"],
                    _ => &[],
                };
                for line in [&["MULTI", &old, &new], redefinition, &["EXEC"]].concat() {
                    run(&mut writer, line);
                }
            }
        });
        while !writing.is_finished() {
            let found = run(&mut reader, "FT.SEARCH i word* LIMIT 0 30 HIGHLIGHT");
            assert_eq!((found.items()[0].integer(), found.items().len()), (20, 41), "{found}");
        }
    });
}
