//! `maxmemory-clients` and CLIENT NO-EVICT.

use slotwise_testing::{Client, Reply, Server, cmd, wait_until};

use super::usage::{number, servers};

const MB: usize = 1 << 20;

/// A client that holds about `megabytes` in an open transaction, unless it is closed on the way.
fn holder(server: &Server, name: &str, no_evict: &str, megabytes: usize) -> Client {
    let (mut client, value) = (server.client(), "x".repeat(MB / 16));
    client.pipeline(&[
        &["CLIENT", "SETNAME", name][..],
        &["CLIENT", "NO-EVICT", no_evict],
        &["MULTI"],
    ]);
    (0..megabytes * 16).for_each(|_| _ = client.call(&["SET", "a", &value]));
    client
}

fn names(operator: &mut Client) -> Vec<String> {
    let list = operator.call(&["CLIENT", "LIST"]);
    let names = list.text().split(' ').filter_map(|field| field.strip_prefix("name="));
    names.filter(|name| !name.is_empty()).map(Into::into).collect()
}

#[test]
fn the_largest_clients_are_closed_until_the_rest_fit() {
    for (server, _) in servers(&["--maxmemory", "100mb"]) {
        let operator = &mut server.client();
        operator.call(&["CLIENT", "NO-EVICT", "ON"]);
        let mut holders =
            [("a", "OFF", 1), ("b", "OFF", 4), ("c", "ON", 5), ("d", "OFF", 3), ("e", "OFF", 2)]
                .map(|(name, no_evict, megabytes)| holder(&server, name, no_evict, megabytes));
        for (limit, left) in [("13mb", "acde"), ("7%", "ac"), ("1", "c")] {
            assert_eq!(operator.call(&["CONFIG", "SET", "maxmemory-clients", limit]), Reply::ok());
            wait_until(left, || names(operator).concat() == left);
            assert_eq!(number(operator, "evicted_clients"), 5 - left.len());
        }
        assert_eq!(holders[2].call(&["EXEC"]).items().len(), 5 * 16);
    }
}

#[test]
fn unsent_replies_messages_and_unfinished_requests_count() {
    let value = "x".repeat(MB);
    for (server, _) in
        servers(&["--maxmemory-clients", "8mb", "--client-output-buffer-limit", "pubsub 0 0 0"])
    {
        let [operator, reader, subscriber, talker] = &mut [(); 4].map(|()| server.client());
        operator.call(&["CLIENT", "NO-EVICT", "ON"]);
        operator.call(&["SET", "value", &value]);

        reader.write(&b"GET value\r\n".repeat(50)).unwrap();
        wait_until("the reader is closed", || number(operator, "evicted_clients") == 1);
        subscriber.call(&["SUBSCRIBE", "news"]);
        wait_until("the subscriber is closed", || {
            operator.call(cmd!["PUBLISH", "news", value]).integer() == 0
        });
        _ = talker
            .write(format!("*2\r\n$4\r\nECHO\r\n$99000000\r\n{}", value.repeat(9)).as_bytes());
        assert!(talker.is_closed());
        assert_eq!(number(operator, "evicted_clients"), 3);
        assert_eq!(server.client().call(&["GET", "value"]).text(), value);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn one_pipeline_cannot_take_far_more_than_the_limit() {
    for (server, _) in servers(&["--maxmemory-clients", "5mb"]) {
        let [operator, reader] = &mut [(); 2].map(|()| server.client());
        operator.call(&["SET", "value", &"x".repeat(200_000)]);
        let before = super::big_values::peak_resident(&server);
        reader.write(&b"GET value\r\n".repeat(500)).unwrap();
        wait_until("the reader is closed", || number(operator, "evicted_clients") == 1);
        assert!(super::big_values::peak_resident(&server) < before + 40 * MB);
        assert_eq!(number(operator, "client_output_buffer_limit_disconnections"), 0);
    }
}
