//! Pub/sub across threads.

use slotwise_testing::{Client, Reply, Server, cmd, wait_until};

use crate::helpers::concurrency::concurrently;
use crate::{KEYS, start};

fn subscriber(server: &Server, pattern: &str) -> Client {
    let mut client = server.client();
    client.call(&["PSUBSCRIBE", pattern]);
    client
}

/// The channel and text of the next message.
fn receive(client: &mut Client) -> (String, String) {
    let message = client.read();
    let [_, _, channel, text] = message.items() else {
        panic!("expected a pmessage, got {message}");
    };
    (channel.text().to_owned(), text.text().to_owned())
}

#[test]
fn all_subscribers_see_one_order() {
    const ROUNDS: usize = 300;
    let server = start(&["--notify-keyspace-events", "K$"]);
    let mut subscribers: Vec<_> = (0..4).map(|_| subscriber(&server, "*")).collect();

    // Each publisher alternates between messages and notifications from every shard.
    let channel_of = |publisher, round: usize| match round % 2 {
        0 => format!("{publisher}/{round}"),
        _ => format!("__keyspace@0__:{{{}}}{publisher}/{round}", KEYS[round / 2 % KEYS.len()]),
    };
    concurrently(&server, KEYS.len(), |publisher, client| {
        for round in 0..ROUNDS {
            let channel = channel_of(publisher, round);
            match channel.split_once(':') {
                None => client.send(&["PUBLISH", &channel, "text"]),
                Some((_, key)) => client.send(&["SET", key, "text"]),
            }
            if round % 5 == 4 {
                (0..5).for_each(|_| _ = client.read());
            }
        }
    });

    let mut orders = subscribers.iter_mut().map(|client| {
        let channels = (0..KEYS.len() * ROUNDS).map(|_| receive(client).0);
        channels.collect::<Vec<_>>()
    });
    let first = orders.next().unwrap();
    assert!(orders.all(|order| order == first), "the orders differ");
    for publisher in 0..KEYS.len() {
        let own = first.iter().filter(|channel| channel.contains(&format!("{publisher}/")));
        let sent = (0..ROUNDS).map(|round| channel_of(publisher, round));
        assert!(own.cloned().eq(sent), "{publisher}'s messages are out of order");
    }
}

/// Publishes until a subscriber that never reads is gone, while another keeps up.
fn cuts_off_the_stalled_subscriber(limit: &str) {
    let server = start(&["--client-output-buffer-limit", limit]);
    let (mut stalled, mut reader) = (subscriber(&server, "news"), subscriber(&server, "news"));
    let (mut publisher, text) = (server.client(), "x".repeat(256 << 10));

    wait_until("the stalled subscriber is cut off", || {
        let receivers = publisher.call(cmd!["PUBLISH", "news", text]);
        assert!(receive(&mut reader).1 == text);
        receivers == Reply::Integer(1)
    });
    let disconnections = publisher.info("client_output_buffer_limit_disconnections");
    assert_eq!(disconnections.as_deref(), Some("1"));
    let end = std::iter::repeat_with(|| stalled.try_read()).find_map(Result::err);
    assert_ne!(end.unwrap().kind(), std::io::ErrorKind::TimedOut);
}

#[test]
fn the_hard_limit_cuts_off_a_subscriber_that_never_reads() {
    cuts_off_the_stalled_subscriber("pubsub 2mb 0 0");
}

#[test]
fn the_soft_limit_cuts_off_a_subscriber_that_never_reads() {
    cuts_off_the_stalled_subscriber("pubsub 0 1mb 1");
}
