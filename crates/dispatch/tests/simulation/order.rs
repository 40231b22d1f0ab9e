//! One serial order explains everything that can be seen of a history, and time runs along it.
//!
//! The commands here have no data. They only note when they visit a shard, so any two *operations*
//! on one shard conflict. The orders of the shards, of each connection's output, of the log and of
//! real time then make a graph, which must have no cycle. That needs no search, so histories can be
//! long. It follows that each prefix of the log is a state of a serial server, and that a marker has
//! exactly the writes before it that its job saw.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use fastrand::Rng;
use slotwise_engine::{
    Acl, Args, Command, Context, Family, Flags, KeyFlags, KeySpec, Marker, Outcome, ShardSet,
    integer,
};
use slotwise_resp::{Reply, take_reply};

use crate::scripts::script;
use crate::world::World;

const CLIENTS: usize = 6;
const OPERATIONS: usize = 60;

static FAMILY: Family = Family::new("test", Acl::empty(), COMMANDS).state::<Visits>();

const KEYS: &[KeySpec] = &[KeySpec::range(3, -1, 1, KeyFlags::RW)];

/// Each takes `operation <CLOCK | NOCLOCK> key...`. Only a shard's own thread runs SLOWREAD.
static COMMANDS: &[Command] = &[
    Command::new("write", -4, Flags::WRITE, |ctx, args, reply| {
        assert!(!ctx.status().is_paused(), "a write during a pause");
        ctx.mark_written();
        visit(ctx, args, reply)
    })
    .keys(KEYS),
    Command::new("read", -4, Flags::READONLY.union(Flags::FAST), visit).keys(KEYS),
    Command::new("slowread", -4, Flags::READONLY, visit).keys(KEYS),
];

type Visits = Mutex<Vec<Visit>>;

struct Visit {
    operation: usize,
    shard: usize,
    millis: Option<u64>,
}

fn visit(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (operation, millis) =
        (integer(args[1])? as usize, (args[2] == b"CLOCK").then(|| ctx.now()));
    let shards = args[3..].iter().map(|key| ctx.server().shard_of(key));
    note(ctx, operation, shards, millis);
    reply.ok();
    Ok(())
}

fn note(ctx: &Context, operation: usize, shards: impl Iterator<Item = usize>, millis: Option<u64>) {
    let visits = shards.map(|shard| Visit { operation, shard, millis });
    ctx.server().state::<Visits>().lock().unwrap().extend(visits);
}

/// A command, a transaction or a job.
#[derive(Default)]
struct Operation {
    lines: String,
    /// How many visits it must make, unless it is refused.
    visits: usize,
    sent_at: u64,
    answered_at: Option<u64>,
    is_refused: bool,
}

/// Draws the lines of one operation.
struct Draw<'a> {
    rng: &'a mut Rng,
    id: usize,
    /// A key for each shard.
    keys: &'a [String],
    /// Whether scripts make the server busy.
    overruns: bool,
    visits: usize,
}

