//! Ways to run many clients at once.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use slotwise_testing::{Client, PATIENCE, Server};

const WRITERS: usize = 4;
/// One per shard, so that readers sit on every thread of the server.
const READERS: usize = 4;
/// How often each reader must see the data change, which proves that it raced with the writers.
const CHANGES_SEEN: usize = 150;

/// Runs `work` on `count` numbered clients that start together, and returns their results.
pub(crate) fn concurrently<R: Send>(
    server: &Server,
    count: usize,
    work: impl Fn(usize, &mut Client) -> R + Sync,
) -> Vec<R> {
    let clients: Vec<_> = (0..count).map(|_| server.client()).collect();
    let ready = Barrier::new(count);
    let run = |number, mut client| {
        ready.wait();
        work(number, &mut client)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (clients.into_iter().enumerate())
            .map(|(number, client)| scope.spawn(move || run(number, client)))
            .collect();
        let results = threads.into_iter().map(|thread| thread.join().unwrap());
        results.collect()
    })
}

/// One turn of one writer.
pub(crate) struct Turn<'a> {
    pub(crate) client: &'a mut Client,
    pub(crate) random: &'a mut fastrand::Rng,
    pub(crate) writer: usize,
    /// Counts this writer's turns from 1.
    pub(crate) number: u64,
}

/// Repeats `write` on several clients while several others repeat `observe`, which asserts what
/// must always hold and returns the state that it saw.
pub(crate) fn race<State: PartialEq>(
    server: &Server,
    write: impl Fn(Turn) + Sync,
    observe: impl Fn(&mut Client) -> State + Sync,
) {
    let finished = AtomicBool::new(false);
    let keep_writing = |writer: usize, client: &mut Client| {
        let random = &mut fastrand::Rng::with_seed(writer as u64);
        for number in (1..).take_while(|_| !finished.load(Ordering::Relaxed)) {
            write(Turn { client, random, writer, number });
        }
    };
    let keep_observing = |_, client: &mut Client| {
        let mut last = observe(client);
        for _ in 0..CHANGES_SEEN {
            let start = Instant::now();
            last = loop {
                let state = observe(client);
                if state != last {
                    break state;
                }
                assert!(start.elapsed() < PATIENCE, "the writers change nothing");
            };
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| concurrently(server, WRITERS, keep_writing));
        let readers = scope.spawn(|| concurrently(server, READERS, keep_observing)).join();
        finished.store(true, Ordering::Relaxed);
        readers.unwrap();
    });
    observe(&mut server.client());
}
