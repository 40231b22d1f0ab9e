use std::collections::BTreeMap;

use fastrand::Rng;
use slotwise_engine::testing::TestEngine;
use slotwise_resp::Protocol;

use crate::codec::bytes_of;

fn engine() -> TestEngine {
    TestEngine::new(slotwise_commands::FAMILIES, &[&crate::MODULE])
}

/// A reply's strings and numbers, without the lengths.
fn words(reply: &str) -> Vec<&str> {
    reply.split(' ').filter(|word| !word.starts_with(['*', '$'])).collect()
}

fn dump(engine: &mut TestEngine) -> Vec<u8> {
    let reply = engine.call(&[b"DUMP", b"k"], Protocol::Resp2);
    reply[reply.iter().position(|&byte| byte == b'\n').unwrap() + 1..reply.len() - 2].to_vec()
}

fn restore(engine: &mut TestEngine, payload: &[u8]) -> bool {
    engine.call(&[b"RESTORE", b"k", b"0", payload, b"REPLACE"], Protocol::Resp2) == b"+OK\r\n"
}

fn values(rng: &mut Rng, dimension: usize) -> String {
    let values = Vec::from_iter((0..dimension).map(|_| rng.i32(-99..100).to_string()));
    format!("VALUES {dimension} {}", values.join(" "))
}

#[test]
fn random_writes_follow_a_model_and_repeat_to_the_same_bytes() {
    for (seed, (reduce, options)) in
        (0..).zip([("", "NOQUANT"), ("", "M 4"), ("", "BIN"), ("REDUCE 3", "EF 5")])
    {
        let (rng, mut primary, mut replica) = (&mut Rng::with_seed(seed), engine(), engine());
        let mut model = BTreeMap::<String, Option<u32>>::new();
        primary.run(&format!("VADD k {reduce} {} z {options}", values(rng, 6)));
        model.insert("z".into(), None);
        for step in 0..1500 {
            let name = format!("e{}", rng.usize(..200));
            let (line, is_done) = match rng.usize(..if step < 1000 { 8 } else { 4 }) {
                0..3 => (format!("VREM k {name}"), model.remove(&name).is_some()),
                3 => {
                    let old = model.get_mut(&name).map(|attribute| attribute.replace(step));
                    (format!("VSETATTR k {name} {step}"), old.is_some())
                }
                _ => {
                    let is_new = !model.contains_key(&name);
                    model.entry(name.clone()).or_default();
                    (format!("VADD k {reduce} {} {name} {options}", values(rng, 6)), is_new)
                }
            };
            assert_eq!(primary.run(&line), format!(":{}", u8::from(is_done)), "{line}");
            primary.take_log().iter().for_each(|line| replica.replay(line));

            let range = primary.run(&format!("VRANGE k ({name} + 5"));
            let later = model.keys().filter(|other| **other > name);
            assert_eq!(words(&range), Vec::from_iter(later.take(5)));
            if step % 250 == 249 {
                let payload = dump(&mut primary);
                assert!(dump(&mut replica) == payload && restore(&mut replica, &payload));
                let count = model.values().flatten().count();
                assert!(primary.run("VINFO k").contains(&format!("attributes-count :{count} ")));
                for (name, attribute) in &model {
                    let reply = replica.run(&format!("VGETATTR k {name}"));
                    assert_eq!(words(&reply).first().map(|it| it.parse().unwrap()), *attribute);
                }
            }
        }
    }
}

