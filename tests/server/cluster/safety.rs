//! The bus's port, its limits, and a disk that fails.

use std::fs;
use std::io::{ErrorKind, Read};
use std::net::TcpStream;
use std::time::Duration;

use slotwise_testing::{PATIENCE, Reply, wait_until};

use super::node::{HEADER_LEN, Node, ping, read_pong};
use crate::helpers::files::assert_error;

#[test]
fn garbage_and_oversized_frames_close_only_their_link() {
    let node = Node::start(&[]);
    let claiming = |len: u32| [&ping()[..4], &len.to_be_bytes(), &ping()[8..]].concat();
    let mut rng = fastrand::Rng::with_seed(1);
    let noise: Vec<_> = (0..HEADER_LEN).map(|_| rng.u8(..)).collect();
    let bad = [
        b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec(),
        noise,
        claiming(u32::MAX),
        claiming(8),
    ];
    for bytes in &bad {
        let outcome = node.send_on_bus(bytes).read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(outcome, Ok(0) | Err(ErrorKind::ConnectionReset)), "{outcome:?}");
    }
    read_pong(&mut node.send_on_bus(&ping()));
    node.watched.expect(&[
        ("cluster_links_dropped_total{reason=\"refused\"}", bad.len() as u64),
        ("cluster_links", 0),
        ("cluster_nodes{state=\"ok\"}", 1),
    ]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_bus_listens_only_where_bind_says() {
    let node = Node::start(&[]);
    let listens =
        || ["127.0.0.1", "127.0.0.2"].map(|ip| TcpStream::connect((ip, node.bus_port)).is_ok());
    assert_eq!(listens(), [true, false]);
    node.ok("CONFIG SET bind 127.0.0.2");
    assert_eq!(listens(), [false, true]);
}

#[test]
fn an_epoch_does_not_leave_the_node_until_it_is_saved() {
    let node = Node::start(&[]);
    let drafts = ["nodes.conf.new", "nodes.conf.tmp"].map(|name| node.server().dir().join(name));
    drafts.iter().for_each(|path| fs::create_dir(path).unwrap());
    assert_error(node.run("CLUSTER BUMPEPOCH"), "ERR error saving the cluster node config");
    let mut socket = node.send_on_bus(&ping());
    node.watched.expect(&[
        ("cluster_config_file_failing", 1),
        ("cluster_messages_received_total{kind=\"ping\"}", 1),
    ]);
    socket.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
    assert_eq!(socket.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);

    drafts.iter().for_each(|path| fs::remove_dir(path).unwrap());
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(read_pong(&mut socket), 1);
    let saved = fs::read_to_string(node.server().dir().join("nodes.conf")).unwrap();
    assert!(saved.contains("currentEpoch 1 "), "{saved}");
}

#[test]
fn a_link_to_a_peer_that_does_not_read_is_closed_at_the_limit() {
    let [node, peer] = [(); 2].map(|()| Node::start(&["--cluster-link-sendbuf-limit", "1mb"]));
    node.meet(&peer);
    peer.server().signal("STOP");
    let (client, message) = (&mut node.server().client(), "x".repeat(256 << 10));
    wait_until("the link overflows", || {
        assert_eq!(client.call(&["PUBLISH", "news", &message]), Reply::Integer(0));
        !client.call(&["CLUSTER", "INFO"]).text().contains("buffer_limit_exceeded:0")
    });
    peer.server().signal("CONT");
}