impl<'a> Draw<'a> {
    fn key(&mut self) -> &'a str {
        &self.keys[self.rng.usize(..self.keys.len())]
    }

    fn call(&mut self, names: &[&str], keys: &[&str], clock: bool) -> String {
        self.visits += keys.len();
        let name = names[self.rng.usize(..names.len())];
        format!("{name} {} {}CLOCK {}", self.id, if clock { "" } else { "NO" }, keys.join(" "))
    }

    fn command(&mut self, key_count: usize) -> String {
        let keys: Vec<_> = (0..key_count).map(|_| self.key()).collect();
        self.call(&["WRITE", "WRITE", "READ", "SLOWREAD"], &keys, true)
    }

    fn script(&mut self, roams: bool) -> String {
        let (mut keys, mut steps) = (Vec::new(), Vec::new());
        for _ in 0..self.rng.usize(1..=if roams { 4 } else { 2 }) {
            let (key, clock) = (self.key(), !roams || self.rng.u8(..6) == 0);
            keys.push(key);
            steps.push(self.call(&["WRITE", "READ"], &[key], clock));
            match self.rng.u8(..12) {
                0 => steps.push(format!("PUBLISH m {}", self.id)),
                1 if self.overruns => steps.extend(["pause", "overrun"].map(String::from)),
                1..5 => steps.push("pause".into()),
                _ => {}
            }
        }
        if roams {
            script("ROAM", &keys[..self.rng.usize(..2)], &steps)
        } else {
            script("PROVEN", &keys, &steps)
        }
    }

    fn lines(&mut self, may_pause: bool) -> String {
        let transaction = |lines: &[String]| format!("MULTI\n{}\nEXEC", lines.join("\n"));
        match self.rng.u8(..32) {
            0..4 => self.script(true),
            4 | 5 => transaction(&[self.script(true), self.script(true)]),
            6 | 7 => self.script(false),
            8 | 9 => self.command(2),
            10..14 => transaction(&[self.command(1), self.command(1)]),
            14..17 => {
                let keys = [(); 3].map(|()| self.key());
                transaction(&keys.map(|key| self.call(&["READ", "SLOWREAD"], &[key], true)))
            }
            17..20 => transaction(&[self.command(1), format!("PUBLISH m {}", self.id)]),
            20 if may_pause => "CLIENT PAUSE 3 WRITE".into(),
            20 => "PING".into(),
            21 if may_pause => format!("CONFIG SET hash-max-listpack-value {}", self.id),
            _ => self.command(1),
        }
    }
}

#[derive(Default)]
struct Client {
    /// The operations that have not been answered, each with the replies that it has yet to get.
    unanswered: VecDeque<(usize, usize)>,
    /// The operations whose replies or messages have arrived, in that order.
    heard: Vec<usize>,
    /// The operations that it has sent.
    sent: Vec<usize>,
}