#[test]
fn searches_find_nearly_all_of_the_nearest() {
    const DIMENSION: usize = 96;
    for quantization in ["NOQUANT", "Q8", "BIN"] {
        let (mut rng, mut engine) = (Rng::with_seed(0), engine());
        let centres = Vec::from_iter((0..30 * DIMENSION).map(|_| rng.f32() - 0.5));
        let mut vector = || {
            let centre = &centres[rng.usize(..30) * DIMENSION..][..DIMENSION];
            bytes_of(&Vec::from_iter(centre.iter().map(|value| value + 2.0 * rng.f32() - 1.0)))
        };
        let mut call = |name: &str, vector: &[u8], rest: &str| {
            let head = [name.as_bytes(), b"k", b"FP32", vector].into_iter();
            let args = Vec::from_iter(head.chain(rest.split(' ').map(str::as_bytes)));
            String::from_utf8(engine.call(&args, Protocol::Resp2)).unwrap().replace("\r\n", " ")
        };
        for number in 0..2000 {
            let rest = format!(r#"e{number} {quantization} SETATTR {{"n":{number}}}"#);
            assert_eq!(call("VADD", &vector(), &rest), ":1 ");
        }
        for options in ["WITHSCORES", "WITHSCORES FILTER .n%10==3"] {
            // Scores are compared, since bits make for many ties.
            let mut scores = |query: &[u8], options: &str| {
                let reply = call("VSIM", query, options);
                Vec::from_iter(words(&reply).iter().filter_map(|word| word.parse::<f64>().ok()))
            };
            let hits = (0..50).map(|_| {
                let query = vector();
                let worst = scores(&query, &format!("{options} TRUTH"))[9];
                scores(&query, options).iter().filter(|&&score| score >= worst).count()
            });
            let hits: usize = hits.sum();
            assert!(hits >= 495, "{hits} of 500 with {quantization} {options}");
        }
    }
}

#[test]
fn a_mangled_payload_is_refused_or_works() {
    let (rng, mut engine) = (&mut Rng::with_seed(0), engine());
    engine.run("CONFIG SET rdbcompression no");
    for number in 0..20 {
        engine.run(&format!("VADD k REDUCE 2 {} {number} M 4 SETATTR x", values(rng, 3)));
    }
    let mut sound = dump(&mut engine);
    // A checksum of zero is not checked.
    let end = sound.len() - 10;
    sound[end + 2..].fill(0);
    let mut restored = 0;
    for _ in 0..3000 {
        let mut payload = sound.clone();
        for _ in 0..rng.usize(1..3) {
            payload[rng.usize(10..end)] = if rng.bool() { rng.u8(..20) } else { rng.u8(..) };
        }
        if restore(&mut engine, &payload) {
            restored += 1;
            engine.run(&format!("VADD k REDUCE 2 {} new M 4", values(rng, 3)));
            engine.run("VSIM k ELE new EF 3 COUNT 3");
            (0..10).for_each(|number| _ = engine.run(&format!("VREM k {number}")));
            let payload = dump(&mut engine);
            assert!(restore(&mut engine, &payload));
        }
    }
    assert!((100..2000).contains(&restored), "{restored}");
}

#[test]
fn sizes_that_a_client_only_names_are_bounded() {
    let mut engine = engine();
    let blob = vec![0; 4 << 16];
    let args: [&[u8]; _] = [b"VADD", b"k", b"REDUCE", b"65536", b"FP32", &blob, b"a"];
    assert!(engine.call(&args, Protocol::Resp2).starts_with(b"-ERR the projection matrix"));
    assert_eq!(engine.run("EXISTS k"), ":0");

    assert_eq!(engine.run("VADD k VALUES 1 1 a M 4096 EF 1000000"), ":1");
    assert!(engine.run("MEMORY USAGE k")[1..].parse::<usize>().unwrap() < 1000);
    assert_eq!(engine.run(&format!("VSIM k ELE a COUNT {}", i64::MAX)), "*1 $1 a");
    for count in [i64::MIN, -i64::MAX] {
        assert!(engine.run(&format!("VRANDMEMBER k {count}")).starts_with("-ERR value is out"));
    }
}

#[test]
fn random_members_are_distinct_and_even() {
    let mut engine = engine();
    (0..10).for_each(|number| _ = engine.run(&format!("VADD k VALUES 1 1 {number}")));
    let mut counts = [0; 10];
    for _ in 0..1000 {
        // The time seeds the engine's choices.
        engine.now += 1;
        let reply = engine.run("VRANDMEMBER k 4");
        let mut picks = Vec::from_iter(words(&reply).iter().map(|it| it.parse::<usize>().unwrap()));
        picks.sort_unstable();
        assert!(picks.len() == 4 && picks.is_sorted_by(|a, b| a < b), "{reply}");
        picks.into_iter().for_each(|pick| counts[pick] += 1);
    }
    assert!(counts.iter().all(|count| (320..480).contains(count)), "{counts:?}");
}

#[test]
fn updates_are_logged_and_cas_is_not() {
    let mut engine = engine();
    engine.run("VADD k VALUES 1 1 CAS CAS SETATTR CAS cas");
    assert_eq!(engine.run("VADD k VALUES 1 2 CAS"), ":0");
    assert_eq!(engine.take_log(), ["VADD k VALUES 1 1 CAS SETATTR CAS", "VADD k VALUES 1 2 CAS"]);
}
