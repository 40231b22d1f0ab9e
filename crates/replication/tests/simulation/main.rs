//! Whole servers that replicate each other, on disks that forget what was not synced and over
//! links that break at any byte.
//!
//! No server may ever hold anything but a prefix of some primary's history, and after a crash the
//! generations and offsets in INFO must tell which copy is the most advanced. The seed fixes the events, the workers'
//! turns and the disks' dice. The servers' own threads run freely. `SEEDS` asks for more runs.

mod model;
mod network;
mod node;
mod world;

use model::Data;
use world::World;

const MACHINES: usize = 4;
const EVENTS: usize = 120;

const AOF_SETTINGS: [&[(&str, &str)]; 3] = [
    &[("appendonly", "yes")],
    &[("appendonly", "yes"), ("appendfsync", "always")],
    &[("appendonly", "yes"), ("aof-use-rdb-preamble", "no")],
];
const SNAPSHOTS_ONLY: &[(&str, &str)] = &[];
const SAVES: [&str; 3] = ["SAVE", "BGSAVE", "BGREWRITEAOF"];

fn seeds() -> impl Iterator<Item = u64> {
    let count = std::env::var("SEEDS").map_or(4, |count| count.parse().unwrap());
    (0..count).inspect(|seed| println!("seed {seed}"))
}

/// Plays Sentinel, the operator, and fate.
struct Scenario {
    world: World,
    primary: usize,
    /// A former primary that has yet to learn of the failover, and goes on taking writes.
    deposed: Option<usize>,
    /// What `WAITAOF` has found on a replica's disk since the primary was promoted.
    confirmed: Data,
}

impl Scenario {
    fn new(seed: u64) -> Self {
        let mut world = World::new(seed);
        for _ in 1..MACHINES {
            let directives = world.rng.choice(AOF_SETTINGS).unwrap();
            world.add(directives.into());
        }
        world.add(SNAPSHOTS_ONLY.into());
        world.converge(0);
        Self { world, primary: 0, deposed: None, confirmed: Data::new() }
    }

    fn replicas(&self) -> Vec<usize> {
        (0..MACHINES)
            .filter(|&index| index != self.primary && Some(index) != self.deposed)
            .collect()
    }

    fn next_event(&mut self) {
        let (primary, replicas) = (self.primary, self.replicas());
        let world = &mut self.world;
        let (any, replica) = (world.rng.usize(..MACHINES), world.rng.choice(replicas).unwrap());
        match world.rng.u8(..40) {
            0..12 => _ = world.start_writes(primary),
            12..14 => _ = world.start_writes(self.deposed.unwrap_or(primary)),
            14..18 => self.confirm(),
            18..21 => world.cut_links(any),
            21..23 => {
                world.machines[replica].is_cut_off ^= true;
                world.cut_links(replica);
            }
            23..28 => {
                let save = world.rng.choice(SAVES).unwrap();
                world.ask(any, save);
            }
            28..31 => {
                world.crash(&[replica]);
                world.follow(replica, primary);
            }
            31 => {
                world.crash_in_place(primary);
                // The primary has lost what it had not synced, and its replicas will lose those
                // writes too.
                self.confirmed.clear();
            }
            // A chain of replicas. The one in the middle follows the primary, so there is no ring.
            32 if any != primary && any != replica && Some(any) != self.deposed => {
                world.follow(any, primary);
                world.follow(replica, any);
            }
            33 => self.fail_over(replica),
            34 => self.coordinate_failover(replica),
            35..37 => self.crash_all(),
            _ => {
                self.deposed = None;
                world.converge(primary);
            }
        }
    }

    fn confirm(&mut self) {
        let data = self.world.start_writes(self.primary);
        self.world.finish_writes(self.primary);
        let replies = self.world.ask(self.primary, "WAITAOF 0 1 50");
        if replies.starts_with("*2") && !replies.ends_with(":0") {
            self.confirmed = data;
        }
    }

    fn make_primary(&mut self, index: usize) {
        self.world.machines[index].is_cut_off = false;
        self.primary = index;
        self.replicas().into_iter().for_each(|replica| self.world.follow(replica, index));
    }

    /// As Sentinel does: the old primary goes on, and any replica may be chosen.
    fn fail_over(&mut self, replica: usize) {
        self.world.promote(replica);
        self.deposed = Some(self.primary);
        self.confirmed.clear();
        self.make_primary(replica);
    }

    /// FAILOVER loses nothing.
    fn coordinate_failover(&mut self, replica: usize) {
        self.world.finish_writes(self.primary);
        let data = self.world.data(self.primary);
        if !self.world.machines[replica].is_cut_off
            && self.world.coordinate_failover(self.primary, replica)
        {
            assert_eq!(self.world.data(replica), data);
            self.confirmed.clear();
            self.make_primary(replica);
        }
    }

    /// Every machine loses power, and the primary returns too late to be chosen.
    fn crash_all(&mut self) {
        let copies = self.world.crash(&(0..MACHINES).collect::<Vec<_>>());
        let others = (0..MACHINES).filter(|&index| index != self.primary);
        let best =
            others.max_by_key(|&index| (copies[index].generation, copies[index].offset)).unwrap();
        let kept = &copies[best].data;
        assert!(kept.starts_with(&self.confirmed), "{:?} is lost: {copies:#?}", self.confirmed);
        self.world.promote(best);
        self.deposed = None;
        self.confirmed.clear();
        self.make_primary(best);
    }
}

#[test]
fn replicas_hold_only_prefixes_and_offsets_tell_the_best_copy() {
    for seed in seeds() {
        let mut scenario = Scenario::new(seed);
        for _ in 0..EVENTS {
            scenario.next_event();
            let world = &mut scenario.world;
            // Reading takes many ticks, so it would let every write finish before the next event.
            if world.rng.bool() {
                (0..MACHINES).for_each(|index| _ = world.data(index));
            }
            (0..world.rng.u8(..10)).for_each(|_| world.tick());
        }
        scenario.world.start_writes(scenario.primary);
        assert!(!scenario.world.converge(scenario.primary).is_empty());
        scenario.world.end();
    }
}

#[test]
fn a_replica_that_loses_power_at_any_moment_needs_no_full_sync() {
    for (seed, directives) in seeds().zip(AOF_SETTINGS.into_iter().chain([SNAPSHOTS_ONLY]).cycle())
    {
        let mut world = World::new(seed);
        world.add(SNAPSHOTS_ONLY.into());
        world.add(directives.into());
        world.converge(0);
        world.wait_for(1, "aof_rewrite_in_progress", "0");
        for _ in 0..15 {
            for _ in 0..world.rng.u8(1..4) {
                world.start_writes(0);
            }
            if let Some(save) = SAVES.get(world.rng.usize(..5)) {
                world.ask(1, save);
            }
            (0..world.rng.u8(..20)).for_each(|_| world.tick());
            world.crash(&[1]);
            world.converge(0);
        }
        let info = world.info(0);
        assert_eq!([info("sync_full"), info("sync_partial_ok")], ["1", "15"]);
        world.end();
    }
}
