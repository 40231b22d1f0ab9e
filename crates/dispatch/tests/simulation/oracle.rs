//! The search for a serial order that explains a history: one shard, given one step at a time, must
//! make the same replies, messages and log.
//!
//! Real time is measured in bytes: a command comes after whatever produced the output that any
//! client had received by the time it was sent. That covers replies, wake-ups and messages alike.

use std::cell::OnceCell;
use std::collections::HashSet;

use slotwise_engine::Flags;

use crate::world::{Log, World};

/// The step with which a client closes its connection.
pub(crate) const HANG_UP: &str = "hang up";

const TIMED_OUT: &[u8] = b"*-1\r\n";
const KEYS: [&str; 11] = ["a", "b", "c", "d", "p", "q", "r", "s", "t", "y", "z"];
const READS: [&str; 9] =
    ["GET", "GETRANGE", "MGET", "LLEN", "LRANGE", "ZRANGE", "DBSIZE", "PUBSUB", "PING"];

/// Lines that are one step to the oracle, since no other client can tell them apart.
#[derive(Debug, Default)]
pub(crate) struct Step {
    pub(crate) lines: String,
    /// How much each client had received when the step's first byte was sent.
    pub(crate) after: Vec<usize>,
    /// Each client's state when the server was last at rest before that.
    pub(crate) after_rest: Vec<AtRest>,
    /// If the step may block, how much each client had received by its earliest deadline.
    pub(crate) times_out_after: Vec<usize>,
    /// The step was sent once the server had done all the others.
    pub(crate) is_last: bool,
    pub(crate) affected_keys: OnceCell<u32>,
}

/// A client's steps and bytes at a time when it had been answered in full, or was waiting.
#[derive(Debug, Clone, Copy)]
pub(crate) struct AtRest {
    pub(crate) sent: usize,
    pub(crate) received: usize,
}

/// What the clients did, and what the server made of it.
#[derive(Default)]
pub(crate) struct History {
    pub(crate) steps: Vec<Vec<Step>>,
    pub(crate) outputs: Vec<Vec<u8>>,
    /// The keys that were evicted, in the order of their notifications.
    pub(crate) evicted: Vec<String>,
    pub(crate) log: Option<Changes>,
}

/// A log, in a form that does not depend on how its commands were split over shards.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    /// Each change, and the index of its entry.
    list: Vec<(String, usize)>,
    /// A split DEL logs only the keys that existed, so it cannot be compared with a whole one.
    skips_deletions: bool,
    entries: usize,
    db: String,
}

impl Changes {
    pub(crate) fn of(log: &Log, steps: &[Vec<Step>]) -> Self {
        let is_split = |step: &Step| step.lines.starts_with("DEL") && step.words().count() > 2;
        let skips_deletions = steps.iter().flatten().any(is_split);
        let mut changes = Self::new(skips_deletions);
        changes.catch_up(log);
        changes
    }

    fn new(skips_deletions: bool) -> Self {
        Self { skips_deletions, db: "0".into(), ..Self::default() }
    }

    fn catch_up(&mut self, log: &Log) {
        for entry in &log.entries[self.entries..] {
            for words in log.commands(entry) {
                let change = |words: &[String]| (format!("{} {words:?}", self.db), self.entries);
                match words[0].as_str() {
                    "MULTI" | "EXEC" => {}
                    "DEL" if self.skips_deletions => {}
                    "SELECT" => self.db.clone_from(&words[1]),
                    "MSET" => self.list.extend(words[1..].chunks(2).map(change)),
                    _ => self.list.push(change(&words)),
                }
            }
            self.entries += 1;
        }
    }

    /// Whether the `serial` changes from `start` on are these too, and lie within one entry. If that
    /// holds for every step, then each entry ends in a state that the serial server passed through.
    fn explain(&self, serial: &Self, start: usize) -> bool {
        self.list.get(start..serial.list.len()).is_some_and(|own| {
            let is_same = |((change, entry), (serial, _)): (&(String, _), &(String, _))| {
                change == serial && *entry == own[0].1
            };
            own.iter().zip(&serial.list[start..]).all(is_same)
        })
    }
}