/// The first operation comes before the second, for this reason.
type Edge = (usize, usize, &'static str);

fn chain(operations: impl IntoIterator<Item = usize>, reason: &'static str) -> Vec<Edge> {
    let operations: Vec<_> = operations.into_iter().collect();
    let pairs = operations.windows(2).filter(|pair| pair[0] != pair[1]);
    pairs.map(|pair| (pair[0], pair[1], reason)).collect()
}

struct Play {
    world: World,
    clients: [Client; CLIENTS],
    operations: Vec<Operation>,
    jobs: HashMap<ShardSet, Vec<usize>>,
    real_time: Vec<Edge>,
}

impl Play {
    fn begin(&mut self, lines: String, visits: usize) -> usize {
        let (id, sent_at) = (self.operations.len(), self.world.millis);
        let latest = self.clients.iter().filter_map(|client| client.heard.last());
        self.real_time.extend(latest.map(|&earlier| (earlier, id, "real time")));
        self.operations.push(Operation { lines, visits, sent_at, ..Operation::default() });
        id
    }

    fn send(&mut self, client: usize, lines: String, visits: usize) {
        self.world.send_line(client, &lines);
        let (replies, id) = (lines.lines().count(), self.begin(lines, visits));
        self.clients[client].unanswered.push_back((id, replies));
        self.clients[client].sent.push(id);
    }

    /// A job that has all shards adds a marker, as the start of a snapshot does.
    fn post_job(&mut self, shards: ShardSet) {
        let id = self.begin(format!("a job on {shards:?}"), shards.len());
        self.jobs.entry(shards).or_default().push(id);
        self.world.shards.post(shards, move |ctx| {
            note(ctx, id, shards.iter(), Some(ctx.now()));
            if ctx.holds_everything() {
                ctx.global().add_marker(Marker::Sync { ticket: id as u64 });
            }
        });
    }

    fn read_outputs(&mut self) {
        for (client, output) in self.clients.iter_mut().zip(&mut self.world.outputs) {
            let mut rest = &std::mem::take(output)[..];
            while !rest.is_empty() {
                let reply = std::str::from_utf8(take_reply(&mut rest)).unwrap();
                if reply.starts_with('>') {
                    client.heard.push(reply.lines().last().unwrap().parse().unwrap());
                    continue;
                }
                client.unanswered[0].1 -= 1;
                if let Some((id, _)) = client.unanswered.pop_front_if(|(_, left)| *left == 0) {
                    let operation = &mut self.operations[id];
                    operation.answered_at = Some(self.world.millis);
                    operation.is_refused = reply.starts_with('-');
                    client.heard.extend((!operation.is_refused).then_some(id));
                }
            }
        }
    }

    fn run(rng: &mut Rng) -> Self {
        let shards = rng.usize(3..=4);
        let world =
            World::with_families(&[&FAMILY], shards, CLIENTS, rng.bool(), || rng.usize(..shards));
        let keys: Vec<_> = (0..shards).map(|shard| world.key_on(shard, "")).collect();
        let (clients, operations, jobs, real_time) = Default::default();
        let mut play = Self { world, clients, operations, jobs, real_time };
        for subscriber in 0..2 {
            play.world.ask(subscriber, "HELLO 3\nSUBSCRIBE m");
            play.world.outputs[subscriber].clear();
        }
        if rng.u8(..4) == 0 {
            play.world.hold_mail_back();
        }
        let (overruns, may_pause) = (rng.u8(..4) == 0, rng.u8(..6) == 0);
        let speeds = (0..shards).flat_map(|worker| vec![worker; [1, 4, 8][rng.usize(..3)]]);
        let (workers, ticks_in_ten): (Vec<_>, _) = (speeds.collect(), rng.u8(5..9));
        while play.operations.len() < OPERATIONS {
            play.world.millis += u64::from(rng.u8(..3) == 0);
            let client = rng.usize(..CLIENTS);
            if rng.u8(..10) < ticks_in_ten {
                play.world.tick_one_of(&workers, rng);
                play.read_outputs();
            } else if rng.u8(..30) == 0 {
                let all = play.world.shards.server().all_shards();
                let shards = if rng.bool() { all } else { all.without(ShardSet::only(0)) };
                (0..rng.u8(1..=2)).for_each(|_| play.post_job(shards));
            } else if play.clients[client].unanswered.is_empty() || rng.u8(..8) == 0 {
                for _ in 0..[1, 1, 1, 2][rng.usize(..4)] {
                    let id = play.operations.len();
                    let mut draw = Draw { rng, id, keys: &keys, overruns, visits: 0 };
                    play.send(client, draw.lines(may_pause), draw.visits);
                }
            }
        }
        // Only a pause may need time to pass.
        for _ in 0..if may_pause { 10 } else { 1 } {
            play.world.settle();
            play.read_outputs();
            play.world.millis += 200;
        }
        play
    }

    /// Each operation has run once and in its time, or else has been refused and left no trace.
    fn check_operations(&self, visits: &[Visit]) -> Result<(), String> {
        if let Some((id, _)) = self.clients.iter().find_map(|client| client.unanswered.front()) {
            return Err(format!("{id} is stuck"));
        }
        for (id, operation) in self.operations.iter().enumerate() {
            let own: Vec<_> = visits.iter().filter(|visit| visit.operation == id).collect();
            let span = operation.sent_at..=operation.answered_at.unwrap_or(u64::MAX);
            if own.len() != if operation.is_refused { 0 } else { operation.visits } {
                return Err(format!("{id} has made {} visits", own.len()));
            } else if own.iter().filter_map(|visit| visit.millis).any(|at| !span.contains(&at)) {
                return Err(format!("{id} has seen a time outside {span:?}"));
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<(), String> {
        let server = self.world.shards.server();
        let visits = server.state::<Visits>().lock().unwrap();
        self.check_operations(&visits)?;

        let mut edges = Vec::new();
        for shard in 0..server.shard_count() {
            let own = visits.iter().filter(|visit| visit.shard == shard);
            edges.extend(chain(own.map(|visit| visit.operation), "shard"));
        }
        edges.extend(self.clients.iter().flat_map(|it| chain(it.sent.clone(), "connection")));
        edges.extend(self.jobs.values().flat_map(|jobs| chain(jobs.clone(), "jobs")));
        // The order of the log and of messages need not follow the times on different shards.
        let mut latest = vec![0; self.operations.len()];
        for id in sort(self.operations.len(), &edges)? {
            let earlier = edges.iter().filter(|edge| edge.1 == id).map(|edge| latest[edge.0]);
            latest[id] = earlier.max().unwrap_or(0);
            let times = visits.iter().filter(|it| it.operation == id).filter_map(|it| it.millis);
            for (index, millis) in times.enumerate() {
                if millis < latest[id] || (index > 0 && millis != latest[id]) {
                    return Err(format!("{id} has seen {millis} after {}", latest[id]));
                }
                latest[id] = millis;
            }
        }

        edges.extend(&self.real_time);
        edges.extend(self.clients.iter().flat_map(|client| chain(client.heard.clone(), "output")));
        edges.extend(chain(self.logged()?, "log"));
        sort(self.operations.len(), &edges).map(|_| ())
    }

    /// The operations whose writes and markers the log has, each of which must lie in one entry.
    fn logged(&self) -> Result<Vec<usize>, String> {
        let (log, mut logged) = (self.world.log.lock().unwrap(), Vec::new());
        for entry in &log.entries {
            let writes = log.commands(entry).into_iter().filter(|words| words[0] == "WRITE");
            let markers = entry.tickets.iter().map(|&ticket| ticket as usize);
            let ids: Vec<_> =
                writes.map(|words| words[1].parse().unwrap()).chain(markers).collect();
            if let Some(id) = ids.iter().find(|id| logged.contains(*id)) {
                return Err(format!("{id} is in two entries"));
            }
            logged.extend(ids);
        }
        Ok(logged)
    }
}

/// The operations in an order that follows all `edges`, or else a cycle.
fn sort(count: usize, edges: &[Edge]) -> Result<Vec<usize>, String> {
    let (mut blockers, mut successors) = (vec![0; count], vec![Vec::new(); count]);
    for &(from, to, _) in edges {
        blockers[to] += 1;
        successors[from].push(to);
    }
    let mut free: Vec<_> = (0..count).filter(|&id| blockers[id] == 0).collect();
    let mut order = Vec::new();
    while let Some(id) = free.pop() {
        order.push(id);
        for &next in &successors[id] {
            blockers[next] -= 1;
            free.extend((blockers[next] == 0).then_some(next));
        }
    }
    let Some(mut id) = blockers.iter().position(|&count| count > 0) else { return Ok(order) };
    let mut path: Vec<Edge> = Vec::new();
    while !path.iter().any(|edge| edge.1 == id) {
        path.insert(0, *edges.iter().find(|edge| edge.1 == id && blockers[edge.0] > 0).unwrap());
        id = path[0].0;
    }
    let last = path.iter().position(|edge| edge.1 == id).unwrap();
    Err(format!("a cycle: {:?}", &path[..=last]))
}

#[test]
fn shards_connections_messages_and_the_log_agree_on_one_order() {
    // With no search a history is cheap, and the rarest races take a hundred of them.
    for seed in 0..crate::seeds(100).end * 4 {
        let play = Play::run(&mut Rng::with_seed(seed));
        if let Err(fault) = play.check() {
            let line =
                |(id, it): (_, &Operation)| format!("{id} at {}: {:?}\n", it.sent_at, it.lines);
            let listing: String = play.operations.iter().enumerate().map(line).collect();
            panic!("seed {seed}: {fault}\n{listing}");
        }
    }
}
