//! The AOF on a disk that forgets what was not synced, which killing a process cannot show.
//!
//! The seed fixes the clients' choices and the disk's dice. The AOF's threads run freely.

mod machine;
mod stalls;

use fastrand::Rng;
use machine::Machine;
use slotwise_persist::Disk;
use slotwise_persist::testing::{Image, SimulatedDisk};

const WRITERS: usize = 3;
/// The client after the writers.
const OPERATOR: usize = WRITERS;
const TRANSACTIONS: u64 = 25;

/// Writers count in two keys at once, while an operator sends commands drawn from `meddling`.
/// What a writer learns from `confirmation`, or else from EXEC's reply, must survive any power cut.
fn run(seed: u64, policy: &str, confirmation: &str, meddling: &[&str], failures: f64) {
    let (rng, disk) = (&mut Rng::with_seed(seed), SimulatedDisk::default());
    let mut state = disk.state();
    (state.rng, state.power_cuts, state.promised) = (rng.fork(), 0.05, vec![0; WRITERS]);
    drop(state);
    let preamble = if rng.bool() { "yes" } else { "no" };
    let directives = ["appendfsync", policy, "aof-use-rdb-preamble", preamble];
    let mut machine = Machine::boot(&disk, &directives, WRITERS + 1).unwrap();
    machine.is_host = rng.bool();
    disk.state().write_failures = 3.0 * failures;
    disk.state().other_failures = failures;

    let transaction =
        |writer| format!("MULTI\nINCR a{writer}\nINCR b{writer}\nEXEC\n{confirmation}");
    (0..WRITERS).for_each(|writer| machine.send(writer, &transaction(writer)));
    machine.send(OPERATOR, "");
    let mut counts = [0; WRITERS];
    while counts.iter().any(|&count| count < TRANSACTIONS) {
        machine.tick();
        if rng.u8(..8) == 0 && machine.replies(OPERATOR).is_some() {
            machine.send(OPERATOR, rng.choice(meddling).unwrap());
        }
        for (writer, count) in counts.iter_mut().enumerate() {
            let Some(replies) = machine.replies(writer) else {
                continue;
            };
            if !replies.contains("MISCONF") {
                *count += 1;
                let (_, confirmed) =
                    replies.split_once(&format!("*2 :{count} :{count}")).expect(&replies);
                if confirmation.is_empty() || confirmed == " *2 :1 :0" {
                    let mut state = disk.state();
                    state.promised[writer] = *count;
                    if rng.u8(..4) == 0 {
                        state.record_power_cut();
                    }
                }
            }
            machine.send(writer, &transaction(writer));
        }
    }
    assert!(disk.state().promised.iter().any(|&count| count > 0), "seed {seed} tests nothing");
    let images = std::mem::take(&mut disk.state().images);
    for (image, promised) in images {
        check(seed, image, &promised);
    }
}

fn check(seed: u64, image: Image, promised: &[u64]) {
    let names: Vec<_> = image.iter().map(|(path, bytes)| (path.clone(), bytes.len())).collect();
    let mut machine = Machine::boot(&SimulatedDisk::holding(image), &[], 1)
        .unwrap_or_else(|error| panic!("seed {seed}: {error:#}\n{names:#?}"));
    for (writer, &promised) in promised.iter().enumerate() {
        let replies = machine.ask(0, &format!("INCRBY a{writer} 0\nINCRBY b{writer} 0"));
        let (a, b) = replies[1..].split_once(" :").unwrap();
        assert_eq!(a, b, "seed {seed}: half a transaction\n{names:#?}");
        assert!(
            a.parse::<u64>().unwrap() >= promised,
            "seed {seed}: {a} of {promised}\n{names:#?}"
        );
    }
}

/// The seeds to run. The environment variable `SEEDS` asks for more.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(4, |count| count.parse().unwrap())
}