impl Step {
    fn words(&self) -> impl Iterator<Item = &str> {
        self.lines.split_whitespace()
    }

    fn is_read(&self) -> bool {
        self.words().next().is_some_and(|name| READS.contains(&name))
    }

    /// The [tag](crate::workloads) that the step writes, if it writes that only to strings.
    fn string_tag(&self) -> Option<&str> {
        let start = self.lines.find(" v").filter(|_| !self.lines.contains("PUSH"))? + 1;
        self.lines.get(start..start + 3).filter(|_| !self.lines.contains("ADD"))
    }

    /// A bit for each of [`KEYS`] that the step may change.
    fn affected_keys(&self) -> u32 {
        let bits = |word: &str| match word {
            "SWAPDB" | "CONFIG" => u32::MAX,
            _ if word.len() > 1 => 0,
            _ => KEYS.iter().position(|key| *key == word).map_or(0, |index| 1 << index),
        };
        *self.affected_keys.get_or_init(|| {
            let lines = self.lines.lines().map(|line| line.split(|c: char| !c.is_alphanumeric()));
            let writes = lines.filter(|words| !READS.contains(&words.clone().next().unwrap()));
            writes.flatten().fold(0, |keys, word| keys | bits(word))
        })
    }

    /// The length of the step's replies, if `output` begins with them and they refuse it.
    fn refusal(&self, output: &[u8]) -> Option<usize> {
        let replies = output.split_inclusive(|&byte| byte == b'\n');
        let replies: Vec<_> = replies.take(self.lines.lines().count()).collect();
        let text = String::from_utf8_lossy(&replies.concat()).into_owned();
        let is_refused = replies.last()?.starts_with(b"-");
        (is_refused && (text.contains("BUSY") || text.contains("OOM"))).then_some(text.len())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Move {
    Step(usize, usize),
    /// The client's next step has no effect, and accounts for so many bytes of its output.
    Skip(usize, usize),
    TimeOut(usize),
    /// The eviction with this index.
    Evict(usize),
}

/// One shard, on which the clock stands still, taken through the moves so far.
struct Oracle<'a> {
    history: &'a History,
    world: World,
    taken: Vec<usize>,
    evictions: usize,
    /// For a client that waits, how much output it had when it began to.
    waiting_at: Vec<Option<usize>>,
    log: Changes,
    /// The moves that have affected each of [`KEYS`].
    by_key: [Vec<Move>; KEYS.len()],
}

/// Two orders that agree on this lead to the same state, so only one need be followed.
type Fingerprint = (Vec<usize>, [Vec<Move>; KEYS.len()]);

impl<'a> Oracle<'a> {
    fn new(history: &'a History) -> Self {
        let clients = history.steps.len();
        let skips_deletions = history.log.as_ref().is_some_and(|log| log.skips_deletions);
        Self {
            history,
            world: World::new(1, clients + 1, history.log.is_some(), || 0),
            taken: vec![0; clients],
            evictions: 0,
            waiting_at: vec![None; clients],
            log: Changes::new(skips_deletions),
            by_key: Default::default(),
        }
    }

    /// Starts over, and makes the `moves` again.
    fn rewind_to(&mut self, moves: &[Move]) {
        self.world.start_over();
        self.taken.fill(0);
        self.waiting_at.fill(None);
        (self.evictions, self.by_key) = Default::default();
        self.log = Changes::new(self.log.skips_deletions);
        assert!(moves.iter().all(|&next| self.make(next)));
    }

    /// Sends a command on a last connection, which times waiters out and evicts.
    fn prompt(&mut self, command: &str) -> String {
        self.world.ask(self.taken.len(), command)
    }

