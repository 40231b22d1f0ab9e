//! A primary and its replica.

use std::fs;

use slotwise_testing::{Reply, Server, claim_port, wait_until};
use tempfile::TempDir;

use super::node::{Node, run};
use crate::binary;
use crate::helpers::files::assert_error;

#[test]
fn a_manual_failover_loses_no_write_and_replicas_resume_from_their_offsets() {
    let [mut first, second] = Node::pair(&["--appendonly", "yes"]);
    let writer = &mut first.server().client();
    let mut acknowledged = run(writer, "INCR a");
    let waiter = &mut first.server().client();
    waiter.send(&["BLPOP", "list", "0"]);
    writer.wait_for_blocked(1);
    second.ok("CLUSTER FAILOVER");
    let moved = format!("MOVED 15495 127.0.0.1:{}", second.server().port());
    wait_until("the writer is redirected", || match run(writer, "INCR a") {
        count @ Reply::Integer(_) => {
            acknowledged = count;
            false
        }
        refusal => {
            assert_error(refusal, &moved);
            true
        }
    });
    assert_error(waiter.read(), "MOVED");
    second.wait_for("ROLE", "master");
    assert_eq!(second.run("INCRBY a 0"), acknowledged);

    let wait = || assert_eq!(second.run("WAITAOF 0 1 0").items()[1], Reply::Integer(1));
    wait();
    first.watched.server.kill();
    second.ok("SET b missed");
    first.watched.restart();
    first.wait_for("INFO replication", "master_link_status:up");
    wait();
    first.wait_until_up();
    let reader = &mut first.server().client();
    run(reader, "READONLY");
    assert_eq!(run(reader, "GET b"), Reply::bulk("missed"));
    second.watched.expect(&[
        ("replication_syncs_total{kind=\"full\"}", 0),
        ("replication_syncs_total{kind=\"partial\"}", 2),
        ("cluster_promotions_total", 1),
    ]);

    first.ok("CLUSTER RESET");
    assert_eq!(first.run("DBSIZE"), Reply::Integer(0));
    assert_eq!(first.run("ROLE").items()[0], Reply::bulk("master"));
}

#[test]
fn a_long_script_lets_neither_publications_overtake_nor_a_demoted_primary_take_writes() {
    let [primary, replica] = Node::pair(&["--busy-reply-threshold", "0"]);
    let subscriber = &mut primary.server().client();
    run(subscriber, "SUBSCRIBE news");
    // `b` is on the first shard, and `a` on another.
    let script = &mut primary.server().client();
    let source =
        "redis.log(redis.LOG_WARNING, 'spinning') while true do redis.call('GET', KEYS[1]) end";
    script.send(&["EVAL", source, "1", "b"]);
    wait_until("the script runs", || primary.server().output().contains("spinning"));

    let numbers: Vec<_> = (0..2000).map(|number| number.to_string()).collect();
    let publisher = &mut replica.server().client();
    numbers.iter().for_each(|number| publisher.send(&["PUBLISH", "news", number]));
    replica.ok("CLUSTER FAILOVER TAKEOVER");
    primary.wait_for("SET a 1", "CLUSTERDOWN");

    primary.ok("SCRIPT KILL");
    primary.wait_for("SET a 1", "MOVED");
    for number in numbers {
        assert_eq!(subscriber.read().items()[2], Reply::bulk(number));
    }
}

#[test]
fn config_rewrite_leaves_a_replicas_primary_to_its_nodes_file() {
    let (primary, folder, (port, _lock)) =
        (Node::start(&[]), TempDir::new().unwrap(), claim_port().unwrap());
    let file = folder.path().join("slotwise.conf");
    fs::write(&file, format!("cluster-enabled yes\ncluster-port {port}\nbind 127.0.0.1\n"))
        .unwrap();
    let mut replica = Server::start(binary(), &[&file]).unwrap();
    let client = &mut replica.client();
    primary.ok(&format!("CLUSTER MEET 127.0.0.1 {} {port}", replica.port()));
    let replicate = format!("CLUSTER REPLICATE {}", primary.id());
    wait_until("the primary is known", || run(client, &replicate) == Reply::ok());
    assert_eq!(run(client, "CONFIG REWRITE"), Reply::ok());
    assert!(!fs::read_to_string(&file).unwrap().contains("replicaof"));
    replica.restart(&[&file]).unwrap();
    assert_eq!(replica.client().info("master_port"), Some(primary.server().port().to_string()));
}

#[test]
fn a_replica_does_not_copy_a_stranger_at_its_primarys_address() {
    let [mut primary, replica] = Node::pair(&[]);
    primary.ok("SET a 1");
    replica.wait_for("DBSIZE", "1");
    let (stranger, port) = (Node::start(&[]), primary.server().port());
    primary.watched.server.kill();
    // Its bus port differs, so only the link can notice.
    stranger.ok(&format!("CONFIG SET port {port}"));
    wait_until("the replica refuses it", || replica.server().output().contains("another node"));
    assert_eq!(replica.run("DBSIZE"), Reply::Integer(1));
}

#[test]
fn a_shard_publication_does_not_carry_its_transactions_writes_into_a_migrating_slot() {
    let [source, destination] = [Node::start(&[]), Node::start(&[])];
    source.ok("CLUSTER ADDSLOTSRANGE 0 16383");
    source.meet(&destination);
    source.wait_until_up();
    let client = &mut source.server().client();
    run(client, "MULTI");
    for command in ["SPUBLISH a news", "SET a 1"] {
        assert_eq!(run(client, command).text(), "QUEUED");
    }
    source.ok(&format!("CLUSTER SETSLOT 15495 MIGRATING {}", destination.id()));
    assert_error(run(client, "EXEC"), "ASK 15495");
}
