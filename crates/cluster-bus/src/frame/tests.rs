use super::*;

/// One frame of each kind but MEET, as Redis sent them.
const REDIS: &[u8] = include_bytes!("../../../../tests/fixtures/cluster/redis-8.8.frames");
const VALKEY: &[u8] = include_bytes!("../../../../tests/fixtures/cluster/valkey-9.1.frames");
const MAX_BULK_LEN: usize = 1 << 20;

fn read_in_steps(input: &[u8], step: usize) -> Result<Vec<Frame>, BadFrame> {
    let (mut reader, mut frames) = (Reader::default(), Vec::new());
    for mut chunk in input.chunks(step) {
        while !chunk.is_empty() {
            frames.extend(reader.read(&mut chunk, MAX_BULK_LEN, |_| true)?);
        }
    }
    Ok(frames)
}

fn read(input: &[u8]) -> Result<Vec<Frame>, BadFrame> {
    read_in_steps(input, input.len())
}

fn encoded(body: Body) -> Vec<u8> {
    read(REDIS).unwrap()[0].header.encode(&body).unwrap().into()
}

fn with_extensions(extensions: Vec<Extension>) -> Body {
    Body::Heartbeat { beat: Beat::Meet, gossip: Vec::new(), extensions }
}

fn set_len(frame: &mut [u8], len: usize) {
    frame[4..8].copy_from_slice(&(len as u32).to_be_bytes());
}

#[test]
fn the_frames_of_redis_are_read_however_they_are_cut_and_written_back_the_same() {
    let frames = read(REDIS).unwrap();
    let kinds: Vec<_> = frames.iter().map(|frame| frame.body.kind()).collect();
    assert_eq!(kinds, [0, 1, 3, 4, 5, 6, 7, 8, 10]);
    let (channel, message) = ("ch".into(), "hi".into());
    assert_eq!(frames[3].body, Body::Publish { channel, message, is_sharded: false });
    assert_eq!(
        frames[3].header.address,
        Address { ip: "".into(), ports: [31002, 0], bus_port: 31052 }
    );
    assert!(frames[3].header.slots.ranges().eq([5001..=10000]));
    assert_eq!(read_in_steps(REDIS, 97).unwrap(), frames);

    let written = frames.iter().flat_map(|frame| frame.header.encode(&frame.body).unwrap());
    assert!(written.eq(REDIS.iter().copied()));
}

#[test]
fn valkey_is_known_by_its_header() {
    assert!(matches!(read(&VALKEY[..HEADER_LEN]), Err(BadFrame::Valkey(_))));
}

#[test]
fn a_frame_is_refused_for_the_length_that_it_claims() {
    let publication = Body::Publish { channel: "c".into(), message: "m".into(), is_sharded: true };
    let largest = HEADER_LEN + 8 + 2 * MAX_BULK_LEN;
    for (body, len) in [
        (Body::Vote, HEADER_LEN + 1),
        (Body::Vote, HEADER_LEN - 1),
        (with_extensions(Vec::new()), 1 << 20),
        (publication.clone(), largest + 1),
        (Body::Skipped(9), u32::MAX as usize),
    ] {
        let (kind, mut frame) = (body.kind(), encoded(body));
        set_len(&mut frame, len);
        assert_eq!(read(&frame[..16]), Err(BadFrame::Length { kind, len }));
    }
    assert_eq!(read(b"*1\r\n$4\r\nPING\r\n\r\n"), Err(BadFrame::Signature));

    let (mut reader, mut frame) = (Reader::default(), encoded(publication));
    set_len(&mut frame, largest);
    assert_eq!(reader.read(&mut &frame[..], MAX_BULK_LEN, |_| true), Ok(None));
    assert!(reader.memory() < 2 * HEADER_LEN);
}

#[test]
fn a_strangers_publication_is_passed_over_and_not_kept() {
    let message = vec![0; 100_000].into();
    let publication = encoded(Body::Publish { channel: "c".into(), message, is_sharded: false });
    let input = [publication, encoded(Body::Vote)].concat();
    let (mut reader, mut input) = (Reader::default(), &input[..]);
    for body in [Body::Skipped(4), Body::Vote] {
        assert_eq!(reader.read(&mut input, MAX_BULK_LEN, |_| false).unwrap().unwrap().body, body);
        assert_eq!(reader.memory(), HEADER_LEN);
    }
}

#[test]
fn extensions_that_are_unknown_or_unfit_are_left_out() {
    let id = NodeId::parse(&[b'a'; 40]).unwrap();
    let fit = vec![Extension::Forgotten(id, 59), Extension::Name("a:b/c".into())];
    let unfit = ["a b", "a\nb", "a,shard-id=1", &"a".repeat(256)];
    let unfit = unfit.map(|name| Extension::Hostname(name.into()));
    let frame = encoded(with_extensions([&unfit[..], &fit].concat()));
    assert_eq!(read(&frame).unwrap()[0].body, with_extensions(fit));

    // Type 4 at any other length is Valkey's address for clients, and no secret.
    for kind in [4, 99] {
        let mut frame = encoded(with_extensions(vec![Extension::Name("10.0.0.1".into())]));
        frame[HEADER_LEN + 5] = kind;
        assert_eq!(read(&frame).unwrap()[0].body, with_extensions(Vec::new()));
    }
}

#[test]
fn parts_must_add_up_to_the_length() {
    let mut padded = encoded(with_extensions(Vec::new()));
    padded.extend([0; 8]);
    set_len(&mut padded, HEADER_LEN + 8);
    assert_eq!(read(&padded), Err(BadFrame::Contents));
    // Now the padding is an extension that has no length.
    padded[2215] = 1;
    assert_eq!(read(&padded), Err(BadFrame::Contents));

    let mut publication =
        encoded(Body::Publish { channel: "c".into(), message: "m".into(), is_sharded: false });
    publication[HEADER_LEN..][..8].fill(0xff);
    assert_eq!(read(&publication), Err(BadFrame::Contents));
}