    fn is_waiting(&self, client: usize) -> bool {
        self.waiting_at[client] == Some(self.world.outputs[client].len())
    }

    /// How much of what a client has received is explained.
    fn explained(&self, client: usize) -> usize {
        self.world.outputs[client].len().min(self.history.outputs[client].len())
    }

    /// False if the move contradicts the history.
    fn make(&mut self, next: Move) -> bool {
        let History { steps, outputs, evicted, log } = self.history;
        let mut waiters: Vec<_> =
            (0..steps.len()).filter(|&client| self.is_waiting(client)).collect();
        let mut involved = Vec::new();
        match next {
            Move::TimeOut(client) => {
                self.prompt(&format!("CLIENT UNBLOCK {client}"));
                // A wait that has timed out leaves no trace.
                let wait = Move::Step(client, self.taken[client] - 1);
                self.by_key.iter_mut().for_each(|moves| moves.retain(|&made| made != wait));
                waiters.clear();
            }
            Move::Evict(index) => {
                self.evictions += 1;
                let key = KEYS.iter().position(|key| *key == evicted[index]).unwrap();
                self.by_key[key].push(next);
                if self.prompt(&format!("DEL {}", evicted[index])) != ":1\r\n" {
                    return false;
                }
            }
            Move::Skip(client, len) => {
                let replies = &outputs[client][self.explained(client)..][..len];
                self.world.outputs[client].extend_from_slice(replies);
                self.taken[client] += 1;
            }
            Move::Step(client, index) => {
                let step = &steps[client][index];
                if step.lines == HANG_UP {
                    self.world.hang_up(client);
                    self.world.settle();
                } else if self.world.ask(client, &step.lines).is_empty() {
                    self.waiting_at[client] = Some(self.world.outputs[client].len());
                }
                self.taken[client] += 1;
                let previous = steps[client][..index].last();
                involved.extend(previous.filter(|previous| previous.lines.starts_with("WATCH")));
                involved.push(step);
            }
        }
        let woken = waiters.into_iter().filter(|&client| !self.is_waiting(client));
        involved.extend(woken.map(|client| &steps[client][self.taken[client] - 1]));
        let affected = involved.iter().fold(0, |keys, step| keys | step.affected_keys());
        for (index, moves) in self.by_key.iter_mut().enumerate() {
            moves.extend((affected >> index & 1 == 1).then_some(next));
        }

        let logged = self.log.list.len();
        self.log.catch_up(&self.world.log.lock().unwrap());
        let agrees = |client: usize| {
            let (real, serial) = (&outputs[client], &self.world.outputs[client]);
            // A client that hangs up misses the messages that were on their way.
            let hangs_up = steps[client].last().is_some_and(|step| step.lines == HANG_UP);
            real.starts_with(serial) || (hangs_up && serial.starts_with(real))
        };
        (0..steps.len()).all(agrees)
            && log.as_ref().is_none_or(|log| log.explain(&self.log, logged))
    }

    /// Whether a string is gone that some reply has yet to show. Without this the search would
    /// learn only at the very end that it has swapped two writes.
    fn has_lost_a_value(&mut self) -> bool {
        let History { steps, outputs, .. } = self.history;
        let strings = self.prompt("MGET a b c d\nSELECT 1\nMGET a b c d\nSELECT 0");
        let unexplained = (0..steps.len()).map(|it| &outputs[it][self.explained(it)..]);
        let unexplained = String::from_utf8(unexplained.collect::<Vec<_>>().concat()).unwrap();
        steps.iter().zip(&self.taken).any(|(steps, &taken)| {
            let is_lost = |tag: &str| {
                let has_other_source = |(index, step): (usize, &Step)| {
                    step.lines.contains(tag) && (index >= taken || step.string_tag().is_none())
                };
                unexplained.contains(tag)
                    && !strings.contains(tag)
                    && !steps.iter().enumerate().any(has_other_source)
            };
            steps[..taken].iter().filter_map(Step::string_tag).any(is_lost)
        })
    }

