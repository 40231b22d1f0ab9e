//! No search query causes a panic, in either grammar. FT.SEARCH and FT.EXPLAIN take the same
//! queries, and a query and its negation divide the documents between them.

#![no_main]

use std::cell::RefCell;

use slotwise_engine::testing::TestEngine;
use slotwise_resp::Protocol;

const SETUP: &[&str] = &[
    "FT.CREATE i SCHEMA f TEXT g TEXT NOSTEM PHONETIC dm:en t TAG INDEXEMPTY INDEXMISSING n NUMERIC \
     loc GEO shape GEOSHAPE FLAT v VECTOR HNSW 6 TYPE FLOAT32 DIM 2 DISTANCE_METRIC L2",
    "HSET 1 f 'hello running world' g john t 'x,y z' n 1 loc 1,2 shape 'POINT(1 1)' v 12345678",
    "HSET 2 f 'worlds run' t '' n -2.5 v 87654321",
    "HSET 3 g 'help jon' loc 3,4",
];
const DOCUMENTS: usize = 3;

const OPTIONS: &[&[u8]] = &[
    b"PARAMS",
    b"8",
    b"blob",
    b"12341234",
    b"k",
    b"2",
    b"word",
    b"world",
    b"wkt",
    b"POLYGON((0 0, 0 2, 2 2, 2 0, 0 0))",
    b"TIMEOUT",
    b"0",
    b"WITHSCORES",
];

thread_local! {
    static ENGINE: RefCell<TestEngine> = {
        let mut engine = TestEngine::new(slotwise_commands::FAMILIES, &[&slotwise_search::MODULE]);
        SETUP.iter().for_each(|line| assert!(!engine.run(line).starts_with('-')));
        RefCell::new(engine)
    };
}

/// `None` for an error.
fn call(command: &[u8], query: &[u8], dialect: &[u8]) -> Option<Vec<u8>> {
    let args = [&[command, b"i", query, b"DIALECT", dialect], OPTIONS].concat();
    let reply = ENGINE.with_borrow_mut(|engine| engine.call(&args, Protocol::Resp2));
    (!reply.starts_with(b"-")).then_some(reply)
}

fn count(query: &[u8], dialect: &[u8]) -> Option<usize> {
    let reply = call(b"FT.SEARCH", query, dialect)?;
    let total = reply.split(|&byte| byte == b':').nth(1).expect("a reply has a total");
    Some(usize::from(total[0] - b'0'))
}

libfuzzer_sys::fuzz_target!(|query: &[u8]| {
    for dialect in [b"1", b"2"] {
        let (matches, explanation) = (count(query, dialect), call(b"FT.EXPLAIN", query, dialect));
        assert_eq!(matches.is_some(), explanation.is_some());
        // The negation of mere stop words is as empty as they are. A backslash could take the parenthesis.
        if explanation.is_some_and(|text| !text.ends_with(b"\r\n<empty>\n\r\n"))
            && !query.ends_with(b"\\")
            && let Some(others) = count(&[b"-(", query, b")"].concat(), dialect)
        {
            assert_eq!(matches.map(|matches| matches + others), Some(DOCUMENTS));
        }
    }
});
