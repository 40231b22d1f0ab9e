//! Whatever several shards answer, one shard must answer the same for some order of the commands
//! that respects each connection's order and real time. The test searches for that order.
//!
//! Real time is measured in bytes: a command comes after whatever produced the output that any
//! client had received by the time it was sent. That covers replies, wake-ups and messages alike.

use std::collections::{HashSet, VecDeque};

use fastrand::Rng;

use crate::world::World;

const CLIENTS: usize = 4;
/// One more connection, which reads all data at the end.
const AUDITOR: usize = CLIENTS;
const AUDIT: &str = "MULTI\nMGET a b c d\nLRANGE p 0 -1\nLRANGE q 0 -1\nLRANGE r 0 -1\nLRANGE {p}2 0 -1\n\
    ZRANGE y 0 -1 WITHSCORES\nZRANGE z 0 -1 WITHSCORES\nSELECT 1\nMGET a b c d\nDBSIZE\nSELECT 0\nEXEC";
const TIMED_OUT: &[u8] = b"*-1\r\n";

/// Lines that are one step to the oracle, since no other client can tell them apart.
#[derive(Debug)]
struct Step {
    lines: String,
    /// How much each client had received when the step's first byte was sent.
    after: Vec<usize>,
}

/// A few steps that belong together. `tag` makes their values unique.
fn draw_steps(rng: &mut Rng, tag: &str) -> Vec<String> {
    let mut pick = |names: &[&'static str]| names[rng.usize(..names.len())];
    let [key, other] = [(); 2].map(|()| pick(&["a", "b", "c", "d"]));
    let [list, other_list] = [(); 2].map(|()| pick(&["p", "q", "r"]));
    let (set, channel, timeout) = (pick(&["y", "z"]), pick(&["m", "n"]), pick(&["0.002", "0.02"]));
    let one = match rng.u8(..32) {
        0 => format!("SET {key} {tag}"),
        1 => format!("APPEND {key} {tag}"),
        2 => format!("GET {key}"),
        3 => format!("GETRANGE {key} 0 -1"),
        4 | 5 => format!("MSET {key} {tag} {other} {tag}"),
        6 | 7 => "MGET a b c d".to_owned(),
        8 => format!("DEL {key} {other} {list}"),
        9 => format!("RENAME {key} {other}"),
        10 => format!("MSETNX {key} {tag} {other} {tag}"),
        11 | 12 => format!("RPUSH {list} {tag}"),
        13 => format!("LMOVE {list} {other_list} LEFT RIGHT"),
        14 | 15 => format!("SLOWMOVE {list} {other_list}"),
        // Waiters whose keys span shards are served a moment late, and have a simulation of their own.
        16 => format!("BLPOP {list} {timeout}"),
        17 => format!("BLMOVE p {{p}}2 LEFT LEFT {timeout}"),
        18 => format!("BZPOPMIN {set} {timeout}"),
        19 => format!("ZADD {set} 1 {tag}"),
        20 => "ZUNIONSTORE y 2 y z".to_owned(),
        21 => format!(
            "MULTI\nAPPEND {key} {tag}\nMGET a b c d\nRPUSH {list} {tag}\nLLEN {list}\nEXEC"
        ),
        22 => format!("MULTI\nRENAME {key} {other}\nPUBLISH {channel} {tag}\nEXEC"),
        23 | 24 => {
            return vec![
                format!("WATCH {key} {list}"),
                format!("MULTI\nAPPEND {other} {tag}\nEXEC"),
            ];
        }
        25 => return vec![format!("WATCH {key}"), "MULTI\nNOSUCH\nEXEC".to_owned()],
        26 | 27 => format!("PUBLISH {channel} {tag}"),
        28 => format!("CONFIG SET notify-keyspace-events {}", ["EA", "''"][rng.usize(..2)]),
        29 => {
            return vec!["SELECT 1".to_owned(), format!("SET {key} {tag}"), "SELECT 0".to_owned()];
        }
        30 => "SWAPDB 0 1".to_owned(),
        _ => "DBSIZE".to_owned(),
    };
    vec![one]
}

fn draw_script(rng: &mut Rng, client: usize) -> VecDeque<String> {
    if client < 2 && rng.u8(..3) == 0 {
        let steps = [
            "HELLO 3",
            "SUBSCRIBE m n",
            "PSUBSCRIBE __key*",
            "PUBLISH m own",
            "GET a",
            "UNSUBSCRIBE m",
        ];
        return steps.into_iter().map(str::to_owned).collect();
    }
    (0..4).flat_map(|index| draw_steps(rng, &format!("v{client}{index}"))).collect()
}

/// Plays random clients against `world`, and returns what each sent and when.
fn play(world: &mut World, rng: &mut Rng) -> Vec<Vec<Step>> {
    let mut scripts: Vec<_> = (0..CLIENTS).map(|client| draw_script(rng, client)).collect();
    let mut history: Vec<Vec<Step>> = (0..=CLIENTS).map(|_| Vec::new()).collect();
    let received = |world: &World| world.outputs.iter().map(Vec::len).collect();
    let ticks_in_ten = rng.u8(2..9);
    while scripts.iter().any(|script| !script.is_empty()) {
        world.millis += rng.u64(..2);
        if rng.u8(..10) < ticks_in_ten {
            world.tick_any(rng);
            continue;
        }
        let client = rng.usize(..CLIENTS);
        let Some(lines) = scripts[client].pop_front() else {
            continue;
        };
        let bytes = format!("{lines}\n").into_bytes();
        let (head, tail) = bytes.split_at(rng.usize(..bytes.len()));
        let after = received(world);
        world.send(client, head);
        if rng.bool() {
            world.tick_any(rng);
        }
        world.send(client, tail);
        history[client].push(Step { lines, after });
    }
    // Each pause outlasts any wait that has begun by then.
    for _ in 0..=5 {
        world.settle();
        world.millis += 1000;
    }
    history[AUDITOR].push(Step { lines: AUDIT.to_owned(), after: received(world) });
    world.ask(AUDITOR, AUDIT);
    history
}

#[derive(Clone, Copy)]
enum Move {
    Step(usize, usize),
    TimeOut(usize),
}

/// One shard, on which the clock stands still, taken through the moves so far.
struct Oracle {
    world: World,
    taken: Vec<usize>,
    /// For a client that waits, how much output it had when it began to.
    waiting_at: Vec<Option<usize>>,
}

impl Oracle {
    /// A last connection times waiters out.
    const PROMPTER: usize = AUDITOR + 1;

    fn after(history: &[Vec<Step>], moves: &[Move]) -> Self {
        let world = World::new(1, Self::PROMPTER + 1, false, || 0);
        let mut oracle =
            Self { world, taken: vec![0; history.len()], waiting_at: vec![None; history.len()] };
        moves.iter().for_each(|&next| oracle.make(history, next));
        oracle
    }

    fn make(&mut self, history: &[Vec<Step>], next: Move) {
        match next {
            Move::TimeOut(client) => {
                _ = self.world.ask(Self::PROMPTER, &format!("CLIENT UNBLOCK {client}"))
            }
            Move::Step(client, index) => {
                let is_waiting = self.world.ask(client, &history[client][index].lines).is_empty();
                self.waiting_at[client] = is_waiting.then(|| self.world.outputs[client].len());
                self.taken[client] += 1;
            }
        }
    }

    fn possible_moves(&self, history: &[Vec<Step>], observed: &[Vec<u8>]) -> Vec<Move> {
        let lens: Vec<_> = self.world.outputs.iter().map(Vec::len).collect();
        let has_reached = |(client, &len): (usize, &usize)| {
            // MULTI and QUEUED may be answered long before the transaction runs.
            let is_queueing = history[client]
                .get(self.taken[client])
                .is_some_and(|step| step.lines.starts_with("MULTI"));
            lens[client] >= len
                || (is_queueing && !observed[client][lens[client]..len].contains(&b'*'))
        };
        let next_move = |client: usize| {
            if self.waiting_at[client] == Some(lens[client]) {
                return observed[client][lens[client]..]
                    .starts_with(TIMED_OUT)
                    .then_some(Move::TimeOut(client));
            }
            let step = history[client].get(self.taken[client])?;
            step.after
                .iter()
                .enumerate()
                .all(has_reached)
                .then_some(Move::Step(client, self.taken[client]))
        };
        // Whoever was answered first most likely went first.
        let mut clients: Vec<_> = (0..history.len()).collect();
        clients.sort_by_key(|&client| {
            history.iter().flatten().filter(|step| step.after[client] <= lens[client]).count()
        });
        clients.into_iter().filter_map(next_move).collect()
    }
}

/// Moves, each as its client and step.
type Order = Vec<(usize, usize)>;

struct Search<'a> {
    history: &'a [Vec<Step>],
    observed: &'a [Vec<u8>],
    moves: Vec<Move>,
    /// Orders that were tried in vain, as far as their differences can matter.
    dead_ends: HashSet<(Vec<usize>, Vec<Order>)>,
}

