//! A nodes.conf that is accepted reads the same after being written, and a node starts from it.

#![no_main]

use slotwise_cluster_bus::{Bus, Config, NodesFile};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(Some(file)) = NodesFile::parse(&String::from_utf8_lossy(input)) else { return };
    assert_eq!(NodesFile::parse(&file.to_string()), Ok(Some(file.clone())));

    let mut bus = Bus::new(1 << 40, Config::default(), Some(file), 1, [b'5'; 40]);
    for seconds in [0, 20, 40] {
        bus.tick((1 << 40) + seconds * 1000);
        bus.take_actions();
    }
    _ = (bus.describe_nodes(false), bus.slot_ranges(), bus.shards(), bus.summary());
    NodesFile::parse(&bus.nodes_file().to_string()).unwrap();
});