    /// Tries a move that changes no data, and leaves it unmade. Gives the move that stands for it,
    /// unless it contradicts the history.
    fn try_out(&mut self, next: Move) -> Option<Move> {
        let Move::Step(client, index) = next else { return Some(next) };
        let (history, start) = (self.history, self.world.outputs[client].len());
        let reply = self.world.ask(client, &history.steps[client][index].lines);
        self.world.outputs[client].truncate(start);
        let real = history.outputs[client].get(start..).unwrap_or_default();
        real.starts_with(reply.as_bytes()).then_some(Move::Skip(client, reply.len()))
    }

    fn is_done_with(&self, client: usize) -> bool {
        self.taken[client] == self.history.steps[client].len()
            && self.explained(client) == self.history.outputs[client].len()
    }

    fn is_done(&self) -> bool {
        (0..self.taken.len()).all(|client| self.is_done_with(client))
            && self.evictions == self.history.evicted.len()
            && self.history.log.as_ref().is_none_or(|log| log.list.len() == self.log.list.len())
    }

    fn fingerprint(&self) -> Fingerprint {
        let explained = (0..self.taken.len()).map(|client| self.explained(client));
        let counts = explained.chain(self.taken.iter().copied()).chain([self.log.list.len()]);
        (counts.collect(), self.by_key.clone())
    }

    /// Whether all the output is explained that the clients had `received` at some time.
    fn has_reached(&self, received: &[usize]) -> bool {
        let History { steps, outputs, .. } = self.history;
        received.iter().enumerate().all(|(client, &len)| {
            // MULTI and QUEUED may be answered long before the transaction runs.
            let next = steps[client].get(self.taken[client]);
            let is_queueing = next.is_some_and(|step| step.lines.starts_with("MULTI"));
            let explained = self.explained(client);
            explained >= len || (is_queueing && !outputs[client][explained..len].contains(&b'*'))
        })
    }

    fn has_passed(&self, rest: &[AtRest]) -> bool {
        rest.iter().enumerate().all(|(client, &AtRest { sent, received })| {
            self.taken[client] >= sent
                || self.is_waiting(client)
                || self.explained(client) > received
        })
    }

    fn is_held_by_pause(&self, step: &Step) -> bool {
        let server = self.world.shards.server();
        let writes = |word: &str| {
            let command = server.commands().get(word.as_bytes());
            command.is_some_and(|it| it.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE))
        };
        server.status().is_paused()
            && step.lines.lines().any(|line| writes(line.split(' ').next().unwrap()))
    }

    fn next_move(&self, client: usize) -> Option<Move> {
        let (steps, index) = (&self.history.steps[client], self.taken[client]);
        let unexplained = &self.history.outputs[client][self.explained(client)..];
        if self.is_waiting(client) {
            let is_due = self.has_reached(&steps[index - 1].times_out_after);
            return (is_due && unexplained.starts_with(TIMED_OUT)).then_some(Move::TimeOut(client));
        }
        let step = steps.get(index).filter(|step| self.has_reached(&step.after))?;
        if let Some(len) = step.refusal(unexplained) {
            return Some(Move::Skip(client, len));
        }
        let mut others = (0..self.taken.len()).filter(|&other| other != client);
        let is_early = !self.has_passed(&step.after_rest)
            || (step.is_last && !others.all(|other| self.is_done_with(other)));
        (!is_early && !self.is_held_by_pause(step)).then_some(Move::Step(client, index))
    }

