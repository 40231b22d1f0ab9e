//! Whatever several shards answer and log, one shard must answer and log for some order of the
//! commands that respects each connection's order and real time. The [oracle](crate::oracle) searches
//! for that order.

use std::collections::VecDeque;

use fastrand::Rng;

use crate::oracle::{AtRest, Changes, HANG_UP, History, Step};
use crate::workloads::{self, Workload};
use crate::world::{World, shard_count};

const CLIENTS: usize = 4;
/// One more connection, which reads all data at the end.
const AUDITOR: usize = CLIENTS;
/// A last connection, which is no part of the history. It sets the server up, and hears of evictions.
const OPERATOR: usize = AUDITOR + 1;
const AUDIT: &str = "MULTI\nMGET a b c d\nLRANGE p 0 -1\nLRANGE q 0 -1\nLRANGE r 0 -1\nLRANGE {p}2 0 -1\n\
    XRANGE s - +\nXRANGE t - +\nZRANGE y 0 -1 WITHSCORES\nZRANGE z 0 -1 WITHSCORES\nSELECT 1\nMGET a b c d\n\
    DBSIZE\nSELECT 0\nEXEC";
const MAXMEMORY: usize = 1024;

/// A history while it is made.
struct Play {
    world: World,
    steps: Vec<Vec<Step>>,
    /// For each step that may block: its client, its index and its earliest deadline.
    deadlines: Vec<(usize, usize, u64)>,
    last_rest: Vec<AtRest>,
}

impl Play {
    fn received(&self) -> Vec<usize> {
        self.world.outputs[..=AUDITOR].iter().map(Vec::len).collect()
    }

    fn pass_time(&mut self, millis: u64) {
        self.world.millis += millis;
        let (now, received) = (self.world.millis, self.received());
        for (client, index, _) in self.deadlines.extract_if(.., |(.., deadline)| *deadline < now) {
            self.steps[client][index].times_out_after.clone_from(&received);
        }
    }

    fn send(&mut self, client: usize, pipeline: Vec<String>, rng: &mut Rng) {
        let after = self.received();
        for lines in &pipeline {
            let deadline = timeout_millis(lines).map(|timeout| self.world.millis + timeout);
            self.deadlines.extend(deadline.map(|at| (client, self.steps[client].len(), at)));
            let (lines, after, after_rest) = (lines.clone(), after.clone(), self.last_rest.clone());
            self.steps[client].push(Step { lines, after, after_rest, ..Step::default() });
        }
        if pipeline == [HANG_UP] {
            return self.world.hang_up(client);
        }
        let bytes = format!("{}\n", pipeline.join("\n")).into_bytes();
        let (head, tail) = bytes.split_at(rng.usize(..bytes.len()));
        self.world.send(client, head);
        if rng.bool() {
            self.world.tick_any(rng);
        }
        self.world.send(client, tail);
        if timeout_millis(&pipeline[0]).is_some() && rng.bool() {
            self.come_to_rest();
        }
    }

    /// No output shows that a client has begun to wait. But it has, once the server is at rest.
    fn come_to_rest(&mut self) {
        self.world.set_used_memory(0);
        self.world.settle();
        let shared = self.world.shards.server().shared();
        // A pause or an eviction may hold a command back in a server that is at rest.
        if shared.settings.maxmemory == 0 && !shared.status.is_paused() {
            let clients = self.steps.iter().zip(self.received());
            let at_rest = |(steps, received): (&Vec<_>, _)| AtRest { sent: steps.len(), received };
            self.last_rest = clients.map(at_rest).collect();
        }
    }

    /// Plays random clients, and returns what each sent and when.
    fn run(&mut self, workload: Workload, rng: &mut Rng) {
        let mut unsent: Vec<VecDeque<_>> =
            (0..CLIENTS).map(|client| workload(rng, client).into()).collect();
        let (ticks_in_ten, packs) = (rng.u8(2..9), rng.bool());
        while unsent.iter().any(|pipelines| !pipelines.is_empty()) {
            self.pass_time(rng.u64(..2));
            // This matters only under `maxmemory`: room, an overdraft, or more than can be freed.
            self.world.set_used_memory([0, 0, 0, MAXMEMORY + 8, MAXMEMORY * 2][rng.usize(..5)]);
            let client = rng.usize(..CLIENTS);
            if packs && rng.u8(..4) == 0 {
                let worker = rng.usize(..self.world.shards.server().shard_count());
                self.world.try_move(client, worker);
                self.world.spare_wake_ups(worker, rng.bool());
            }
            if rng.u8(..10) < ticks_in_ten {
                self.world.tick_any(rng);
            } else if let Some(pipeline) = unsent[client].pop_front() {
                self.send(client, pipeline, rng);
            }
        }
        self.world.set_used_memory(0);
        // Each pause outlasts any wait that has begun by then.
        for _ in 0..=5 {
            self.world.settle();
            self.pass_time(1000);
        }
        for lines in [AUDIT, "PUBSUB NUMSUB m n"] {
            let (lines, after) = (lines.to_owned(), self.received());
            self.world.ask(AUDITOR, &lines);
            self.steps[AUDITOR].push(Step { lines, after, is_last: true, ..Step::default() });
        }
    }
}

