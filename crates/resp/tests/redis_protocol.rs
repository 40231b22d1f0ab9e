//! Our encoder and parser against the `redis-protocol` crate, which shares no code with them.

use fastrand::Rng;
use redis_protocol::resp2::types::{OwnedFrame as Resp2, Resp2Frame};
use redis_protocol::resp3::types::{OwnedFrame as Resp3, VerbatimStringFormat};
use redis_protocol::{resp2, resp3};
use slotwise_resp::{Parser, Protocol, Reply};

const SEEDS: u64 = 2_000;

/// Bytes that look like framing, with lengths of one to four digits.
fn bytes(rng: &mut Rng) -> Vec<u8> {
    let limit = 10_usize.pow(rng.u32(1..=3)) + 100 * usize::from(rng.bool());
    (0..rng.usize(..limit)).map(|_| b"\r\n$*-10a\0\xff"[rng.usize(..10)]).collect()
}

fn word(rng: &mut Rng) -> String {
    (0..rng.usize(..12)).map(|_| rng.alphanumeric()).collect()
}

fn integer(rng: &mut Rng) -> i64 {
    rng.i64(..) >> rng.u32(..64)
}

/// A value of at most `depth` levels. A set's members and a map's keys are never aggregates.
fn value(rng: &mut Rng, depth: u32) -> Resp3 {
    let (attributes, len) = (None, 0..rng.usize(..13));
    match rng.u8(..if depth == 0 { 9 } else { 15 }) {
        0 => Resp3::Null,
        1 => Resp3::SimpleString { data: word(rng).into(), attributes },
        2 => Resp3::SimpleError { data: word(rng), attributes },
        3 => Resp3::Number { data: integer(rng), attributes },
        4 => Resp3::Boolean { data: rng.bool(), attributes },
        5 => Resp3::BlobString { data: bytes(rng), attributes },
        6 => Resp3::BigNumber { data: rng.i128(..).to_string().into(), attributes },
        7 => Resp3::VerbatimString {
            data: bytes(rng),
            format: VerbatimStringFormat::Text,
            attributes,
        },
        8 => {
            let doubles = [integer(rng) as f64, f64::from_bits(rng.u64(..)), f64::NEG_INFINITY];
            let data = rng.choice(doubles).filter(|data| !data.is_nan()).unwrap_or(f64::INFINITY);
            Resp3::Double { data, attributes }
        }
        9 => Resp3::Set { data: len.map(|_| value(rng, 0)).collect(), attributes },
        10 => Resp3::Push { data: len.map(|_| value(rng, depth - 1)).collect(), attributes },
        11 | 12 => Resp3::Map {
            data: len.map(|_| (value(rng, 0), value(rng, depth - 1))).collect(),
            attributes,
        },
        _ => Resp3::Array { data: len.map(|_| value(rng, depth - 1)).collect(), attributes },
    }
}

fn write(value: &Resp3, reply: &mut Reply) {
    match value {
        Resp3::Null => reply.null(),
        Resp3::SimpleString { data, .. } => reply.status(data),
        Resp3::SimpleError { data, .. } => reply.error(data),
        Resp3::Number { data, .. } => reply.integer(*data),
        Resp3::Boolean { data, .. } => reply.boolean(*data),
        Resp3::BlobString { data, .. } => reply.bulk(data),
        Resp3::BigNumber { data, .. } => reply.big_number(data),
        Resp3::VerbatimString { data, .. } => reply.verbatim(b"txt", data),
        Resp3::Double { data, .. } => reply.double(*data),
        Resp3::Set { data, .. } => reply.set(data.len()),
        Resp3::Push { data, .. } => reply.push(data.len()),
        Resp3::Map { data, .. } => reply.map(data.len()),
        Resp3::Array { data, .. } => reply.array(data.len()),
        _ => unreachable!("{value:?} is not generated"),
    }
    items(value).into_iter().for_each(|item| write(item, reply));
}

/// What follows an aggregate's header.
fn items(value: &Resp3) -> Vec<&Resp3> {
    match value {
        Resp3::Array { data, .. } | Resp3::Push { data, .. } => data.iter().collect(),
        Resp3::Set { data, .. } => data.iter().collect(),
        Resp3::Map { data, .. } => data.iter().flat_map(|(key, value)| [key, value]).collect(),
        _ => Vec::new(),
    }
}

/// Whether `frame` is the form that `value` takes for a RESP2 client.
fn stands_for(frame: &Resp2, value: &Resp3) -> bool {
    match (frame, value) {
        (Resp2::Null, Resp3::Null) => true,
        (Resp2::Error(text), Resp3::SimpleError { data, .. }) => text == data,
        (Resp2::Integer(number), Resp3::Number { data, .. }) => number == data,
        (Resp2::Integer(number), Resp3::Boolean { data, .. }) => *number == i64::from(*data),
        (Resp2::SimpleString(bytes), Resp3::SimpleString { data, .. })
        | (
            Resp2::BulkString(bytes),
            Resp3::BlobString { data, .. }
            | Resp3::BigNumber { data, .. }
            | Resp3::VerbatimString { data, .. },
        ) => bytes == data,
        (Resp2::BulkString(text), Resp3::Double { data, .. }) => {
            String::from_utf8_lossy(text).parse() == Ok(*data)
        }
        (
            Resp2::Array(frames),
            Resp3::Array { .. } | Resp3::Push { .. } | Resp3::Set { .. } | Resp3::Map { .. },
        ) => {
            let items = items(value);
            frames.len() == items.len()
                && frames.iter().zip(items).all(|(frame, item)| stands_for(frame, item))
        }
        _ => false,
    }
}

fn written(seed: u64, protocol: Protocol) -> (Resp3, Vec<u8>) {
    let (value, mut reply) = (value(&mut Rng::with_seed(seed), 2), Reply::new(protocol));
    write(&value, &mut reply);
    (value, reply.into_bytes())
}

#[test]
fn resp3_replies_decode_to_what_was_written() {
    for seed in 0..SEEDS {
        let (value, bytes) = written(seed, Protocol::Resp3);
        let decoded = resp3::decode::complete::decode(&bytes).unwrap();
        assert_eq!(decoded, Some((value, bytes.len())), "seed {seed}");
    }
}

#[test]
fn resp2_replies_decode_to_what_was_written() {
    for seed in 0..SEEDS {
        let (value, bytes) = written(seed, Protocol::Resp2);
        let (frame, len) = resp2::decode::decode(&bytes).unwrap().unwrap();
        assert_eq!(len, bytes.len(), "seed {seed}");
        assert!(stands_for(&frame, &value), "seed {seed}: {frame:?} for {value:?}");
    }
}

#[test]
fn requests_parse_to_what_was_encoded() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let words: Vec<_> = (0..rng.usize(1..13)).map(|_| bytes(rng)).collect();
        let frame = Resp2::Array(words.iter().cloned().map(Resp2::BulkString).collect());
        let mut input = vec![0; frame.encode_len(false)];
        resp2::encode::encode(&mut input, &frame, false).unwrap();

        let (mut parser, mut args) = (Parser::default(), Vec::new());
        let start = &input[..rng.usize(..input.len())];
        assert!(parser.parse(start, usize::MAX, &mut args).unwrap().is_none(), "seed {seed}");
        let request = parser.parse(&input, usize::MAX, &mut args).unwrap().unwrap();
        assert_eq!(request.len, input.len(), "seed {seed}");
        assert_eq!(args, words, "seed {seed}");
    }
}
