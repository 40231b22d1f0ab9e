//! What holds for all four types, and the means for each one's own tests.

use fastrand::Rng;
use slotwise_engine::testing::TestEngine;
use slotwise_resp::Protocol;

use crate::MODULE;
use crate::hash::Hash;

pub(crate) fn engine() -> TestEngine {
    TestEngine::new(slotwise_commands::FAMILIES, &[&MODULE])
}

/// Plays lines of `command => reply`. A reply has spaces for line breaks, and `3` before a command
/// asks for RESP3.
#[track_caller]
pub(crate) fn play(script: &str) -> TestEngine {
    let mut engine = engine();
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
pub(crate) fn items(prefix: &str, count: u64) -> impl Iterator<Item = Hash> {
    (0..count).map(move |number| Hash::of(format!("{prefix}:{number}").as_bytes()))
}

/// Ranks below `kinds`, each drawn about as often as its inverse.
pub(crate) fn skewed_stream(seed: u64, kinds: usize, len: usize) -> impl Iterator<Item = usize> {
    let mut rng = Rng::with_seed(seed);
    (0..len).map(move |_| (kinds as f64).powf(rng.f64()) as usize - 1)
}

/// The bulk string at the end of a reply.
fn last_bulk(reply: &[u8]) -> &[u8] {
    let header = reply.iter().position(|&byte| byte == b'$').unwrap();
    let start = header + reply[header..].iter().position(|&byte| byte == b'\n').unwrap() + 1;
    &reply[start..reply.len() - 2]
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
    &["BF.INSERT k CAPACITY 2 ITEMS a b c", "BF.ADD k d", "BF.INFO k", "BF.SCANDUMP k 1"],
    &["CF.INSERT k CAPACITY 4 ITEMS a a a a a", "CF.DEL k a", "CF.COUNT k a", "CF.INFO k"],
    &["CMS.INITBYDIM k 2 2", "CMS.INCRBY k a 3", "CMS.MERGE k 2 k k", "CMS.INFO k"],
    &["TOPK.RESERVE k 2 1 2 0.9", "TOPK.ADD k a b c c", "TOPK.LIST k", "TOPK.COUNT k a"],
];

/// Offers damaged forms of `original` to `load`, and uses each value that results.
fn assert_survives(
    engine: &mut TestEngine,
    uses: &[&str],
    original: &[u8],
    load: impl Fn(&mut TestEngine, &[u8]) -> Vec<u8>,
) {
    let (mut rng, mut accepted) = (Rng::with_seed(1), 0);
    const ROUNDS: usize = 1500;
    for _ in 0..ROUNDS {
        match &load(engine, &mangled(&mut rng, original))[..] {
            b"+OK\r\n" => accepted += 1,
            refusal => assert!(refusal.starts_with(b"-ERR ")),
        }
        uses.iter().for_each(|command| _ = engine.run(command));
        engine.take_log();
    }
    assert!((1..ROUNDS).contains(&accepted), "{accepted} were accepted after {uses:?}");
}

#[test]
fn a_damaged_payload_is_refused_or_gives_a_working_value() {
    for uses in USES {
        let mut engine = engine();
        uses.iter().for_each(|command| assert!(!engine.run(command).starts_with('-')));
        let dump = engine.call(&[b"DUMP", b"k"], Protocol::Resp2);
        let (body, footer) = last_bulk(&dump).split_last_chunk::<10>().unwrap();
        assert_survives(&mut engine, uses, body, |engine, body| {
            // A checksum of zero is not checked.
            let payload = [body, &footer[..2], &[0; 8]].concat();
            engine.call(&[b"RESTORE", b"k", b"0", &payload, b"REPLACE"], Protocol::Resp2)
        });
    }
}

#[test]
fn a_damaged_first_chunk_is_refused_or_gives_a_working_filter() {
    for (prefix, uses) in [("BF", USES[0]), ("CF", USES[1])] {
        let (dump, load) = (format!("{prefix}.SCANDUMP"), format!("{prefix}.LOADCHUNK"));
        let mut engine = engine();
        engine.run(uses[0]);
        let first = engine.call(&[dump.as_bytes(), b"k", b"0"], Protocol::Resp2);
        assert_survives(&mut engine, &uses[..3], last_bulk(&first), |engine, chunk| {
            engine.call(&[load.as_bytes(), b"k", b"1", chunk], Protocol::Resp2)
        });
    }
}

#[test]
fn a_chunk_must_lie_within_a_layer() {
    play(
        "CF.LOADCHUNK k 5 abcd => -ERR not found
        CF.LOADCHUNK k 1 abcd => -ERR received bad data
        CF.RESERVE k 4 => +OK
        CF.LOADCHUNK k 5 abcd => +OK
        CF.LOADCHUNK k 4 abcd => -ERR received bad data
        CF.LOADCHUNK k 6 abcd => -ERR received bad data
        CF.LOADCHUNK k 9223372036854775807 a => -ERR received bad data
        CF.LOADCHUNK k 0 a => -ERR invalid iterator
        CF.SCANDUMP k 2 => *2 :5 $3 bcd
        CF.SCANDUMP k 5 => *2 :0 $-1
        CF.SCANDUMP k -1 => -ERR invalid iterator
        CF.SCANDUMP missing 0 => -ERR not found
        BF.ADD b a => :1
        BF.SCANDUMP b 9223372036854775807 => *2 :0 $0",
    );
}

#[test]
fn only_membership_tests_accept_a_key_of_another_type() {
    let mut engine = play(
        "SET k v => +OK
        BF.EXISTS k a => :0
        CF.MEXISTS k a b => *2 :0 :0",
    );
    for command in USES.concat().into_iter().chain(["BF.RESERVE k 0.1 5", "BF.LOADCHUNK k 1 a"]) {
        assert!(engine.run(command).starts_with("-WRONGTYPE"), "{command}");
    }
    assert_eq!(engine.take_log(), ["SET k v"]);
}