fn timeout_millis(step: &str) -> Option<u64> {
    match step.split(' ').collect::<Vec<_>>()[..] {
        ["XREAD", "BLOCK", millis, ..] => millis.parse().ok(),
        [name, .., seconds] if name.starts_with('B') => {
            Some((seconds.parse::<f64>().ok()? * 1000.0) as u64)
        }
        _ => None,
    }
}

/// Checks a history for each seed, on a server that has been `set_up`, and returns them.
fn check(seeds: u64, workload: Workload, set_up: fn(&mut World, &mut Rng)) -> Vec<History> {
    let check_one = |seed| {
        let rng = &mut Rng::with_seed(seed);
        let (shards, logs_writes) = (shard_count(rng), rng.u8(..3) == 0);
        let mut world = World::new(shards, OPERATOR + 1, logs_writes, || rng.usize(..shards));
        set_up(&mut world, rng);
        world.outputs[OPERATOR].clear();
        if rng.u8(..4) == 0 {
            world.hold_mail_back();
        }
        let steps = (0..=AUDITOR).map(|_| Vec::new()).collect();
        let mut play = Play { world, steps, deadlines: Vec::new(), last_rest: Vec::new() };
        play.run(workload, rng);

        let Play { mut world, steps, .. } = play;
        let history = History {
            log: logs_writes.then(|| Changes::of(&world.log.lock().unwrap(), &steps)),
            steps,
            outputs: world.outputs[..=AUDITOR].to_vec(),
            evicted: world.output(OPERATOR).lines().skip(6).step_by(7).map(Into::into).collect(),
        };
        assert!(history.is_linearizable(), "seed {seed}: no order explains\n{}", show(&history));
        if logs_writes {
            let mut replica = World::new(3, 2, false, || 0);
            replica.send(0, &world.log.lock().unwrap().bytes);
            replica.settle();
            assert_eq!(replica.ask(1, AUDIT), world.ask(AUDITOR, AUDIT), "seed {seed}");
        }
        history
    };
    crate::seeds(seeds).map(check_one).collect()
}

fn show(History { steps, outputs, evicted, log }: &History) -> String {
    let clients = steps.iter().zip(outputs).map(|(steps, output)| {
        let steps: String = steps.iter().map(|step| format!("{step:?}\n")).collect();
        format!("{steps}=> {}\n\n", output.escape_ascii())
    });
    format!("{}evicted: {evicted:?}\nlog: {log:?}", clients.collect::<String>())
}

/// Whether any client has received `text`, so that the histories show what they are meant to.
fn has_output(histories: &[History], text: &str) -> bool {
    let mut outputs = histories.iter().flat_map(|history| &history.outputs);
    outputs.any(|output| String::from_utf8_lossy(output).contains(text))
}

#[test]
fn many_shards_answer_as_one_would_and_their_log_rebuilds_the_data() {
    check(100, workloads::general, |_, _| {});
}

#[test]
fn a_run_that_is_cut_short_or_planned_again_repeats_and_skips_nothing() {
    check(60, workloads::long_runs, |_, _| {});
}

#[test]
fn scripts_that_roam_or_pause_are_atomic() {
    check(60, workloads::scripts, |_, _| {});
}

#[test]
fn waiters_are_served_in_the_step_that_feeds_them() {
    check(80, workloads::waiters, |_, _| {});
}

#[test]
fn waiters_are_served_in_the_same_step_by_writes_that_roam() {
    check(20, workloads::waiters, |world, _| {
        crate::waiters::crowd(world, OPERATOR, "p");
        crate::waiters::crowd(world, OPERATOR, "q");
    });
}

#[test]
fn subscriptions_change_at_one_instant_on_all_shards() {
    assert!(has_output(&check(60, workloads::subscribers, |_, _| {}), "message"));
}

#[test]
fn evictions_fall_between_steps_and_a_write_is_refused_as_a_whole() {
    let histories = check(40, workloads::writes, |world, rng| {
        let policy = ["allkeys-lru", "allkeys-random", "noeviction"][rng.usize(..3)];
        let settings = format!("maxmemory {MAXMEMORY} maxmemory-policy {policy}");
        world.ask(OPERATOR, &format!("CONFIG SET {settings} notify-keyspace-events Ee"));
        world.ask(OPERATOR, "SUBSCRIBE __keyevent@0__:evicted");
    });
    assert!(has_output(&histories, "-OOM"));
    assert!(histories.iter().any(|history| !history.evicted.is_empty()));
}

#[test]
fn nothing_is_written_during_a_client_pause() {
    check(40, workloads::client_pause, |_, _| {});
}

#[test]
fn a_command_that_is_answered_busy_has_had_no_effect() {
    assert!(has_output(&check(60, workloads::busy, |_, _| {}), "-BUSY"));
}