impl Search<'_> {
    fn finds_order(&mut self, oracle: Oracle) -> bool {
        let outputs = &oracle.world.outputs[..self.observed.len()];
        if !self.observed.iter().zip(outputs).all(|(observed, output)| observed.starts_with(output))
        {
            return false;
        }
        if outputs == self.observed
            && oracle.taken.iter().zip(self.history).all(|(taken, steps)| *taken == steps.len())
        {
            return true;
        }
        if !self
            .dead_ends
            .insert((outputs.iter().map(Vec::len).collect(), self.order_by_resource()))
        {
            return false;
        }
        let candidates = oracle.possible_moves(self.history, self.observed);
        let mut unspent = Some(oracle);
        candidates.into_iter().any(|next| {
            let mut oracle =
                unspent.take().unwrap_or_else(|| Oracle::after(self.history, &self.moves));
            oracle.make(self.history, next);
            self.moves.push(next);
            let found = self.finds_order(oracle);
            self.moves.pop();
            found
        })
    }

    /// The moves in order for each key, and then sorted. Two orders that agree on all of these,
    /// and in their output, lead to the same state, so only one need be followed.
    fn order_by_resource(&self) -> Vec<Order> {
        let identify = |next: &Move| match *next {
            Move::Step(client, index) => (client, index),
            Move::TimeOut(client) => (client, usize::MAX),
        };
        let touches = |next: &Move, key: &str| match *next {
            Move::TimeOut(_) => ["p", "q", "r", "y", "z"].contains(&key),
            Move::Step(client, index) => {
                let steps = &self.history[client];
                let watched =
                    steps[..index].last().filter(|previous| previous.lines.starts_with("WATCH"));
                let mut words = watched
                    .into_iter()
                    .chain([&steps[index]])
                    .flat_map(|step| step.lines.split_whitespace());
                words.any(|word| word == key || word == "SWAPDB" || word == "CONFIG")
            }
        };
        let order =
            |key| self.moves.iter().filter(|next| touches(next, key)).map(identify).collect();
        let mut all: Vec<_> = self.moves.iter().map(identify).collect();
        all.sort_unstable();
        ["a", "b", "c", "d", "p", "q", "r", "y", "z"].into_iter().map(order).chain([all]).collect()
    }
}

