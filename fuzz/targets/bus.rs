//! The cluster bus's frames read the same however they are cut up, and again after being written.
//! Whatever its members send, a node goes on, and saves a nodes.conf that it can read.

#![no_main]

use std::net::Ipv4Addr;

use slotwise_cluster_bus::frame::{BadFrame, Body, Frame, Reader};
use slotwise_cluster_bus::{Action, Bus, Config, NodesFile};

/// A member of the cluster whose frames seed the corpus.
const NODES: &str = include_str!("../../tests/fixtures/cluster/redis-8.8.conf");

/// Reads `input` as it arrives `step` bytes at a time.
fn frames(input: &[u8], step: usize) -> (Vec<Frame>, Option<BadFrame>) {
    let (mut reader, mut frames) = (Reader::default(), Vec::new());
    for mut chunk in input.chunks(step.max(1)) {
        while !chunk.is_empty() {
            match reader.read(&mut chunk, 1 << 20, |_| true) {
                Ok(frame) => frames.extend(frame),
                Err(fault) => return (frames, Some(fault)),
            }
        }
    }
    (frames, None)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let whole = frames(input, input.len());
    assert_eq!(whole, frames(input, 200 + input.len() % 7));

    let (mut now, ip) = (1 << 40, Ipv4Addr::LOCALHOST.into());
    let mut bus = Bus::new(now, Config::default(), NodesFile::parse(NODES).unwrap(), 1, [b'5'; 40]);
    let mut dialled = Vec::new();
    for frame in whole.0.into_iter().filter(|frame| !matches!(frame.body, Body::Skipped(_))) {
        let encoded = frame.header.encode(&frame.body).unwrap();
        // The offset also chooses how much time passes, and the link that the frame comes on.
        let [time, link, ..] = frame.header.offset.to_le_bytes();
        assert_eq!(frames(&encoded, encoded.len()), (vec![frame], None));
        now += u64::from(time) * 100;
        let link = dialled.get(usize::from(link)).copied().or_else(|| bus.accepted(now, ip, ip));
        bus.received(now, link.unwrap(), &encoded);
        bus.tick(now);
        for action in bus.take_actions() {
            match action {
                Action::Save { text, .. } => _ = NodesFile::parse(&text).unwrap(),
                Action::Connect { link, .. } => {
                    bus.connected(now, link);
                    dialled.push(link);
                }
                _ => {}
            }
        }
    }
});
