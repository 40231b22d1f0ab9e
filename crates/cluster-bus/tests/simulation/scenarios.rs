//! One mechanism at a time, with its promises of time.

use slotwise_cluster_bus::{Config, Failover, Flags, SetSlot};
use slotwise_slots::SlotSet;

use crate::host::address;
use crate::world::{TIMEOUT, World};

#[test]
fn the_most_advanced_replica_replaces_a_dead_primary_which_returns_as_its_replica() {
    let mut world = World::cluster(1, 7);
    world.network.blocked.insert((0, 3));
    world.run_for(500);
    world.kill(0);
    let outage = world.run_until("a replica takes over", |world| {
        world.hosts[3].takes_writes() || world.hosts[6].takes_writes()
    });
    assert!(world.hosts[6].takes_writes());
    assert!((TIMEOUT..TIMEOUT + 1200).contains(&outage), "{outage}");

    world.network.blocked.clear();
    world.start(0);
    world.run_until("the old primary follows", |world| {
        assert!(!world.hosts[0].takes_writes());
        world.process(0).primary.is_some()
    });
    world.await_agreement();
    assert!([0, 3].iter().all(|&host| world.bus(host).myself().primary == Some(world.id(6))));
}

#[test]
fn a_primary_in_a_minority_takes_no_writes_even_after_a_restart() {
    let mut world = World::cluster(2, 4);
    world.isolate(&[0], true);
    let lag = world.run_until("writes stop", |world| !world.hosts[0].takes_writes());
    assert!(lag <= TIMEOUT * 3 / 2 + 300, "{lag}");
    world.kill(0);
    world.hosts[0].config.node_timeout = 3 * TIMEOUT;
    world.start(0);
    let (offset, healed) = (world.hosts[0].offset, world.now + 2 * TIMEOUT);
    world.run_until("time passes", |world| world.now >= healed && world.hosts[3].takes_writes());
    world.network.blocked.clear();
    world.run_until("it follows", |world| world.bus(0).myself().is_replica());
    assert_eq!(world.hosts[0].offset, offset);
}

#[test]
fn a_replica_with_no_data_or_told_not_to_takes_over_only_by_hand() {
    let mut world = World::cluster(3, 7);
    let config = Config { replica_no_failover: true, ..world.hosts[3].config.clone() };
    world.command(3, |bus, now| bus.configure(now, config));
    world.kill(0);
    world.kill(6);
    world.start(6);
    world.run_for(3 * TIMEOUT);
    assert!(world.running().iter().all(|&host| !world.process(host).map.is_up));
    assert!(world.bus(1).node(world.id(3).as_bytes()).unwrap().flags.contains(Flags::NO_FAILOVER));

    let refusal = world.command(3, |bus, now| bus.failover(now, Failover::Coordinated));
    assert_eq!(
        refusal.unwrap_err().0,
        "ERR Master is down or failed, please use CLUSTER FAILOVER FORCE"
    );
    world.command(3, |bus, now| bus.failover(now, Failover::Force)).unwrap();
    assert!(world.run_until("it takes over", |world| world.hosts[3].takes_writes()) < 500);
}

#[test]
fn a_manual_failover_loses_no_write_and_one_that_stalls_lets_writes_go_on() {
    let mut world = World::cluster(4, 4);
    for (old, new) in [(0, 3), (3, 0)] {
        world.hosts[new].is_lagging = true;
        world.run_for(200);
        world.command(new, |bus, now| bus.failover(now, Failover::Coordinated)).unwrap();
        world.run_for(1000);
        assert!(world.process(old).is_paused && world.bus(new).is_catching_up());
        world.hosts[new].is_lagging = false;
        world.run_until("the replica wins", |world| world.bus(new).myself().is_primary());
        assert!(world.hosts[new].offset > 0);
        assert_eq!(world.hosts[new].offset, world.hosts[old].offset);
        world.run_until("the primary follows", |world| {
            assert!(!world.hosts[old].takes_writes());
            world.process(old).primary.is_some()
        });
        world.await_agreement();
    }

    world.command(3, |bus, now| bus.failover(now, Failover::Coordinated)).unwrap();
    world.network.blocked.insert((0, 3));
    world.run_until("writes pause", |world| world.process(0).is_paused);
    let pause = world.run_until("writes resume", |world| world.hosts[0].takes_writes());
    assert!((4800..5300).contains(&pause), "{pause}");
}

