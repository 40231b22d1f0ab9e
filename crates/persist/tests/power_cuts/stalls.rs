//! A thread that serves connections writes the log only while the disk gives no sign of stalling.

use std::thread;
use std::time::Duration;

use slotwise_persist::testing::SimulatedDisk;

use crate::machine::Machine;

/// Makes a write, which must be in the file when it is acknowledged. Says whether this thread has written it.
fn is_written_here(machine: &mut Machine, disk: &SimulatedDisk) -> bool {
    disk.state().last_writer = None;
    assert_eq!(machine.ask(0, "SET a 1"), "+OK");
    disk.state().last_writer.expect("the reply has waited") == thread::current().id()
}

fn host_that_writes(disk: &SimulatedDisk) -> Machine {
    let mut machine = Machine::boot(disk, &["appendfsync", "no"], 2).unwrap();
    machine.is_host = true;
    while !is_written_here(&mut machine, disk) {}
    machine
}

#[test]
fn after_one_slow_write_the_log_is_left_to_its_own_thread() {
    let disk = SimulatedDisk::default();
    let mut machine = host_that_writes(&disk);
    disk.state().write_time = Duration::from_millis(100);
    is_written_here(&mut machine, &disk);
    assert!(!is_written_here(&mut machine, &disk));
}

#[test]
fn during_a_stalled_sync_commands_are_answered_and_the_log_is_left_to_its_own_thread() {
    let disk = SimulatedDisk::default();
    let mut machine = host_that_writes(&disk);
    let (release, released) = crossbeam_channel::bounded::<()>(0);
    disk.state().holds_syncs = Some(released);
    machine.send(1, "SET b 1\nWAITAOF 1 0 0");
    machine.ask_until(0, "INFO persistence", "aof_pending_bio_fsync:1");
    for _ in 0..20 {
        assert!(!is_written_here(&mut machine, &disk));
        assert_eq!(machine.ask(0, "GET b"), "$1 1");
    }
    assert_eq!(machine.replies(1), None);

    drop(release);
    assert_eq!(machine.wait(1), "+OK *2 :1 :0");
    while !is_written_here(&mut machine, &disk) {}
}