    fn possible_moves(&mut self) -> Vec<Move> {
        // Whoever was answered first most likely went first.
        let mut clients: Vec<_> = (0..self.taken.len()).collect();
        clients.sort_by_cached_key(|&client| {
            let steps = self.history.steps.iter().flatten();
            steps.filter(|step| step.after[client] <= self.explained(client)).count()
        });
        let changes_no_data = |next: &Move| match *next {
            Move::Step(client, index) => self.history.steps[client][index].is_read(),
            Move::Skip(..) | Move::TimeOut(_) => true,
            Move::Evict(_) => false,
        };
        let (harmless, mut moves): (Vec<_>, Vec<_>) =
            clients.into_iter().filter_map(|it| self.next_move(it)).partition(changes_no_data);
        // Making such a move as soon as it fits rules out no order of the others.
        if let Some(next) = harmless.into_iter().find_map(|next| self.try_out(next)) {
            return vec![next];
        }
        if self.evictions < self.history.evicted.len() {
            moves.push(Move::Evict(self.evictions));
        }
        moves
    }
}

#[derive(Default)]
struct Search {
    moves: Vec<Move>,
    dead_ends: HashSet<Fingerprint>,
}

impl Search {
    fn finds_order(&mut self, oracle: &mut Oracle) -> bool {
        if oracle.is_done() {
            return true;
        } else if !self.dead_ends.insert(oracle.fingerprint()) {
            return false;
        }
        oracle.possible_moves().into_iter().enumerate().any(|(attempt, next)| {
            if attempt > 0 {
                oracle.rewind_to(&self.moves);
            }
            self.moves.push(next);
            let found = oracle.make(next)
                && (matches!(next, Move::Skip(..) | Move::TimeOut(_))
                    || !oracle.has_lost_a_value())
                && self.finds_order(oracle);
            self.moves.pop();
            found
        })
    }
}

impl History {
    pub(crate) fn is_linearizable(&self) -> bool {
        Search::default().finds_order(&mut Oracle::new(self))
    }
}

/// Two clients with one step each. The second had seen so many bytes of the first's reply.
fn pair(steps: [(&str, &str); 2], seen: usize) -> History {
    let step = |lines: &str, after| vec![Step { lines: lines.into(), after, ..Step::default() }];
    History {
        steps: vec![step(steps[0].0, vec![0, 0]), step(steps[1].0, vec![seen, 0])],
        outputs: steps.map(|(_, output)| output.into()).into(),
        ..History::default()
    }
}

#[test]
fn the_search_rejects_torn_and_stale_reads() {
    let explains = |read_after: usize, read: &str| {
        pair([("MSET a 1 b 1", "+OK\r\n"), ("MGET a b", read)], read_after).is_linearizable()
    };
    assert!(explains(0, "*2\r\n$-1\r\n$-1\r\n") && explains(5, "*2\r\n$1\r\n1\r\n$1\r\n1\r\n"));
    assert!(!explains(0, "*2\r\n$1\r\n1\r\n$-1\r\n"), "half an MSET");
    assert!(
        !explains(5, "*2\r\n$-1\r\n$-1\r\n"),
        "a write that was answered before the read was sent"
    );
}

#[test]
fn the_search_rejects_a_refused_write_that_took_effect() {
    let explains = |read| pair([("SET a 1", "-BUSY\r\n"), ("GET a", read)], 0).is_linearizable();
    assert!(explains("$-1\r\n") && !explains("$1\r\n1\r\n"));
}

#[test]
fn the_search_rejects_a_log_that_tears_a_step_or_contradicts_the_replies() {
    let explains = |seen, pieces: [(&str, usize); 3]| {
        let mut history = pair([("MSET a 1 b 1", "+OK\r\n"), ("MSET c 1", "+OK\r\n")], seen);
        let list = pieces.map(|(key, entry)| (format!("0 {:?}", [key, "1"]), entry)).into();
        history.log = Some(Changes { list, ..Changes::default() });
        history.is_linearizable()
    };
    let second_first = [("c", 0), ("a", 1), ("b", 1)];
    assert!(explains(5, [("a", 0), ("b", 0), ("c", 1)]) && explains(0, second_first));
    assert!(!explains(5, second_first), "a write before one that had been answered");
    assert!(!explains(5, [("a", 0), ("b", 1), ("c", 1)]), "an entry with half an MSET");
}
