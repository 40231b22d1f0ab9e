//! What holds for all four types, and the means for each one's own tests.

use fastrand::Rng;
use slotwise_engine::testing::TestEngine;
use slotwise_resp::Protocol;

use crate::MODULE;

pub(crate) fn engine() -> TestEngine {
    TestEngine::new(slotwise_commands::FAMILIES, &[&MODULE])
}

/// Plays lines of `command => reply`. A reply has spaces for line breaks, and `3` before a command
/// asks for RESP3.
#[track_caller]
pub(crate) fn play(script: &str) -> TestEngine {
    play_on(engine(), script)
}

#[track_caller]
pub(crate) fn play_on(mut engine: TestEngine, script: &str) -> TestEngine {
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (command, expected) = line.split_once(" => ").unwrap();
        let reply = match command.strip_prefix("3 ") {
            None => engine.run(command),
            Some(command) => {
                let args: Vec<_> = command.split(' ').map(str::as_bytes).collect();
                let reply = String::from_utf8(engine.call(&args, Protocol::Resp3)).unwrap();
                reply.trim_end().replace("\r\n", " ")
            }
        };
        assert_eq!(reply, expected, "{command}");
    }
    engine
}

/// Distinct items, alike enough to show up a weak hash.
pub(crate) fn items(prefix: &str, count: u64) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |number| format!("{prefix}:{number}").into())
}

/// Ranks below `kinds`, each drawn about as often as its inverse.
pub(crate) fn skewed_stream(seed: u64, kinds: usize, len: usize) -> impl Iterator<Item = usize> {
    let mut rng = Rng::with_seed(seed);
    (0..len).map(move |_| (kinds as f64).powf(rng.f64()) as usize - 1)
}

/// The bulk string at the end of a reply.
pub(crate) fn last_bulk(reply: &[u8]) -> &[u8] {
    let header = reply.iter().position(|&byte| byte == b'$').unwrap();
    let start = header + reply[header..].iter().position(|&byte| byte == b'\n').unwrap() + 1;
    &reply[start..reply.len() - 2]
}

/// Restores the key `k` from a type's ID and items. A checksum of zero is not checked.
pub(crate) fn restore(engine: &mut TestEngine, body: &[u8]) -> Vec<u8> {
    let payload = [body, &[9, 0], &[0; 8]].concat();
    engine.call(&[b"RESTORE", b"k", b"0", &payload, b"REPLACE"], Protocol::Resp2)
}

pub(crate) fn dump(engine: &mut TestEngine, key: &str) -> Vec<u8> {
    let reply = engine.call(&[b"DUMP", key.as_bytes()], Protocol::Resp2);
    last_bulk(&reply).split_last_chunk::<10>().unwrap().0.to_vec()
}

/// Runs commands as if they were in a log of 0.1.0.
pub(crate) fn with_legacy_values(commands: &[&str]) -> TestEngine {
    let mut engine = engine();
    let set = |engine: &mut TestEngine, is_on| {
        engine
            .with_context(|ctx| ctx.global().change_status(|it| it.is_loading_legacy_log = is_on));
    };
    set(&mut engine, true);
    commands.iter().for_each(|command| engine.replay(command));
    set(&mut engine, false);
    engine
}

fn mangled(rng: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..3) {
        let at = rng.usize(..bytes.len());
        match rng.u8(..6) {
            0 => _ = bytes.remove(at),
            1 => _ = bytes.splice(at..=at, [0x81].into_iter().chain([0xff; 8])),
            2 => bytes[at] = rng.u8(..),
            3 => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
            _ => bytes[at] = rng.u8(..4),
        }
    }
    bytes
}

/// Each type's commands: the first builds a value, and all of them then use it.
const USES: [&[&str]; 4] = [
    &["BF.INSERT k CAPACITY 2 ITEMS a b c", "BF.ADD k d", "BF.DEBUG k", "BF.INFO k"],
    &["CF.INSERT k CAPACITY 4 ITEMS a a a a a", "CF.DEL k a", "CF.COMPACT k", "CF.INFO k"],
    &["CMS.INITBYDIM k 2 2", "CMS.INCRBY k a 3", "CMS.MERGE k 2 k k", "CMS.INFO k"],
    &["TOPK.RESERVE k 2 1 2 0.9", "TOPK.ADD k a b c c", "TOPK.LIST k", "TOPK.COUNT k a"],
];

