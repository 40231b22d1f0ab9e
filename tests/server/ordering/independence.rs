//! While a script keeps shard 0 busy, writes to the other three complete, whatever else goes on.

use std::collections::HashSet;

use slotwise_testing::{Client, Reply, Server, wait_until};

use super::{
    LOG, NO_LOG, PROVEN, Spinner, UNPROVEN, on_every_thread, run, send_all, start, start_replica,
    tag, wait_for_threads, words,
};
use crate::memory::usage::{data_size, fill, set_limit};

const SHARDS: usize = 4;
const WRITES: usize = 300;
/// So many are on every thread. The script's thread answers its share in one pause.
const WRITERS: usize = 30;
const VALUE_SIZE: usize = 2000;

/// Commands to which a key and a value are added.
const PLAIN_WRITE: &[&str] = &["SET"];
const UNPROVEN_WRITE: &[&str] = &["EVAL", "return redis.call('SET', ARGV[1], ARGV[2])", "0"];

/// The busy script, and the writes beside it. Only one unproven script runs at a time.
const PAIRINGS: [(&str, &[&str]); 3] =
    [(PROVEN, PLAIN_WRITE), (UNPROVEN, PLAIN_WRITE), (PROVEN, UNPROVEN_WRITE)];

struct Scene {
    server: Server,
    writers: Vec<Client>,
    write: &'static [&'static str],
    written: usize,
}

impl Scene {
    fn new(log: &[&str], args: &[&str]) -> Self {
        let server = start(SHARDS, &[&["--busy-reply-threshold", "0"], log, args]);
        let mut writers: Vec<_> = (0..WRITERS).map(|_| server.client()).collect();
        for key in ["held", "held:undeclared"] {
            run(&mut writers[0], &format!("SET {}{key} 1", tag(0)));
        }
        Self { server, writers, write: PLAIN_WRITE, written: 0 }
    }

    fn without_and_with_log(args: &[&str]) -> impl Iterator<Item = Self> {
        [NO_LOG, LOG].into_iter().map(|log| Self::new(log, args))
    }

    /// Runs `test` while a script is busy, once for each pairing.
    fn while_busy(&mut self, mut test: impl FnMut(&mut Self)) {
        for pairing in PAIRINGS {
            self.while_busy_with(pairing, &mut test);
        }
    }

    fn while_busy_with(
        &mut self,
        (script, write): (&str, &'static [&'static str]),
        test: impl FnOnce(&mut Self),
    ) {
        eprintln!("{write:?} beside {script}");
        self.write = write;
        let spinner = Spinner::start(&self.server, &mut self.writers, script);
        test(self);
        spinner.kill(&mut self.writers[0]);
    }

    /// Writes new keys from every thread to every shard but the busy one, and returns the keys.
    fn write(&mut self) -> Vec<String> {
        let (tags, value) = ([1, 2, 3].map(tag), "x".repeat(VALUE_SIZE));
        let numbers = self.written..self.written + WRITES;
        self.written = numbers.end;
        let keys: Vec<_> = numbers.map(|number| format!("{}{number}", tags[number % 3])).collect();
        for keys in keys.chunks(self.writers.len()) {
            for (writer, key) in self.writers.iter_mut().zip(keys) {
                writer.send(&[self.write, &[key, &value]].concat());
            }
            for writer in &mut self.writers[..keys.len()] {
                assert_eq!(writer.read(), Reply::ok());
            }
        }
        keys
    }
}

/// Reads from `listener` until every key has been named as a whole string.
fn hear_of(listener: &mut Client, keys: Vec<String>) {
    let mut unheard: HashSet<_> = keys.into_iter().collect();
    while !unheard.is_empty() {
        for word in listener.read().to_string().split(['"', '\\']) {
            unheard.remove(word);
        }
    }
}

/// How many of the keys exist. They are asked for one by one, so that each takes just its own shard.
fn count(client: &mut Client, keys: &[String]) -> usize {
    send_all(client, &keys.iter().map(|key| vec!["EXISTS", key]).collect::<Vec<_>>());
    keys.iter().filter(|_| client.read().integer() == 1).count()
}

fn with_fsync(policy: &str) {
    let mut scene = Scene::new(LOG, &["--appendfsync", policy]);
    let mut keys = Vec::new();
    scene.while_busy(|scene| keys.extend(scene.write()));

    // The last writes must be in the log although the script never ends.
    let _spinner = Spinner::start(&scene.server, &mut scene.writers, PROVEN);
    keys.extend(scene.write());
    scene.server.restart(LOG).unwrap();
    assert_eq!(count(&mut scene.server.client(), &keys), keys.len());
}

#[test]
fn with_a_log_that_is_always_synced() {
    with_fsync("always");
}

#[test]
fn with_a_log_that_is_synced_every_second() {
    with_fsync("everysec");
}

#[test]
fn with_a_log_that_is_never_synced() {
    with_fsync("no");
}

#[test]
fn with_a_replica() {
    for mut scene in Scene::without_and_with_log(&[]) {
        let replica = start_replica(SHARDS, &scene.server);
        let reader = &mut replica.client();
        scene.while_busy(|scene| {
            let keys = scene.write();
            wait_until("the replica has the writes", || count(reader, &keys) == WRITES);
        });
    }
}

#[test]
fn with_notifications() {
    for mut scene in Scene::without_and_with_log(&["--notify-keyspace-events", "EA"]) {
        let subscriber = &mut scene.server.client();
        run(subscriber, "SUBSCRIBE __keyevent@0__:set");
        scene.while_busy(|scene| hear_of(subscriber, scene.write()));
    }
}

