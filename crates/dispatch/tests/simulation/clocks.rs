//! Each worker reads the clock once a tick, so one may be behind another.

use crate::scripts::script;
use crate::world::World;

#[test]
fn time_never_goes_back_between_the_runs_of_a_pipeline() {
    let mut workers = 0..2;
    let mut world = World::new(2, 2, false, || workers.next().unwrap());
    let start = world.millis;
    for key in ["a", "b"] {
        world.ask(0, &format!("SET {key} 1 PXAT {}", start + 7));
    }
    // The second worker visits the shard of `a` during a tick that the first began earlier.
    world.millis = start + 10;
    world.ask(1, "EXISTS {a}other");
    world.millis = start + 5;
    assert_eq!(world.ask(0, "EXISTS a\nSELECT 0\nEXISTS b"), ":0\r\n+OK\r\n:0\r\n");
}

#[test]
fn time_never_goes_back_after_a_wait() {
    for logs_writes in [false, true] {
        let mut workers = 0..2;
        let mut world = World::new(2, 2, logs_writes, || workers.next().unwrap());
        let start = world.millis;
        world.ask(0, &format!("SET b 1 PXAT {}", start + 7));
        assert_eq!(world.ask(0, "BLPOP a 0\nEXISTS b"), "");
        // The second worker serves the waiter during a tick that the first began earlier.
        world.millis = start + 10;
        world.send(1, b"RPUSH a x\n");
        world.tick(1);
        world.millis = start + 5;
        world.settle();
        let output = String::from_utf8_lossy(&world.outputs[0]);
        assert_eq!(output, "+OK\r\n*2\r\n$1\r\na\r\n$1\r\nx\r\n:0\r\n");
    }
}

#[test]
fn time_never_goes_back_on_a_shard_that_a_roaming_script_has_taken() {
    for order in [[0, 1], [1, 0]] {
        let mut workers = 0..2;
        let mut world = World::new(2, 2, false, || workers.next().unwrap());
        let [first, taken] = [0, 1].map(|shard| world.key_on(shard, ""));
        let steps = [&format!("GET {taken}"), "TIME"];
        let scripts = [script("ROAM", &[&first], &steps), script("PROVEN", &[&taken], &steps)];
        world.settle();
        world.micros = 900;
        let earlier = world.ask(order[0], &scripts[order[0]]);
        assert!(earlier.ends_with("\n900\r\n"));
        // The other worker's tick began earlier in the same millisecond.
        world.micros = 100;
        assert_eq!(world.ask(order[1], &scripts[order[1]]), earlier);
    }
}
