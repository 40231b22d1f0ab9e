//! What the engine does around the commands, tested through them.

mod big_keys;
mod clock;
mod dump;
mod effort;
mod expiry;
mod modules;
mod observer;
mod rdb;
mod secrets;
mod slots;
mod statistics;
mod ticking;

use slotwise_engine::testing::TestEngine;

/// An engine that has these commands too.
pub(crate) fn engine() -> TestEngine {
    TestEngine::new(crate::FAMILIES, &[])
}

#[test]
fn only_writes_are_logged() {
    let mut engine = self::engine();
    assert_eq!(engine.run("SET k v"), "+OK");
    assert_eq!(engine.run("GET k"), "$1 v");
    engine.cron();
    assert_eq!(engine.take_log(), ["SET k v"]);
}
