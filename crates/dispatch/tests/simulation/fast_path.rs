//! Planning decides alike whether or not a command takes the fast path.

use std::sync::Arc;

use fastrand::Rng;
use slotwise_config::Primary;
use slotwise_engine::{
    Acl, Args, Command, Context, Family, Flags, KeyFlags, KeySpec, Outcome, Reach, Route, ShardSet,
    TransactionRole, flags,
};
use slotwise_resp::Reply;

use crate::scripts::BUSY;
use crate::world::World;

const CLIENT: usize = 0;
const OPERATOR: usize = 1;
const WAITER: usize = 2;
const SHARDS: usize = 4;

/// The same commands twice. A reach that is decided for each call keeps them off the fast path.
/// For scripts it is the other way round.
static FAST: Family = Family::new("test", Acl::empty(), &aliases(Reach::Keys, DECIDED));
static FULL: Family = Family::new("test", Acl::empty(), &aliases(DECIDED, Reach::Keys));

const DECIDED: Reach = Reach::Decided(|_, _, _| Reach::Keys);

const fn aliases(reach: Reach, scripts_reach: Reach) -> [Command; 6] {
    const COUNTED: &[KeySpec] = &[KeySpec::counted(2, 1, KeyFlags::RW)];
    const fn alias(name: &'static str, arity: isize, flags: Flags, reach: Reach) -> Command {
        const KEY: &[KeySpec] = &[KeySpec::at(1, KeyFlags::RW)];
        Command::new(name, arity, flags, call_original).keys(KEY).reach(reach)
    }
    [
        alias("my.get", 2, flags!(Flags: READONLY | FAST), reach),
        alias("my.set", 3, flags!(Flags: WRITE | DENYOOM), reach),
        alias("my.append", 3, flags!(Flags: WRITE | DENYOOM | FAST), reach),
        alias("my.rpush", 3, flags!(Flags: WRITE | DENYOOM | FAST), reach),
        alias("my.lpop", 2, flags!(Flags: WRITE | FAST), reach),
        Command::new("my.eval", -5, flags!(Flags: SCRIPT | MAY_REPLICATE), call_script)
            .keys(COUNTED)
            .reach(scripts_reach),
    ]
}

/// The script is the name of a command, which gets all that follows the number of keys.
fn call_script(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let args = [&[args[1]], &args[3..]].concat();
    ctx.call(ctx.server().commands().get(args[0]).unwrap(), &args, reply);
    Ok(())
}

fn call_original(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let args = [&[&args[0]["my.".len()..]], &args[1..]].concat();
    ctx.call(ctx.server().commands().get(args[0]).unwrap(), &args, reply);
    Ok(())
}

fn can_take_fast_path(command: &Command) -> bool {
    command.confining_index().is_some() && !command.flags.intersects(Flags::SPECIAL)
}

/// The states that admission acts on.
#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Ordinary,
    NotLoggedIn,
    LimitedByAcl,
    OutOfMemory,
    Paused,
    Replica,
    Loading,
    Busy,
    Subscribed,
    SubscribedInResp3,
    Muted,
    InTransaction,
    WaitedFor,
}

impl State {
    /// Each state, with a sign of it that some client must get.
    const ALL: [(Self, &str); 13] = [
        (Self::Ordinary, "+OK"),
        (Self::NotLoggedIn, "-NOAUTH"),
        (Self::LimitedByAcl, "-NOPERM"),
        (Self::OutOfMemory, "-OOM"),
        (Self::Paused, "flags=b"),
        (Self::Replica, "-READONLY"),
        (Self::Loading, "-LOADING"),
        (Self::Busy, "-BUSY"),
        (Self::Subscribed, "allowed in this context"),
        (Self::SubscribedInResp3, ">3"),
        (Self::Muted, "cmdstat_client|reply"),
        (Self::InTransaction, "+QUEUED"),
        (Self::WaitedFor, "cmdstat_blmove"),
    ];

    fn enter(self, world: &mut World) {
        let (for_operator, for_client) = match self {
            Self::NotLoggedIn => ("CONFIG SET requirepass secret", "RESET"),
            Self::LimitedByAcl => ("ACL SETUSER u on nopass ~a ~b ~p +@all -my.set", "AUTH u any"),
            Self::OutOfMemory => ("CONFIG SET maxmemory 1000", "PING"),
            Self::Paused => ("CLIENT PAUSE 100000 WRITE", "PING"),
            Self::Subscribed => ("PING", "SUBSCRIBE m"),
            Self::SubscribedInResp3 => ("PING", "HELLO 3\nSUBSCRIBE m"),
            Self::Muted => ("PING", "CLIENT REPLY OFF"),
            Self::InTransaction => ("PING", "MULTI"),
            _ => ("PING", "PING"),
        };
        assert!(world.ask(OPERATOR, for_operator).starts_with('+'));
        world.ask(CLIENT, for_client);
        match self {
            Self::OutOfMemory => world.set_used_memory(2000),
            Self::Replica => world.shards.post_global(|ctx| {
                ctx.change_primary(Some(Primary { host: "localhost".into(), port: 1 }))
            }),
            Self::Loading => {
                world.shards.post_global(|ctx| ctx.change_status(|it| it.is_loading = true))
            }
            Self::WaitedFor => world.send_line(WAITER, &"BLMOVE p q LEFT LEFT 0\n".repeat(9)),
            _ => {}
        }
        world.settle();
    }
}

