//! A full cache goes on taking writes, and keeps to its limit, while a full sync stands still.

use std::process::Command;

use slotwise_testing::{Reply, cmd, wait_until};

use super::stalled::{KEYS, MB, Stall, Stalled, VALUE_SIZE};
use super::usage::{fill, set_limit};
use crate::helpers::files::assert_error;
use crate::start;

/// Runs `commands` on a full cache, and then writes as much again as the cache holds.
fn assert_writes_go_on_after(stall: Stall, commands: &[&[&str]]) {
    for shards in ["1", "16"] {
        let mut stalled = Stalled::new(shards, 1, stall);
        let limit = stalled.used_before;
        stalled.configure("maxmemory-policy", "allkeys-random");
        stalled.configure("maxmemory", limit);
        for command in commands {
            assert!(!matches!(stalled.client.call(command), Reply::Error(_)), "{command:?}");
        }
        fill(&mut stalled.client, "new", KEYS, VALUE_SIZE);
        assert!(stalled.client.info("slave0").unwrap().contains("send_bulk"));

        // The stream is in memory, but not the old data.
        let (used, stream) = (stalled.number("used_memory"), stalled.number("master_repl_offset"));
        assert!(used < limit + stream + 14 * MB, "{used} at {shards} shards");
        stalled.assert_replicas_catch_up();
    }
}

#[test]
fn a_flush_of_one_key_holds_up_no_write() {
    let commands: [&[_]; 3] = [&["SELECT", "1"], &["FLUSHDB"], &["SELECT", "0"]];
    assert_writes_go_on_after(Stall::InDisklessSync, &commands);
}

#[test]
fn a_flush_of_most_keys_holds_up_no_write() {
    assert_writes_go_on_after(Stall::InDisklessSync, &[&["FLUSHDB", "ASYNC"]]);
}

#[test]
fn a_flush_of_all_keys_holds_up_no_write() {
    assert_writes_go_on_after(Stall::InDisklessSync, &[&["SWAPDB", "0", "1"], &["FLUSHALL"]]);
}

#[test]
fn a_flush_during_a_sync_through_a_file_holds_up_no_write() {
    assert_writes_go_on_after(Stall::InDiskSync, &[&["FLUSHDB"]]);
}

#[test]
fn deletions_hold_up_no_write() {
    let keys: Vec<_> = (0..KEYS).map(|number| format!("key:{number}")).collect();
    let unlink: Vec<_> = ["UNLINK"].into_iter().chain(keys.iter().map(String::as_str)).collect();
    assert_writes_go_on_after(Stall::InDisklessSync, &[&unlink]);
}

#[cfg(target_os = "linux")]
#[test]
fn with_a_full_disk_a_stalled_sync_takes_memory_up_to_the_output_limit() {
    for (shards, output_limit) in [("1", 0), ("16", 0), ("1", MB), ("16", MB)] {
        let mut stalled = Stalled::new(shards, 1, Stall::InDisklessSync);
        super::stalled::fill_disk(&stalled.primary, MB as u64);
        stalled.configure("client-output-buffer-limit", format!("replica {output_limit} 0 0"));
        stalled.client.call(&["FLUSHDB"]);
        // The flushed keys are over this limit, so the write needs them saved.
        stalled.configure("maxmemory", stalled.used_before / 4);
        assert_eq!(stalled.client.call(&["SET", "a", "1"]), Reply::ok());
        if output_limit == 0 {
            stalled.assert_replicas_catch_up();
        } else {
            wait_until("the sync is given up", || stalled.number("connected_slaves") == 0);
        }
    }
}

#[test]
fn a_flush_of_one_key_leaves_no_write_waiting_for_a_stalled_save() {
    for shards in ["1", "16"] {
        let server = start(&["--shards", shards]);
        let client = &mut server.client();
        fill(client, "key", 1000, VALUE_SIZE);
        client.pipeline(&[&["SELECT", "1"][..], &["SET", "lone", "1"]]);
        // The save waits for someone to read its file.
        let file = server.dir().join(format!("temp-bgsave-{}.rdb", server.pid()));
        assert!(Command::new("mkfifo").arg(file).status().unwrap().success());
        client.call(&["BGSAVE"]);
        set_limit(client, 4 * MB);
        assert_eq!(client.call(&["FLUSHDB"]), Reply::ok());
        assert_error(client.call(cmd!["SET", "a", 1]), "OOM");
        assert_eq!(client.info("rdb_bgsave_in_progress").unwrap(), "1");
    }
}
