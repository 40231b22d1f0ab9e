use fastrand::Rng;
use slotwise_config::Settings;

use super::listpack::ListpackWriter;
use super::packed::{Elements, Packing};
use super::reader::Reader;
use super::*;
use crate::testing::TestEngine;
use crate::testing::rdb::{file, fixture, load, recorded_values, string};

fn damage(file: &[u8]) -> String {
    match load(&mut TestEngine::new(&[], &[]), file, Expired::Drop) {
        Err(ReadError::Damaged(damage)) => damage.to_string(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn strings_and_lengths_read_back() {
    let mut rng = Rng::with_seed(1);
    for round in 0..2000 {
        let text = string(&mut rng, if round % 100 == 0 { 300_000 } else { 1000 });
        let (length, mut bytes) = (rng.u64(..) >> rng.u8(..64), Vec::new());
        let mut out = Writer::new(&mut bytes, &Settings::default());
        out.string(&text);
        out.length(length);
        let mut input = Reader::new(&bytes);
        assert_eq!(*input.string().unwrap(), text);
        assert_eq!((input.length().unwrap(), input.rest()), (length, &[][..]));
    }
}

#[test]
fn listpacks_read_back() {
    let mut rng = Rng::with_seed(2);
    let mut strings: Vec<_> = (0..2000).map(|_| string(&mut rng, 500)).collect();
    // Where the length's form changes, and where the size that follows takes another byte.
    strings.extend([63, 64, 125, 126, 4095, 4096, 16378, 16379].map(|len| vec![b'x'; len]));
    // More than the header can count.
    strings.resize(70_000, Vec::new());
    let (mut writer, mut read) = (ListpackWriter::with_capacity(0), Vec::new());
    let listpack = writer.build(|out| strings.iter().for_each(|string| out.string(string)));
    let mut elements = Elements::new(Packing::Listpack, listpack).unwrap();
    while let Some(element) = elements.next().unwrap() {
        read.push(element.text().to_vec());
    }
    assert!(read == strings);
}

#[test]
fn a_file_truncated_anywhere_is_incomplete() {
    for name in ["redis-6.2.rdb", "redis-8.8.rdb", "valkey-9.1.rdb"] {
        let (file, mut framer) = (fixture(name), Framer::default());
        let mut is_done = false;
        for end in 0..=file.len() {
            assert!(!is_done);
            let mut input = &file[framer.offset() as usize..end];
            match framer.next(&mut input) {
                Ok(frame) => is_done = input.is_empty() && matches!(frame, Frame::End { .. }),
                Err(error) => assert_eq!(error, ReadError::Incomplete),
            }
        }
        assert!(is_done, "{name}");
    }
}

#[test]
fn a_payload_truncated_anywhere_is_refused() {
    TestEngine::new(&[], &[]).with_context(|ctx| {
        for (header, record) in recorded_values() {
            let body = [&record[..1], &record[3..]].concat();
            let version = if header.starts_with(b"REDIS") { 14 } else { 80 };
            for len in 0..=body.len() {
                let payload = [&body[..len], &[version], &[0; 9]].concat();
                let item = Payload::open(&payload).unwrap().item(ctx, b"k", None);
                assert_eq!(item.is_ok(), len == body.len());
            }
        }
    });
}

#[test]
fn faults_are_named_with_their_offset() {
    let nan = [&b"\x05\x01k\x01\x01m"[..], &f64::NAN.to_le_bytes()].concat();
    let cases: [(&[u8], _); _] = [
        (b"\x08", "unsupported value type 8 at offset 10"),
        (
            b"\x07\x01k\x81\xbd\xe7\x2d\xa2\xbb\x1e\xb4\x00\x02\x01\0",
            "unsupported module type 'vectorset' at offset 21",
        ),
        (
            b"\xf7\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x02\x01\0",
            "unsupported module type 'ReJSON-RL' at offset 9",
        ),
        (b"\xf3", "unsupported key metadata of a module at offset 10"),
        (b"\xfd\0\0\0\x7f\xfe\x01", "an expiry belongs to no key at offset 16"),
        (b"\xfe\x10\0\x01k\0", "database 16 is beyond the `databases` setting at offset 14"),
        (b"\0\x01k\0\0\x01k\0", "a key occurs twice at offset 16"),
        (b"\0\x01k\x81\0\0\0\x01\0\0\0\0", "a string is too long at offset 21"),
        (b"\0\x01k\xc3\x02\x80\xff\xff\xff\xff\0a", "invalid compressed string at offset 21"),
        (b"\x02\x01k\x02\x011\xc0\x01", "a set has a member twice at offset 17"),
        (b"\x04\x01k\x02\x01a\0\x01a\0", "a hash has a field twice at offset 19"),
        (b"\x03\x01k\x02\x01a\xfe\x01a\xff", "a sorted set has a member twice at offset 19"),
        (&nan, "a score is not a number at offset 23"),
    ];
    for (frames, reason) in cases {
        assert_eq!(damage(&file(frames)), reason);
    }
    assert_eq!(damage(b"REDIS0015"), "unsupported RDB version 15 at offset 9");
    assert_eq!(damage(b"*1\r\n$4\r\nPING"), "not an RDB file at offset 9");
}

/// A stream of version 1. Its one node has the elements `node`.
fn stream(node: &str, len: u8, rest: &[&[u8]]) -> Vec<u8> {
    let (mut bytes, mut listpack) = (b"\x0f\x01k\x01".to_vec(), ListpackWriter::with_capacity(0));
    let mut out = Writer::new(&mut bytes, &Settings::default());
    out.string(&[0; 16]);
    out.string(
        listpack.build(|out| node.split(' ').for_each(|element| out.string(element.as_bytes()))),
    );
    out.bytes(&[len, 9, 0]);
    out.bytes(&rest.concat());
    file(&bytes)
}

#[test]
fn a_stream_must_agree_with_itself() {
    let refuses = |file: Vec<u8>, reason: &str| {
        assert!(damage(&file).starts_with(reason), "{}", damage(&file))
    };
    let entry = "1 0 1 name 0 2 5 0 value 4";
    refuses(stream("2 0 1 a 0 2 5 0 x 4 2 5 0 y 4", 2, &[b"\0"]), "a stream's IDs do not ascend");
    refuses(
        stream("1 0 1 a 0 2 10 0 x 4", 1, &[b"\0"]),
        "a stream has an entry beyond its last ID",
    );
    refuses(stream("1 0 1 a 0 3 5 0 x 4", 1, &[b"\0"]), "a stream has an invalid node");
    refuses(stream(entry, 2, &[b"\0"]), "a stream's counters contradict");
    refuses(stream(entry, 1, &[b"\x02\x01g\0\0\0\0\x01g\0\0\0\0"]), "a stream has a group twice");

    let (id, time) = (&[5; 16][..], &[0; 8][..]);
    let pending = [b"\x01\x01g\0\0\x01", id, time, b"\x01"].concat();
    let consumer = |name: u8, owned: &[&[u8]]| {
        [&[1, name], time, &[owned.len() as u8], &owned.concat()].concat()
    };
    let group = |consumers: &[Vec<u8>]| {
        stream(entry, 1, &[&pending, &[consumers.len() as u8], &consumers.concat()])
    };
    load(&mut TestEngine::new(&[], &[]), &group(&[consumer(1, &[id])]), Expired::Drop).unwrap();
    refuses(group(&[]), "a pending entry has no consumer");
    refuses(group(&[consumer(1, &[&[6; 16]])]), "a claimed entry is not pending");
    refuses(group(&[consumer(1, &[id]), consumer(2, &[id])]), "a pending entry is claimed twice");
    refuses(group(&[consumer(1, &[id]), consumer(1, &[])]), "a group has a consumer twice");

    let entries: String = (1..=1000).map(|seq| format!(" 2 0 {seq} 0 4")).collect();
    let bomb = format!("1000 0 1 {} 0{entries}", "n".repeat(10_000));
    refuses(stream(&bomb, 0, &[b"\0"]), "a stream's node expands too much");
}

#[test]
fn expired_keys_are_dropped_unless_a_log_follows() {
    let file = file(b"\xfd\x01\0\0\0\0\x01k\x01v");
    for (policy, keys, expired) in [(Expired::Drop, 0, 1), (Expired::Keep, 1, 0)] {
        assert_eq!(
            load(&mut TestEngine::new(&[], &[]), &file, policy),
            Ok(Loaded { keys, expired })
        );
    }
}