#[test]
fn under_always_what_is_acknowledged_survives() {
    for seed in seeds() {
        run(seed, "always", "", &["BGREWRITEAOF", "DBSIZE"], 0.0);
    }
}

#[test]
fn under_always_what_is_acknowledged_survives_a_failing_disk() {
    for seed in seeds() {
        run(seed, "always", "", &["BGREWRITEAOF", "INFO"], 0.02);
    }
}

#[test]
fn what_waitaof_confirms_survives_a_failing_disk_and_switching() {
    let meddling = [
        "BGREWRITEAOF",
        "BGREWRITEAOF",
        "CONFIG SET appendfsync no",
        "CONFIG SET appendfsync everysec",
        "CONFIG SET appendonly no\nCONFIG SET appendonly yes\nBGREWRITEAOF\nWAITAOF 1 0 30",
    ];
    for seed in seeds() {
        run(seed, "everysec", "WAITAOF 1 0 0", &meddling, 0.02);
    }
}

/// What a start would find in `key` after a power cut now.
fn after_power_cut(disk: &SimulatedDisk, key: &str) -> String {
    let mut machine = Machine::boot(&disk.after_power_cut(), &[], 1).unwrap();
    machine.ask(0, &format!("GET {key}"))
}

#[test]
fn everysec_syncs_unasked() {
    let disk = SimulatedDisk::default();
    let mut machine = Machine::boot(&disk, &[], 1).unwrap();
    assert_eq!(machine.ask(0, "SET a 1"), "+OK");
    machine.ask_until(0, "WAITAOF 0 0 0", "*2 :1 :0");
    assert_eq!(after_power_cut(&disk, "a"), "$1 1");
}

#[test]
fn a_failed_write_is_held_back_and_shown_until_it_succeeds() {
    let disk = SimulatedDisk::default();
    let mut machine = Machine::boot(&disk, &["appendfsync", "always"], 2).unwrap();
    assert_eq!(machine.ask(0, "SET brief 1 PX 200"), "+OK");
    disk.state().write_failures = 1.0;
    machine.send(0, "SET a 1");
    machine.ask_until(1, "INFO persistence", "aof_last_write_status:err");
    machine.ask_until(1, "PING", "-MISCONF Errors writing to the AOF file");
    assert!(machine.ask(1, "SET b 1").starts_with("-MISCONF"));
    // Reads go on, even one that has to propagate an expiry.
    machine.ask_until(1, "GET brief", "$-1");
    assert_eq!(machine.ask(1, "GET a"), "$1 1");
    assert!(machine.ask(1, "BGREWRITEAOF").ends_with("scheduled"));
    let info = machine.ask(1, "INFO persistence");
    assert!(info.contains("aof_rewrite_scheduled:1"), "{info}");
    assert_eq!(machine.replies(0), None);

    disk.state().write_failures = 0.0;
    assert_eq!(machine.wait(0), "+OK");
    assert_eq!(after_power_cut(&disk, "a"), "$1 1");
    assert_eq!(machine.ask(0, "SET b 1"), "+OK");
    assert!(machine.ask(1, "INFO persistence").contains("aof_last_write_status:ok"));
}

#[test]
fn a_failed_sync_is_not_tried_again_but_mended_by_a_rewrite() {
    let disk = SimulatedDisk::default();
    let mut machine = Machine::boot(&disk, &["appendfsync", "always"], 2).unwrap();
    disk.state().other_failures = 1.0;
    machine.send(0, "SET a 1");
    machine.ask_until(1, "INFO persistence", "aof_last_bgrewrite_status:err");
    assert!(machine.ask(1, "INFO persistence").contains("aof_last_write_status:err"));
    assert_eq!(machine.replies(0), None);

    disk.state().other_failures = 0.0;
    assert_eq!(machine.wait(0), "+OK");
    assert_eq!(after_power_cut(&disk, "a"), "$1 1");
}