#[test]
fn with_tracking() {
    for mut scene in Scene::without_and_with_log(&[]) {
        let tracker = &mut scene.server.client();
        run(tracker, "HELLO 3");
        assert_eq!(run(tracker, "CLIENT TRACKING ON BCAST"), Reply::ok());
        scene.while_busy(|scene| hear_of(tracker, scene.write()));
    }
}

#[test]
fn with_a_monitor() {
    for mut scene in Scene::without_and_with_log(&[]) {
        let monitor = &mut scene.server.client();
        assert_eq!(run(monitor, "MONITOR"), Reply::ok());
        scene.while_busy(|scene| hear_of(monitor, scene.write()));
    }
}

#[test]
fn with_eviction() {
    const OLD: usize = 2000;
    for mut scene in Scene::without_and_with_log(&["--maxmemory-policy", "allkeys-lru"]) {
        let client = &mut scene.server.client();
        let mut keys = Vec::new();
        for tag in (0..SHARDS).map(tag) {
            fill(client, &tag, OLD / SHARDS, VALUE_SIZE);
            keys.extend((0..OLD / SHARDS).map(|number| format!("{tag}:{number}")));
        }
        keys.drain(..OLD / SHARDS);
        for pairing in PAIRINGS {
            let limit = data_size(client);
            set_limit(client, limit);
            scene.while_busy_with(pairing, |scene| {
                let before = count(client, &keys);
                keys.extend(scene.write());
                wait_until("the free shards evict", || count(client, &keys) < before + WRITES / 2);
            });
        }
    }
}

#[test]
fn beside_an_unproven_script_that_has_written() {
    let script = "for _, call in ipairs{
            {'SET', 'v'}, {'GET'}, {'APPEND', 'v'}, {'DEL'}, {'INCR'}, {'EXISTS'}, {'UNLINK'},
            {'HSET', 'f', 1}, {'HINCRBY', 'f', 1}, {'HGET', 'f'}, {'HGETALL'}, {'HDEL', 'f'},
            {'LPUSH', 'v'}, {'LRANGE', 0, -1}, {'RPOP'}, {'SADD', 'v'}, {'SREM', 'v'},
            {'ZADD', 1, 'v'}, {'ZRANGE', 0, -1}, {'ZPOPMIN'},
        } do
            redis.call(call[1], KEYS[1] .. ':written', unpack(call, 2))
        end";
    for mut scene in Scene::without_and_with_log(&[]) {
        let _spinner = Spinner::start(&scene.server, &mut scene.writers, script);
        scene.write();
        assert!(run(&mut scene.writers[0], "SCRIPT KILL").to_string().contains("UNKILLABLE"));
    }
}

/// When a command is answered.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    AtOnce,
    /// The command concerns the busy shard too.
    AfterTheScript,
}

/// Has every thread get a command ahead of the writes. A `#` in the command is a new number each time.
fn after_command(command: &[&str], answer: Answer, is_right: impl Fn(&Reply) -> bool) {
    let check = |asker: &mut Client| {
        let reply = asker.read();
        assert!(is_right(&reply), "{reply}");
    };
    let mut numbers = 0..;
    for mut scene in Scene::without_and_with_log(&[]) {
        let mut askers = on_every_thread(&scene.server, SHARDS);
        for pairing in PAIRINGS {
            scene.while_busy_with(pairing, |scene| {
                for (asker, number) in askers.iter_mut().zip(&mut numbers) {
                    let fill_in = |word: &&str| word.replace('#', &number.to_string());
                    asker.send(&command.iter().map(fill_in).collect::<Vec<_>>());
                }
                wait_for_threads(&mut scene.writers);
                scene.write();
                askers.iter_mut().filter(|_| answer == Answer::AtOnce).for_each(check);
            });
            askers.iter_mut().filter(|_| answer == Answer::AfterTheScript).for_each(check);
        }
    }
}

#[test]
fn after_info() {
    after_command(&words("INFO keyspace"), Answer::AfterTheScript, |reply| {
        reply.text().contains("db0:")
    });
}

#[test]
fn after_dbsize() {
    after_command(&["DBSIZE"], Answer::AfterTheScript, |reply| reply.integer() >= 2);
}

#[test]
fn after_scan() {
    after_command(&words("SCAN 0"), Answer::AfterTheScript, |reply| reply.items().len() == 2);
}

#[test]
fn after_subscribe() {
    after_command(&words("SUBSCRIBE news:#"), Answer::AfterTheScript, |reply| {
        reply.items()[0].text() == "subscribe"
    });
}

#[test]
fn after_wait() {
    after_command(&words("WAIT 1 1"), Answer::AfterTheScript, |reply| reply.integer() == 0);
}

#[test]
fn after_reset() {
    after_command(&["RESET"], Answer::AtOnce, |reply| *reply == Reply::status("RESET"));
}

#[test]
fn after_a_new_eval() {
    let source = "redis.call('SET', KEYS[1], #) return 'done'";
    after_command(&["EVAL", source, "1", &tag(1)], Answer::AtOnce, |reply| reply.text() == "done");
}

#[test]
fn after_script_load() {
    after_command(&["SCRIPT", "LOAD", "return #"], Answer::AtOnce, |reply| {
        reply.text().len() == 40
    });
}

#[test]
fn after_ping() {
    after_command(&["PING"], Answer::AtOnce, |reply| *reply == Reply::status("PONG"));
}
