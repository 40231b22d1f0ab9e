//! What a node makes of nodes.conf and of its stored keys.

use std::fs;

use slotwise_testing::{Reply, Server, claim_port};

use super::node::{Node, ping, read_pong};
use crate::binary;
use crate::helpers::files::assert_error;

#[test]
fn a_new_node_owns_no_slots_and_keeps_what_it_has_acknowledged() {
    let mut node = Node::start(&[]);
    assert_error(node.run("SET a 1"), "CLUSTERDOWN Hash slot not served");
    let script = ["EVAL", "return redis.call('CLUSTER', 'ADDSLOTS', 1)", "0"];
    assert_error(node.server().client().call(&script), "ERR This Redis command is not allowed");
    let id = node.id();
    node.ok("CLUSTER ADDSLOTS 7 8 100");
    node.watched.restart();
    let line = node.run("CLUSTER NODES");
    assert!(line.text().starts_with(&id) && line.text().ends_with(" 7-8 100\n"), "{line}");
    node.watched.expect(&[
        ("cluster_up", 0),
        ("cluster_slots_served", 3),
        ("cluster_slots{state=\"unassigned\"}", 16381),
        ("cluster_nodes{state=\"ok\"}", 1),
    ]);
}

#[test]
fn a_start_is_refused_for_a_file_in_use_a_fixed_primary_or_no_bus_port() {
    let node = Node::start(&[]);
    // The lock must outlast the file's replacement.
    node.ok("CLUSTER SAVECONFIG");
    let (file, (port, _lock)) = (node.server().dir().join("nodes.conf"), claim_port().unwrap());
    for (args, reason) in [
        (format!("--cluster-config-file {}", file.display()), "another node is using it"),
        (format!("--replicaof 127.0.0.1 {}", node.server().port()), "replicaof cannot be used"),
        ("--tls-cluster yes".into(), "needs `tls-port`"),
    ] {
        let args = format!("--cluster-enabled yes --cluster-port {port} --bind 127.0.0.1 {args}");
        let refusal = Server::start(binary(), &args.split(' ').collect::<Vec<_>>()).err().unwrap();
        assert!(refusal.0.contains(reason), "{refusal}");
    }
}

#[test]
fn stored_keys_claim_unowned_slots_stay_while_imported_and_leave_those_of_others() {
    let mut node = Node::start(&["--cluster-require-full-coverage", "no"]);
    node.ok("CLUSTER ADDSLOTSRANGE 0 16383");
    node.wait_until_up();
    // These are in the slots 3300, 7365, 11298 and 15495.
    ["b", "c", "d", "a"].iter().for_each(|key| node.ok(&format!("SET {key} 1")));
    node.ok("SAVE");
    let (id, other) = (node.id(), "b".repeat(40));
    node.watched.server.kill();
    let text = format!(
        "\u{feff}{id} :0@0 myself,master - 0 0 1 connected 0-4000 [11298-<-{other}]\r\n\r\n\
         {other} :0@0 master,noaddr - 0 0 2 disconnected 4001-12000\r\n\
         vars currentEpoch 2 lastVoteEpoch 0\r\n"
    );
    fs::write(node.server().dir().join("nodes.conf"), text).unwrap();
    node.watched.restart();
    node.wait_for("CLUSTER NODES", "0-4000 15495");
    let count = |slot| node.run(&format!("CLUSTER COUNTKEYSINSLOT {slot}"));
    assert_eq!([3300, 7365, 11298, 15495].map(count), [1, 0, 1, 1].map(Reply::Integer));
    assert!(node.server().output().contains("Deleting the stored keys of slots that other"));
}

#[test]
fn the_bus_answers_during_a_script_and_during_loading() {
    let mut node = Node::start(&[]);
    let _script = node.watched.start_endless_script();
    read_pong(&mut node.send_on_bus(&ping()));
    let _pipe = node.watched.restart_loading();
    read_pong(&mut node.send_on_bus(&ping()));
}