/// An engine for each form of the value that `uses` build.
fn in_both_forms(uses: &[&str]) -> [TestEngine; 2] {
    let mut engine = engine();
    uses.iter().for_each(|command| engine.replay(command));
    [engine, with_legacy_values(uses)]
}

/// Offers damaged forms of `original` to `load`, and uses each value that results.
fn assert_survives(
    engine: &mut TestEngine,
    uses: &[&str],
    original: &[u8],
    load: impl Fn(&mut TestEngine, &[u8]) -> Vec<u8>,
) {
    let (mut rng, mut accepted) = (Rng::with_seed(1), 0);
    const ROUNDS: usize = 1000;
    for _ in 0..ROUNDS {
        engine.run("DEL k");
        if load(engine, &mangled(&mut rng, original)) == b"+OK\r\n" {
            accepted += 1;
            uses.iter().for_each(|command| _ = engine.run(command));
        }
        engine.take_log();
    }
    assert!((1..ROUNDS).contains(&accepted), "{accepted} were accepted after {uses:?}");
}

#[test]
fn a_damaged_payload_is_refused_or_gives_a_working_value() {
    for uses in USES {
        for mut engine in in_both_forms(uses) {
            let body = dump(&mut engine, "k");
            assert_survives(&mut engine, uses, &body, restore);
        }
    }
}

#[test]
fn a_damaged_header_is_refused_or_gives_a_working_filter() {
    for (prefix, uses) in [("BF", USES[0]), ("CF", USES[1])] {
        let (dump, load) = (format!("{prefix}.SCANDUMP"), format!("{prefix}.LOADCHUNK"));
        for mut engine in in_both_forms(uses) {
            let first = engine.call(&[dump.as_bytes(), b"k", b"0"], Protocol::Resp2);
            assert_survives(&mut engine, &uses[..1], last_bulk(&first), |engine, chunk| {
                engine.call(&[load.as_bytes(), b"k", b"1", chunk], Protocol::Resp2)
            });
        }
    }
}

#[test]
fn a_chunk_must_lie_within_a_sub_filter() {
    play(
        "CF.LOADCHUNK k 5 abcd => -ERR not found
        CF.INSERT k CAPACITY 4 ITEMS a => *1 :1
        CF.LOADCHUNK k 1 abcd => -ERR item exists
        CF.LOADCHUNK k 5 abcd => +OK
        CF.LOADCHUNK k 4 abcd => -Couldn't load chunk!
        CF.LOADCHUNK k 6 abcd => -Couldn't load chunk!
        CF.LOADCHUNK k 9223372036854775807 a => -Couldn't load chunk!
        CF.LOADCHUNK k -9223372036854775808 a => -Couldn't load chunk!
        CF.LOADCHUNK k 0 a => -Invalid position
        CF.SCANDUMP k 1 => *2 :5 $4 abcd
        CF.SCANDUMP k 5 => *2 :0 $-1
        CF.SCANDUMP k -1 => -Invalid position
        BF.ADD b a => :1
        BF.LOADCHUNK b 1 abcd => -ERR received bad data
        BF.LOADCHUNK b 4 abcd => -ERR invalid offset - no link found
        BF.LOADCHUNK b 146 abcd => -ERR invalid chunk - Too big for current filter
        BF.SCANDUMP b -9223372036854775808 => *2 :0 $0
        BF.SCANDUMP b 9223372036854775807 => *2 :0 $0",
    );
}

#[test]
fn a_value_that_could_not_be_stored_is_not_created() {
    play(
        "BF.RESERVE k 1e-300 1073741824 => -ERR Insufficient memory to create filter
        BF.INSERT k ERROR 1e-9 CAPACITY 1073741824 ITEMS a => -ERR Insufficient memory to create filter
        BF.RESERVE k 5e-324 1 => -ERR could not create filter
        CMS.INITBYDIM k 1073741824 1 => -CMS: Insufficient memory to create the key
        CMS.INITBYDIM k 9223372036854775807 1 => -CMS: Insufficient memory to create the key
        CMS.INITBYDIM k 9223372036854775807 4 => -CMS: invalid init arguments
        CMS.INITBYPROB k 1e-320 0.1 => -CMS: invalid init arguments
        TOPK.RESERVE k 4294967295 => -ERR Insufficient memory to create topk data structure
        TOPK.RESERVE k 1 4294967295 4294967295 1 => -ERR Insufficient memory to create topk data structure
        DBSIZE => :0",
    );
}