/// Arrays, not inline commands, and often the same command again, as the fast path likes them.
fn pipeline(rng: &mut Rng) -> Vec<u8> {
    let (mut requests, mut kind) = (Reply::default(), 0);
    for index in 0..rng.usize(1..30) {
        if index == 0 || rng.bool() {
            kind = rng.u8(..32);
        }
        let [key, list] = [["a", "b", "c"], ["p", "q", "a"]].map(|keys| keys[rng.usize(..3)]);
        let request = match kind {
            0..5 => format!("my.get {key}"),
            5..8 => format!("my.set {key} {index}"),
            8..10 => format!("my.append {key} {index}"),
            10..14 => format!("my.rpush {list} {index}"),
            14..17 => format!("my.lpop {list}"),
            17 => "my.get too many".into(),
            18 => format!("CLIENT REPLY {}", ["ON", "OFF", "SKIP", "SKIP"][rng.usize(..4)]),
            19 => "MULTI".into(),
            20 | 21 => "EXEC".into(),
            22 => "MSETNX a 1 b 1".into(),
            23..27 => format!("my.eval rpush 1 {list} {index}"),
            27..30 => format!("my.eval append 1 {key} {index}"),
            30 => format!("my.eval rpoplpush 2 {list} {key}"),
            _ => "PING".into(),
        };
        requests.bulks(request.split(' ').collect::<Vec<_>>());
    }
    requests.into_bytes()
}

/// The outputs, the statistics and the log after the seed's pipelines.
fn outcome(family: &'static Family, state: State, seed: u64) -> Vec<String> {
    let rng = &mut Rng::with_seed(seed);
    let world = &mut World::with_families(&[family], SHARDS, 3, true, || rng.usize(..SHARDS));
    let shards = Arc::clone(&world.shards);
    let command = shards.server().commands().get(b"my.set").unwrap();
    assert_eq!(can_take_fast_path(command), std::ptr::eq(family, &FAST));
    if seed % 2 == 1 {
        world.ask(OPERATOR, "CONFIG SET notify-keyspace-events KA");
    }
    state.enter(world);
    let busy = (state == State::Busy).then(|| shards.server().mark_busy(BUSY));
    for _ in 0..4 {
        let bytes = pipeline(rng);
        let (head, tail) = bytes.split_at(rng.usize(..bytes.len()));
        for piece in [head, tail] {
            world.send(CLIENT, piece);
            world.settle();
        }
    }
    drop(busy);
    let mut outcome = vec![world.output(CLIENT), world.ask(OPERATOR, "CLIENT LIST")];
    world.ask(OPERATOR, "CLIENT UNPAUSE");
    outcome.push(world.ask(OPERATOR, "INFO commandstats errorstats stats keyspace\nACL LOG"));
    outcome.extend([CLIENT, WAITER].map(|client| world.output(client)));
    outcome.push(String::from_utf8_lossy(&world.log.lock().unwrap().bytes).into_owned());
    outcome
}

#[test]
fn both_paths_give_the_same_replies_log_and_statistics() {
    for (state, sign) in State::ALL {
        let mut has_shown = false;
        for seed in crate::seeds(6) {
            let [fast, full] = [&FAST, &FULL].map(|family| outcome(family, state, seed));
            assert_eq!(fast, full, "{state:?}, seed {seed}");
            has_shown |= fast.iter().any(|text| text.contains(sign));
        }
        assert!(has_shown, "{state:?} has made no difference");
    }
}

#[test]
fn every_command_on_the_fast_path_is_routed_to_its_keys_shard() {
    let world = &mut World::new(5, 1, false, || 0);
    let (names, server) = (world.ask(0, "COMMAND LIST"), world.shards.server());
    let keys: Vec<_> = (0..20).map(|index| format!("key{index}")).collect();
    let (shared, mut checked) = (server.shared(), 0);
    for name in names.lines().skip(2).step_by(2) {
        for count in 0..12 {
            let words = name.split('|').chain(keys[count..][..count.min(8)].iter().map(|it| &**it));
            let args: Vec<_> = words.map(str::as_bytes).collect();
            let Some(command) = server.commands().resolve(&args).ok() else { continue };
            if can_take_fast_path(command) {
                let shards = ShardSet::only(server.shard_of(command.confining_key(&args).unwrap()));
                let route = command.route(server, &shared, &args);
                assert!(route == Route::Shards { shards, publishes: false }, "{name}");
                assert!(command.role == TransactionRole::Ordinary, "{name}");
                assert!(!command.may_block(&args), "{name}");
                checked += 1;
            }
        }
    }
    assert!(checked > 500, "only {checked} calls can take the fast path");
}
