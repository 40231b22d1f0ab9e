use std::io::{self, Cursor, Read, Write};
use std::time::{Duration, Instant};

use slotwise_config::Settings;
use slotwise_engine::{SLOTS, SlotSet};
use slotwise_resp::{Protocol, Reply};

use crate::link::{Failure, Link};
use crate::nodes::Node;
use crate::round::Answers;
use crate::wire::{Framing, Header, framing};

fn node(id: &str) -> Node {
    Node { id: id.into(), host: "host".into(), port: 1 }
}

fn answer(slots: std::ops::Range<usize>, open_slot: Option<usize>, fingerprint: u64) -> Vec<u8> {
    let (mut served, mut reply) = (SlotSet::EMPTY, Reply::default());
    slots.for_each(|slot| _ = served.insert(slot));
    Header::new(&served, open_slot, fingerprint).write(b"body", &mut reply).unwrap();
    reply.into_bytes()
}

/// The bodies of two nodes' answers, or the client's error.
fn verdict(a: &[u8], b: &[u8]) -> String {
    let answers = Answers(vec![(node("a"), Ok(a.into())), (node("b"), Ok(b.into()))]);
    let text = match answers.bodies(7) {
        Ok(bodies) => bodies.iter().flat_map(|(_, body)| *body).copied().collect(),
        Err(error) => error.as_ref().to_vec(),
    };
    String::from_utf8(text).unwrap()
}

#[test]
fn answers_must_count_each_slot_once() {
    let first = answer(0..100, None, 7);
    let disputed = "TRYAGAIN The primaries do not agree on who owns slot";
    assert_eq!(verdict(&first, &answer(100..SLOTS, None, 7)), "bodybody");
    assert_eq!(verdict(&first, &answer(99..SLOTS, None, 7)), format!("{disputed} 99"));
    assert_eq!(verdict(&first, &answer(101..SLOTS, None, 7)), format!("{disputed} 100"));
    assert!(verdict(&first, &answer(100..SLOTS, Some(5), 7)).starts_with("TRYAGAIN Slot 5 is"));
    assert!(verdict(&first, &answer(100..SLOTS, None, 8)).contains("b at host:1 has another"));
}

#[test]
fn an_error_names_its_node_unless_all_give_it() {
    assert_eq!(verdict(b"-BAD thing\r\n", b"-BAD thing\r\n"), "BAD thing");
    let first = answer(0..100, None, 7);
    assert_eq!(verdict(&first, b"-BAD thing\r\n"), "BAD thing (on primary b at host:1)");
    for garbled in [&b"+OK\r\n"[..], b"$0\r\n\r\n", b"$4\r\n\x01\x00\x00\x07\r\n", b"$-1\r\n"] {
        assert!(verdict(&first, garbled).ends_with("cannot be read"), "{garbled:?}");
    }
}

#[test]
fn only_whole_values_are_framed() {
    let whole = b"%1\r\n+a\r\n*3\r\n$2\r\n\r\n\r\n$-1\r\n,1.5\r\n";
    assert_eq!(framing(whole, 1), Framing::Whole);
    for len in 0..whole.len() {
        assert_eq!(framing(&whole[..len], 1), Framing::Incomplete, "{len}");
    }
    for bad in
        [&b":1\r\n:2\r\n"[..], b"$1\r\nab\r\n", b">1\r\n:1\r\n", b"+a\rb\r\n", b"\n", b"*-2\r\n"]
    {
        assert_eq!(framing(bad, 1), Framing::Malformed, "{bad:?}");
    }
    assert_eq!(
        framing(b"%9223372036854775807\r\n%9223372036854775807\r\n", 1),
        Framing::Incomplete
    );
}

/// Accepts the login, and then sends its host's name followed by endless digits.
struct Endless(Vec<Cursor<Vec<u8>>>);

impl Read for Endless {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.pop().map_or(io::repeat(b'1').read(out), |mut reply| reply.read(out))
    }
}

impl Write for Endless {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn an_endless_reply_is_cut_short() {
    let connect: crate::Connect = |host, _, _, _| {
        Ok(Box::new(Endless([host, "+OK\r\n"].map(|it| Cursor::new(it.into())).into())))
    };
    let deadline = Instant::now() + Duration::from_secs(60);
    for (start, failure) in
        [("$999999999999\r\n", Failure::TooMuch), ("$", Failure::Garbled), ("+", Failure::Garbled)]
    {
        let node = Node { host: start.into(), ..node("a") };
        let link = Link::open(connect, &node, Protocol::Resp2, &Settings::default(), deadline);
        assert_eq!(link.unwrap().receive(1 << 20, deadline).err(), Some(failure));
    }
}