fn is_linearizable(history: &[Vec<Step>], observed: &[Vec<u8>]) -> bool {
    Search { history, observed, moves: Vec::new(), dead_ends: HashSet::new() }
        .finds_order(Oracle::after(history, &[]))
}

#[test]
fn many_shards_answer_as_one_would_and_their_log_rebuilds_the_data() {
    for seed in crate::seeds(100) {
        let rng = &mut Rng::with_seed(seed);
        let (shards, logs_writes) = (rng.usize(2..=5), rng.u8(..3) == 0);
        let mut world = World::new(shards, CLIENTS + 1, logs_writes, || rng.usize(..shards));
        let history = play(&mut world, rng);
        let outputs: Vec<_> =
            world.outputs.iter().map(|output| output.escape_ascii().to_string()).collect();
        assert!(
            is_linearizable(&history, &world.outputs),
            "seed {seed}: no order explains\n{history:#?}\n{outputs:#?}"
        );
        if logs_writes {
            let mut replica = World::new(3, 2, false, || 0);
            replica.send(0, &world.log.lock().unwrap());
            replica.settle();
            assert_eq!(replica.ask(1, AUDIT), world.ask(AUDITOR, AUDIT), "seed {seed}");
        }
    }
}

#[test]
fn the_search_rejects_torn_and_stale_reads() {
    let explains = |read_after: usize, read: &str| {
        let step = |lines: &str, after| vec![Step { lines: lines.to_owned(), after }];
        let history = [step("MSET a 1 b 1", vec![0, 0]), step("MGET a b", vec![read_after, 0])];
        is_linearizable(&history, &["+OK\r\n".into(), read.into()])
    };
    assert!(explains(0, "*2\r\n$-1\r\n$-1\r\n") && explains(5, "*2\r\n$1\r\n1\r\n$1\r\n1\r\n"));
    assert!(!explains(0, "*2\r\n$1\r\n1\r\n$-1\r\n"), "half an MSET");
    assert!(
        !explains(5, "*2\r\n$-1\r\n$-1\r\n"),
        "a write that was answered before the read was sent"
    );
}
