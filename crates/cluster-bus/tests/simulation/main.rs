//! Whole clusters of buses on a simulated network, with simulated disks and a simulated clock.
//!
//! `referee` checks every frame: no node votes twice in an epoch, no two are elected to a slot in
//! one epoch, and no vote or epoch leaves a node before it is synced. Once the faults end, all nodes
//! must come to agree. A seed fixes everything. `SEEDS` asks for more runs.

mod host;
mod network;
mod referee;
mod scenarios;
mod world;

use slotwise_cluster_bus::{Failover, SetSlot};
use slotwise_slots::SlotSet;
use world::{TIMEOUT, World};

const SIZE: usize = 8;
const EVENTS: usize = 16;

fn seeds() -> impl Iterator<Item = u64> {
    let count = std::env::var("SEEDS").map_or(3, |count| count.parse().unwrap());
    (0..count).inspect(|seed| println!("seed {seed}"))
}

/// What fate and the operator do.
impl World {
    fn any(&mut self, wanted: impl Fn(&World, usize) -> bool) -> Option<usize> {
        let hosts: Vec<_> = self.running().into_iter().filter(|&host| wanted(self, host)).collect();
        self.rng.choice(hosts)
    }

    fn owns_slots(&self, host: usize) -> bool {
        !self.bus(host).myself().slots.is_empty()
    }

    fn strike(&mut self) -> Option<()> {
        let prefers_primary = self.rng.bool();
        let victim = self.any(|world, host| !prefers_primary || world.owns_slots(host))?;
        match self.rng.u8(..8) {
            0 | 1 => self.kill(victim),
            2 => self.cut_power(victim),
            3 => self.hosts[victim].is_doomed = true,
            4 => self.network.longest_delay = self.rng.u64(..TIMEOUT / 2),
            5 => {
                let other = self.any(|_, host| host != victim)?;
                self.network.blocked.insert((other, victim));
            }
            _ => {
                let mut group: Vec<_> = (0..SIZE).filter(|_| self.rng.u8(..4) == 0).collect();
                group.push(victim);
                let both_ways = self.rng.u8(..4) != 0;
                self.isolate(&group, both_ways);
            }
        }
        Some(())
    }

    fn heal(&mut self) {
        self.network.blocked.clear();
        self.network.longest_delay = 40;
        for host in 0..SIZE {
            self.hosts[host].is_doomed = false;
            if self.hosts[host].process.is_none() {
                self.start(host);
            }
        }
    }

    /// Several replicas at once, so that they compete for the same epoch.
    fn fail_over(&mut self, kind: Failover) -> Option<()> {
        for _ in 0..self.rng.u8(1..=3) {
            let replica = self.any(|world, host| world.bus(host).myself().is_replica())?;
            _ = self.command(replica, |bus, now| bus.failover(now, kind));
        }
        Some(())
    }

    /// Moves a slot as redis-cli does, or a few at once as an atomic migration does.
    fn reshard(&mut self) -> Option<()> {
        let source = self.any(World::owns_slots)?;
        let target = self.any(|world, host| host != source && world.owns_slots(host))?;
        let (from, to) = (self.id(source), self.id(target));
        let owned = self.bus(source).myself().slots.clone();
        let slots: SlotSet = owned.iter().skip(self.rng.usize(..owned.len())).take(20).collect();
        if !self.network.joins(source, target) || slots == owned {
            return None;
        }
        if self.rng.bool() {
            return self.command(target, |bus, now| bus.claim_imported(now, &slots)).ok();
        }
        let slot = slots.iter().next()?;
        let done = SetSlot::Node { name: to.as_bytes(), has_keys: false };
        let steps = [
            (target, SetSlot::Importing(from.as_bytes())),
            (source, SetSlot::Migrating(to.as_bytes())),
            (target, done),
            (source, done),
        ];
        steps.into_iter().try_for_each(|(host, change)| {
            self.hosts[host].process.as_ref()?;
            self.command(host, |bus, now| bus.set_slot(now, slot, change)).ok()
        })
    }
}

fn run(seed: u64, skips_votes: bool) -> usize {
    let mut world = World::cluster(seed, SIZE);
    for _ in 0..EVENTS {
        match world.rng.u8(..12) {
            0..=2 => world.heal(),
            3 => _ = world.fail_over(Failover::Coordinated),
            4 | 5 => _ = world.fail_over(Failover::Force),
            6 | 7 if skips_votes => _ = world.reshard(),
            8 if skips_votes && world.rng.u8(..3) == 0 => _ = world.fail_over(Failover::Takeover),
            _ => _ = world.strike(),
        }
        let longest = if world.rng.bool() { TIMEOUT / 10 } else { 2 * TIMEOUT };
        let span = world.rng.u64(..longest);
        world.run_for(span);
    }
    world.heal();
    world.await_agreement();
    world.referee.elections_won
}

#[test]
fn faults_and_elections_never_give_a_slot_two_primaries_in_one_epoch() {
    assert!(seeds().map(|seed| run(seed, false)).sum::<usize>() > 0, "no election was won");
}

#[test]
fn nodes_agree_again_after_resharding_and_takeovers_amid_faults() {
    seeds().for_each(|seed| _ = run(!seed, true));
}
