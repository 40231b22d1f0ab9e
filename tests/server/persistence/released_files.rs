//! The data folders in tests/fixtures/folders open whole.

use std::fs;
use std::path::Path;

use slotwise_testing::{Reply, Server, claim_port, wait_until};

use crate::start;

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_folder(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}

fn start_in(fixture: &str, args: &[&str]) -> Server {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/folders");
    let mut server = start(&[]);
    server.kill();
    copy_folder(&fixtures.join(fixture), server.dir());
    server.restart(args).unwrap();
    server
}

#[test]
fn a_cluster_node_keeps_its_keys_its_id_and_its_replication_position() {
    let (bus_port, _lock) = claim_port().unwrap();
    let bus_port = bus_port.to_string();
    for (mode, appendonly) in
        [("emulated", "yes"), ("emulated", "no"), ("yes", "yes"), ("yes", "no")]
    {
        let args =
            ["--cluster-enabled", mode, "--cluster-port", &bus_port, "--appendonly", appendonly];
        let server = start_in("slotwise-0.1.0-cluster-node", &args);
        let client = &mut server.client();
        wait_until("the cluster is up", || {
            client.call(&["CLUSTER", "INFO"]).text().contains("cluster_state:ok")
        });
        assert_eq!(client.call(&["GET", "before"]), Reply::bulk("1"));
        assert_eq!(client.call(&["LRANGE", "after", "0", "-1"]).to_string(), r#"["a", "b"]"#);
        let id = Reply::bulk("802aca47ed1199ee0d6fe97e8d1cea5746c60462");
        assert_eq!(client.call(&["CLUSTER", "MYID"]), id);
        let info = client.call(&["INFO", "replication"]).to_string();
        assert!(info.contains("master_replid2:92fcb15d1f23edd55cb796321dbbbd563176a376"), "{info}");
        assert!(info.contains("master_repl_offset:63"), "{info}");
    }
}

#[test]
fn a_stream_whose_last_id_was_lowered_loads() {
    let args = ["--appendonly", "yes", "--aof-load-errors", "refuse"];
    let server = start_in("slotwise-0.1.0-lowered-stream", &args);
    let client = &mut server.client();
    let info = client.call(&["XINFO", "STREAM", "x"]).to_string().replace("\n  ", " ");
    for part in
        [r#""length", 2"#, r#""last-generated-id", "3-0""#, r#""max-deleted-entry-id", "0-0""#]
    {
        assert!(info.contains(part), "{info}");
    }
    assert_eq!(client.call(&["XPENDING", "x", "g"]).items()[0].integer(), 2);
}
