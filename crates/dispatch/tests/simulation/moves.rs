//! Connections that go from one worker to another. `linearizable` moves them at random too.

use crate::world::World;

const OPERATOR: usize = 0;
const MOVER: usize = 1;
const OTHER: usize = 2;

/// All clients begin on the first of two workers.
fn world() -> World {
    World::new(2, 3, false, || 0)
}

fn thread_of(world: &mut World, client: usize) -> usize {
    let listing = world.ask(OPERATOR, &format!("CLIENT LIST ID {client}"));
    listing.split_once("io-thread=").unwrap().1[..1].parse().unwrap()
}

#[test]
fn a_connection_keeps_its_state() {
    let mut world = world();
    world.ask(MOVER, "SELECT 1\nSET a 1\nWATCH a\nMULTI\nINCR a");
    world.send(MOVER, b"*1\r\n$4\r\nEX");
    world.settle();
    world.try_move(MOVER, 1);
    assert_eq!(thread_of(&mut world, MOVER), 1);
    assert_eq!(world.ask(MOVER, "EC\r"), "*1\r\n:2\r\n");

    world.ask(MOVER, "WATCH a");
    world.try_move(MOVER, 0);
    world.ask(OTHER, "SELECT 1\nDEL a");
    assert_eq!(world.ask(MOVER, "MULTI\nEXEC"), "+OK\r\n*-1\r\n");
    world.try_move(MOVER, 1);
    world.ask(MOVER, "BLPOP queue 0");
    world.ask(OTHER, "RPUSH queue job");
    assert!(world.output(MOVER).ends_with("job\r\n"));
}

#[test]
fn a_connection_stays_while_its_address_is_kept() {
    for (client, command) in [
        (MOVER, "SUBSCRIBE news"),
        (MOVER, "BLPOP queue 0"),
        (MOVER, "CLIENT TRACKING on"),
        (MOVER, "MONITOR"),
        (OTHER, "CLIENT TRACKING on REDIRECT 1"),
    ] {
        let mut world = world();
        world.ask(client, command);
        world.try_move(MOVER, 1);
        assert_eq!(thread_of(&mut world, MOVER), 0, "{command}");
    }
}

#[test]
fn a_kill_reaches_a_connection_whenever_that_moves() {
    for kill in ["CLIENT KILL ID 1", "ACL DELUSER guest"] {
        for moves_first in [false, true] {
            let mut world = world();
            world.ask(OPERATOR, "ACL SETUSER guest on nopass +@all");
            world.ask(MOVER, "AUTH guest any");
            // The kill's mail is addressed before the move, and delivered after it.
            world.hold_mail_back();
            if moves_first {
                world.try_move(MOVER, 1);
            }
            world.send_line(OPERATOR, kill);
            world.tick(0);
            world.try_move(MOVER, 1);
            world.settle();
            assert!(world.is_over(MOVER), "{kill}, {moves_first}");
        }
    }
}