#[test]
fn a_single_file_survives_a_power_cut_at_any_step_of_its_move() {
    for seed in seeds() {
        let file = b"*3\r\n$3\r\nSET\r\n$2\r\na0\r\n$1\r\n1\r\n*2\r\n$4\r\nINCR\r\n$2\r\nb0\r\n";
        let disk = SimulatedDisk::holding([("appendonly.aof".into(), file.to_vec())].into());
        let mut state = disk.state();
        (state.rng, state.power_cuts, state.promised) = (Rng::with_seed(seed), 1.0, vec![1]);
        drop(state);
        Machine::boot(&disk, &[], 0).unwrap();
        let images = std::mem::take(&mut disk.state().images);
        images.into_iter().for_each(|(image, promised)| check(seed, image, &promised));
    }
}

#[test]
fn a_rewrite_that_meets_a_failed_write_leaves_it_to_be_tried_again() {
    let disk = SimulatedDisk::default();
    let mut machine = Machine::boot(&disk, &["appendfsync", "always"], 2).unwrap();
    disk.state().write_failures = 1.0;
    machine.send(0, "MULTI\nSET a 1\nBGREWRITEAOF\nEXEC");
    machine.ask_until(1, "INFO persistence", "aof_last_write_status:err");
    machine.ask_until(1, "INFO persistence", "aof_rewrite_in_progress:0");
    let info = machine.ask(1, "INFO persistence");
    assert!(!info.contains("aof_buffer_length:0"), "{info}");

    disk.state().write_failures = 0.0;
    assert!(machine.wait(0).contains("*2 +OK"));
    assert_eq!(after_power_cut(&disk, "a"), "$1 1");
}

#[test]
fn a_start_syncs_what_it_loaded_from_an_earlier_increment() {
    let path = |suffix| format!("appendonlydir/appendonly.aof.{suffix}").into();
    let manifest = "file appendonly.aof.1.incr.aof seq 1 type i\n\
                    file appendonly.aof.2.incr.aof seq 2 type i\n";
    let disk = SimulatedDisk::holding(Image::from([
        (path("manifest"), manifest.into()),
        (path("1.incr.aof"), Vec::new()),
        (path("2.incr.aof"), Vec::new()),
    ]));
    disk.state().rng = Rng::with_seed(0);
    let mut file = disk.append(&path("1.incr.aof")).unwrap();
    file.write_all(b"*2\r\n$4\r\nINCR\r\n$1\r\na\r\n").unwrap();
    Machine::boot(&disk, &[], 0).unwrap();
    for _ in 0..3 {
        assert_eq!(after_power_cut(&disk, "a"), "$1 1");
    }
}

#[test]
fn syncs_are_suspended_only_during_a_snapshot_and_never_for_waitaof() {
    let disk = SimulatedDisk::default();
    let directives = ["appendfsync", "always", "no-appendfsync-on-rewrite", "yes"];
    let mut machine = Machine::boot(&disk, &directives, 1).unwrap();
    // A power cut keeps a random part of the unsynced bytes, so one of so many would lose some.
    let survives = |value: &str| {
        let mut state = disk.state();
        (0..64).for_each(|_| state.record_power_cut());
        let has_value = |file: &Vec<u8>| String::from_utf8_lossy(file).contains(value);
        std::mem::take(&mut state.images).iter().all(|(image, _)| image.values().any(has_value))
    };
    machine.ask(0, "SET a before");
    assert!(survives("before"));

    let (release, released) = crossbeam_channel::bounded::<()>(0);
    disk.state().holds_new_files = Some(released);
    machine.ask(0, "BGSAVE");
    machine.ask(0, "SET a awaited");
    assert!(!survives("awaited"));
    assert_eq!(machine.ask(0, "WAITAOF 1 0 0"), "*2 :1 :0");
    assert!(survives("awaited"));

    machine.ask(0, "SET a during");
    drop(release);
    while !survives("during") {
        machine.tick();
    }
}
