//! Values that commands build survive a snapshot, and those that a snapshot builds survive commands.

use fastrand::Rng;
use slotwise_config::Settings;
use slotwise_engine::rdb::{Checksum, Expired};
use slotwise_engine::testing::rdb::{file, fixture, load, recorded_values, save, string};

const HEADER_LEN: usize = 9;

#[test]
fn random_values_survive_a_file() {
    let types: [(&[&str], &[&str]); _] = [
        (&["APPEND k $"], &["GET k"]),
        (&["RPUSH k $", "LPUSH k $"], &["LRANGE k 0 -1", "OBJECT ENCODING k"]),
        (&["SADD k $"], &["SORT k ALPHA", "OBJECT ENCODING k"]),
        (&["SADD k -#"], &["SORT k", "OBJECT ENCODING k"]),
        (&["ZADD k #.25e-3 $"], &["ZRANGE k 0 -1 WITHSCORES", "OBJECT ENCODING k"]),
        (
            &["HSET k # $", "HSETEX k PX #00 FIELDS 1 # $"],
            &["HLEN k", "HMGET k 1 2 3 4 5", "HPEXPIRETIME k FIELDS 5 1 2 3 4 5"],
        ),
        (&["ARSET k #00 $", "ARINSERT k $"], &["ARSCAN k 0 1000000", "ARNEXT k"]),
        (
            &[
                "XADD k * a $",
                "XADD k IDMP # $ * $ $ b #",
                "XGROUP CREATE k g 0 MKSTREAM",
                "XREADGROUP GROUP g c# COUNT 2 STREAMS k >",
                "XNACK k g FATAL IDS 1 1000000-#",
                "XCLAIM k g c 0 1000000-# IDLE #",
                "XDEL k 1000000-#",
            ],
            &[
                "XRANGE k - +",
                "XINFO GROUPS k",
                "XINFO CONSUMERS k g",
                "XPENDING k g - + 999",
                "XREADGROUP GROUP g c CLAIM 1000 STREAMS k >",
            ],
        ),
    ];
    for (seed, (writes, reads)) in types.iter().cycle().take(64).enumerate() {
        let (mut rng, mut original) = (Rng::with_seed(seed as u64), super::engine());
        for _ in 0..1 << rng.u8(..10) {
            let template = rng.choice(*writes).unwrap().chars();
            let line = template.map(|letter| match letter {
                '#' => (rng.u16(..2000) >> rng.u8(..11)).saturating_add(1).to_string(),
                '$' => {
                    let bytes =
                        string(&mut rng, 100).into_iter().map(|byte| format!("\\x{byte:02x}"));
                    format!("\"{}\"", bytes.collect::<String>())
                }
                _ => letter.into(),
            });
            original.run(&line.collect::<String>());
        }
        original.run("PEXPIRE k 5000");
        let mut copy = super::engine();
        load(&mut copy, &save(&mut original), Expired::Drop).unwrap();
        for read in ["TYPE k", "PEXPIRETIME k"].iter().chain(*reads) {
            assert_eq!(copy.run(read), original.run(read), "seed {seed}: {read}");
        }
    }
}

#[test]
fn a_damaged_value_is_refused_or_sound() {
    let probes = String::from_utf8(fixture("probes")).unwrap().replace("KEY", "k");
    let (mut rng, mut engine) = (Rng::with_seed(3), super::engine());
    let (mut refused, mut sound) = (0, 0);
    for (header, record) in recorded_values() {
        for at in 0..record.len() {
            let mut file = file(&record);
            file[..HEADER_LEN].copy_from_slice(header);
            file[HEADER_LEN + at] ^= rng.choice([1, 2, 0x40, 0x80, 0xff]).unwrap();
            if load(&mut engine, &file, Expired::Drop).is_err() {
                refused += 1;
            } else {
                sound += 1;
                let saved = save(&mut engine);
                let kind = engine.run("TYPE k");
                for probe in probes.lines().filter_map(|line| line.strip_prefix(&kind[1..])) {
                    engine.run(probe);
                }
                engine.run("DEL k");
                load(&mut engine, &saved, Expired::Drop).unwrap();
            }
            engine.run("FLUSHALL");
        }
    }
    assert!(refused > 1000 && sound > 1000, "{refused}, {sound}");
}

#[test]
fn compression_and_the_checksum_can_be_turned_off() {
    let mut engine = super::engine();
    engine.run("SETRANGE k 1000 x");
    assert!(save(&mut engine).len() < 200);
    engine.run("CONFIG SET rdbcompression no");
    assert!(save(&mut engine).len() > 1000);

    let mut settings = Settings::default();
    assert!(!Checksum::new(&settings).accepts(Some(1)));
    settings.set("rdbchecksum", "no").unwrap();
    assert!(Checksum::new(&settings).accepts(Some(1)));
    assert_eq!(Checksum::new(&settings).footer(), *b"\xff\0\0\0\0\0\0\0\0");
}

#[test]
fn hints_and_empty_collections_are_passed_over() {
    let frames = b"\xf4\x01\x02\x03\xfb\x01\x00\xf8\x05\xf9\x07\0\x01k\x01v\x01\x01e\0";
    let mut engine = super::engine();
    assert_eq!(load(&mut engine, &file(frames), Expired::Drop).unwrap().keys, 1);
    assert_eq!(engine.run("KEYS *"), "*1 $1 k");
}
