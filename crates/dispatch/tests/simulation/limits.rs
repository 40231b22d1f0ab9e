//! Crowds and oversized replies.

use crate::world::World;

#[test]
fn a_crowd_that_changes_settings_is_answered_in_full() {
    const CLIENTS: usize = 300;
    let mut workers = (0..4).cycle();
    let mut world = World::new(4, CLIENTS, false, || workers.next().unwrap());
    for client in 0..CLIENTS {
        world.send(
            client,
            format!("CONFIG SET hash-max-listpack-value {client}\nINCR n\n").as_bytes(),
        );
    }
    world.settle();
    assert!(world.outputs.iter().all(|output| output.starts_with(b"+OK\r\n:")));
    assert_eq!(world.ask(0, "GET n"), "$3\r\n300\r\n");
}

#[test]
fn replies_past_the_hard_limit_cut_off_only_their_client_and_its_writes_stand() {
    let mut world = World::new(4, 3, false, || 0);
    world.ask(0, "CONFIG SET client-output-buffer-limit 'normal 10kb 0 0'");
    world.ask(0, "SETRANGE big 3999 x");
    world.send(1, format!("MULTI\nMGET{}\nINCR n\nEXEC\n", " big".repeat(100)).as_bytes());
    world.send(2, b"GET big\n");
    world.settle();
    assert!(!world.outputs[1].contains(&b'$'));
    assert_eq!(world.outputs[2].len(), "$4000\r\n\r\n".len() + 4000);
    assert_eq!(world.ask(0, "GET n"), "$1\r\n1\r\n");
    assert_eq!(world.ask(1, "PING"), "");
}