#[test]
fn the_loser_of_an_epoch_that_two_shards_wanted_wins_the_next() {
    let mut world = World::cluster(10, 6);
    world.network.blocked.extend([(4, 0), (4, 1), (4, 2)]);
    for replica in [3, 4] {
        world.command(replica, |bus, now| bus.failover(now, Failover::Force)).unwrap();
    }
    world.run_for(200);
    world.network.blocked.clear();
    let wait = world.run_until("both take over", |world| {
        [3, 4].iter().all(|&host| world.hosts[host].takes_writes())
    });
    assert!(wait < TIMEOUT, "{wait}");
}

#[test]
fn a_spare_replica_moves_to_a_primary_whose_own_has_failed() {
    let mut world = World::cluster(5, 7);
    world.kill(4);
    let orphan = world.id(1);
    let is_adopted = |world: &World, host| world.bus(host).myself().primary == Some(orphan);
    world.run_until("one moves", |world| is_adopted(world, 3) || is_adopted(world, 6));
    world.run_for(TIMEOUT);
    assert_ne!(is_adopted(&world, 3), is_adopted(&world, 6));
    assert!(!is_adopted(&world, 5));
}

#[test]
fn a_primary_drops_the_slots_that_it_loses_and_follows_the_taker_of_its_last() {
    let mut world = World::cluster(6, 4);
    let some: SlotSet = (0..10).collect();
    world.command(1, |bus, now| bus.claim_imported(now, &some)).unwrap();
    world.await_agreement();
    assert_eq!(world.process(0).lost, some);

    // Giving up a slot before its next owner claims it must not take the cluster down.
    let name = world.id(2);
    let give = SetSlot::Node { name: name.as_bytes(), has_keys: false };
    world.command(0, |bus, now| bus.set_slot(now, 10, give)).unwrap();
    world.run_for(TIMEOUT);
    assert!(world.running().iter().all(|&host| world.process(host).map.is_up));
    world.command(2, |bus, now| bus.set_slot(now, 10, give)).unwrap();
    world.await_agreement();

    let rest = world.bus(0).myself().slots.clone();
    world.command(2, |bus, now| bus.claim_imported(now, &rest)).unwrap();
    world.await_agreement();
    assert!([0, 3].iter().all(|&host| world.bus(host).myself().primary == Some(name)));
}

#[test]
fn one_node_forgets_for_all_and_a_meeting_brings_the_forgotten_back() {
    let mut world = World::cluster(7, 4);
    let name = world.id(3);
    let knowers = |world: &World| {
        (0..3).filter(|&host| world.bus(host).node(name.as_bytes()).is_some()).count()
    };
    world.command(1, |bus, now| bus.forget(now, name.as_bytes())).unwrap();
    world.run_until("all forget", |world| knowers(world) == 0);
    world.run_for(TIMEOUT);
    assert_eq!(knowers(&world), 0);

    world.command(3, |bus, now| bus.reset(now, true, true)).unwrap();
    world.run_for(200);
    assert_eq!((&world.process(3).lost, &world.process(3).primary), (&SlotSet::ALL, &None));
    world.meet(0, 3);
    world.await_agreement();
}

#[test]
fn a_node_is_found_at_its_new_address_and_one_that_is_supplanted_fails() {
    let mut world = World::cluster(8, 4);
    world.kill(0);
    world.hosts[0].ip = address(50);
    world.hosts[0].config.hostname = "moved.example".into();
    world.start(0);
    world.await_agreement();
    assert_eq!(world.process(3).primary.as_ref().unwrap().1, "10.0.0.51");

    world.kill(0);
    world.hosts[0].written.clear();
    world.start(0);
    world.run_until("the replica takes over", |world| world.hosts[3].takes_writes());
    assert!(world.bus(1).describe_nodes(false).contains(" :0@0,moved.example master,fail,noaddr "));
    assert_eq!(world.bus(0).nodes().count(), 1);
}

#[test]
fn publications_reach_the_cluster_or_the_shard_once_and_in_order() {
    let mut world = World::cluster(9, 4);
    world.command(3, |bus, now| {
        bus.publish(now, b"all", b"", false);
        bus.publish(now, b"shard", &[7; 100_000], true);
    });
    world.run_for(200);
    let heard = |host: usize| -> Vec<_> {
        let delivered = world.process(host).delivered.iter();
        delivered
            .map(|(channel, message, is_sharded)| (&channel[..], message.len(), *is_sharded))
            .collect()
    };
    assert_eq!(heard(0), [(&b"all"[..], 0, false), (b"shard", 100_000, true)]);
    assert_eq!([heard(1), heard(2)], [[(&b"all"[..], 0, false)]; 2]);
    assert_eq!(heard(3), []);
}
