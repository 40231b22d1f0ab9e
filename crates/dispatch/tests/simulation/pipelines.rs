//! A pipeline has the outcome of its commands sent one at a time, however its runs are cut.

use fastrand::Rng;
use slotwise_engine::Counter;
use slotwise_resp::Reply;

use crate::world::{World, shard_count};

const CLIENT: usize = 0;
const OPERATOR: usize = 1;
const WAITER: usize = 2;
/// Longer than any of the client's timeouts.
const PATIENCE_MILLIS: u64 = 20;

fn request(line: &str) -> Vec<u8> {
    let mut request = Reply::default();
    request.bulks(line.split(' ').collect::<Vec<_>>());
    request.into_bytes()
}

/// Commands that may cut a run short, or that must not, among ordinary ones. DBSIZE does not go with
/// expiries, since it counts an expired key until something has removed it.
fn step(rng: &mut Rng, tag: usize, has_expiries: bool) -> String {
    let [key, list, other] =
        [["a", "b", "c"], ["p", "q", "r"], ["p", "q", "a"]].map(|keys| keys[rng.usize(..3)]);
    match rng.u8(..22) {
        0..4 => format!("RPUSH {list} {tag} {tag}x"),
        4 | 5 => format!("BLPOP {list} 0.01"),
        6 => format!("BRPOP {list} {other} 0.01"),
        7 => format!("BLMOVE {list} {other} LEFT RIGHT 0.01"),
        8 => format!("BLMPOP 0.01 2 {other} {list} LEFT COUNT 2"),
        9 => format!("BLPOP {list} never"),
        11 | 12 => format!("SELECT {}", ["0", "1", "2", "x"][rng.usize(..4)]),
        10 | 13 if has_expiries => format!("PEXPIRE {list} 10"),
        10 | 13 => "DBSIZE".into(),
        14 => format!("KEYS {key}"),
        15 => format!("APPEND {key} {tag}"),
        16 => format!("MULTI\nAPPEND {key} {tag}\nLPOP {list}\nEXEC"),
        17 => format!("MULTI\nGET {key}\n{}\nEXEC", ["SELECT 1", "NOSUCH", "GET"][rng.usize(..3)]),
        18 => format!("WATCH {key}"),
        19 => format!("RENAME {list} {other}"),
        20 => "MGET a b c".into(),
        _ => "PING".into(),
    }
}

/// Lets time pass only while the client is blocked.
fn finish(world: &mut World) {
    world.settle();
    while world.ask(OPERATOR, "CLIENT LIST ID 0").contains("flags=b") {
        world.millis += PATIENCE_MILLIS;
        world.settle();
    }
}

/// The outputs, the statistics and the data after the seed's commands.
fn outcome(seed: u64, is_pipelined: bool) -> Vec<String> {
    let rng = &mut Rng::with_seed(seed);
    let shards = if seed.is_multiple_of(4) { 1 } else { shard_count(rng) };
    let world = &mut World::new(shards, 3, rng.bool(), || rng.usize(..shards));
    if rng.bool() {
        world.ask(WAITER, "BLMOVE r q LEFT LEFT 0");
    }
    let steps: Vec<_> = (0..60).map(|tag| step(rng, tag, seed.is_multiple_of(3))).collect();
    let requests: Vec<_> = steps.iter().flat_map(|step| step.lines()).map(request).collect();
    for group in requests.chunks(if is_pipelined { 40 } else { 1 }) {
        world.send(CLIENT, &group.concat());
        finish(world);
    }
    let stats = world.ask(OPERATOR, "INFO commandstats errorstats");
    let stats = stats.lines().skip(1).filter(|line| !line.contains("client|list"));
    let client = world.ask(OPERATOR, "CLIENT LIST ID 0");
    let fields = ["db=", "cmd=", "multi=", "tot-cmds="];
    let client = client.split(' ').filter(|it| fields.iter().any(|name| it.starts_with(name)));
    let mut outcome: Vec<String> = stats.chain(client).map(Into::into).collect();
    let audit = "MGET a b c\nLRANGE p 0 -1\nLRANGE q 0 -1\nLRANGE r 0 -1";
    outcome.push(world.ask(OPERATOR, &format!("{audit}\nSELECT 1\n{audit}")));
    outcome.push(world.output(CLIENT));
    outcome
}

#[test]
fn a_pipeline_has_the_outcome_of_its_commands_one_at_a_time() {
    for seed in crate::seeds(40) {
        let (pipelined, one_by_one) = (outcome(seed, true), outcome(seed, false));
        let difference = pipelined.iter().zip(&one_by_one).find(|(one, other)| one != other);
        assert_eq!((difference, pipelined.len()), (None, one_by_one.len()), "seed {seed}");
    }
}

#[test]
fn pops_that_need_not_wait_selects_and_plain_gathers_do_not_end_their_run() {
    for (shards, pipeline) in [
        (1, "BLPOP p 0\nRPUSH q x\nBRPOP q p 0\nBLMOVE p q LEFT LEFT 0"),
        (4, "BLPOP p 0\nRPUSH q x\nBRPOP q p 0\nBLMOVE p q LEFT LEFT 0"),
        (4, "GET a\nSELECT 1\nDBSIZE\nSELECT 0\nRANDOMKEY\nSCAN 0\nGET b"),
    ] {
        let world = &mut World::new(shards, 1, false, || 0);
        world.ask(CLIENT, "RPUSH p 1 2 3");
        let runs = |world: &World| world.shards.server().total(Counter::Pipelines);
        let before = runs(world);
        world.send(CLIENT, &pipeline.lines().flat_map(request).collect::<Vec<_>>());
        world.settle();
        assert_eq!(runs(world) - before, 1, "{pipeline}");
    }
}
