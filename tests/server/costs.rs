//! Costs that must not grow with what the server already holds. Most tests compare the server's
//! CPU time at two sizes, with a margin far above the noise and far below a linear cost.

use slotwise_testing::{Client, Reply, Server, cmd};

use crate::binary;
use crate::memory::usage::{data_size, number};

const MARGIN: f64 = 4.0;
const ROUNDS: usize = 3;

type Command = Vec<String>;

fn words(line: &str) -> Command {
    line.split(' ').map(String::from).collect()
}

/// Runs `test` at 1 shard and at 16.
fn at_each_shard_count(args: &[&str], test: impl Fn(&Server, &mut Client)) {
    for shards in ["1", "16"] {
        let server = Server::start(binary(), &[&["--shards", shards], args].concat()).unwrap();
        test(&server, &mut server.client());
    }
}

fn run(client: &mut Client, commands: impl IntoIterator<Item = Command>) {
    let commands = Vec::from_iter(commands);
    for batch in commands.chunks(200) {
        for reply in client.pipeline(&Vec::from_iter(batch.iter().map(Vec::as_slice))) {
            assert!(!matches!(reply, Reply::Error(_)), "{reply:?}");
        }
    }
}

fn cpu_seconds(client: &mut Client) -> f64 {
    let info = client.call(&["INFO", "cpu"]);
    let fields = info.text().lines().filter_map(|line| line.split_once(':'));
    let times = fields.filter(|(name, _)| matches!(*name, "used_cpu_user" | "used_cpu_sys"));
    times.map(|(_, seconds)| seconds.parse::<f64>().unwrap()).sum()
}

/// The server's CPU time for the cheapest of several rounds, each made from its index.
fn cost<I: IntoIterator<Item = Command>>(client: &mut Client, round: impl Fn(usize) -> I) -> f64 {
    let costs = (0..ROUNDS).map(|index| {
        let (commands, before) = (Vec::from_iter(round(index)), cpu_seconds(client));
        run(client, commands);
        cpu_seconds(client) - before
    });
    costs.fold(f64::INFINITY, f64::min)
}

#[track_caller]
fn assert_alike(cost: f64, usual: f64) {
    assert!(cost < MARGIN * usual, "{cost} s against {usual} s");
}

#[test]
fn a_change_of_users_costs_the_same_among_many() {
    let file = tempfile::NamedTempFile::new().unwrap();
    at_each_shard_count(&["--aclfile", file.path().to_str().unwrap()], |_, client| {
        let changes = |_| {
            let verbs = ["SETUSER new", "SETUSER new on", "DELUSER new"];
            verbs.repeat(100).into_iter().map(|verb| words(&format!("ACL {verb}")))
        };
        let load = |client: &mut Client, users: usize| {
            let lines: String = (0..users).map(|user| format!("user u{user} on +get\n")).collect();
            std::fs::write(&file, lines).unwrap();
            cost(client, |_| [words("ACL LOAD")]) / users as f64
        };
        load(client, 1);
        let among_few = cost(client, changes);
        let load_of_few = load(client, 500);
        assert_alike(load(client, 8_000), load_of_few);
        assert_eq!(client.call(&["ACL", "USERS"]).items().len(), 8_001);
        assert_alike(cost(client, changes), among_few);
    });
}

#[test]
fn a_late_sample_costs_the_same_in_a_large_bucket() {
    /// Every other sample is `lateness` behind.
    fn samples(key: &str, first: usize, lateness: usize) -> Vec<Command> {
        let time = |n: usize| 2 * n - n % 2 * lateness;
        (first..first + 200).map(|n| words(&format!("TS.ADD {key} {} 1", time(n)))).collect()
    }
    at_each_shard_count(&[], |_, client| {
        let mut cost_among = |len: usize| {
            let key = &format!("series:{len}");
            let rule = format!("TS.CREATERULE {key} {key}:sums AGGREGATION sum 1000000");
            let setup = [format!("TS.CREATE {key}"), format!("TS.CREATE {key}:sums"), rule];
            run(client, setup.iter().map(|line| words(line)));
            let all: String = (0..len).map(|n| format!(" {key} {} 1", 2 * n)).collect();
            run(client, [words(&format!("TS.MADD{all}"))]);
            let costs = [3, len + 1].map(|lateness| {
                let start = if lateness == 3 { len } else { len + 200 * ROUNDS };
                cost(client, |round| samples(key, start + 200 * round, lateness))
            });
            let latest = client.call(&["TS.GET", &format!("{key}:sums"), "LATEST"]);
            assert_eq!(latest.items()[1].text(), (len + 400 * ROUNDS).to_string());
            costs
        };
        let (small, large) = (cost_among(300), cost_among(16_000));
        large.into_iter().zip(small).for_each(|(large, small)| assert_alike(large, small));
    });
}

fn load_library(name: &str, functions: usize, top_level: &str) -> Command {
    let register = |n| format!("redis.register_function('{name}_{n}', function() return 1 end)\n");
    let body: String = (0..functions).map(register).collect();
    let mut command = words("FUNCTION LOAD REPLACE");
    command.push(format!("#!lua name={name}\n{top_level}\n{body}"));
    command
}

/// Making a Lua state costs several times what a small library does.
#[test]
fn libraries_without_state_are_checked_in_one_lua_state() {
    at_each_shard_count(&[], |_, client| {
        let mut lua_memory_after = |command| {
            run(client, [command]);
            number(client, "used_memory_lua")
        };
        let loads = (100..400).map(|n| load_library(&format!("l{n}"), 1, ""));
        let sizes = Vec::from_iter(loads.map(&mut lua_memory_after));
        // New states would all be as large. One state gathers garbage, and collects it.
        assert!(sizes.iter().any(|&size| size > sizes[0]), "{sizes:?}");
        assert!(sizes.iter().all(|&size| size < 8 * sizes[0]), "{sizes:?}");

        let large = load_library("large", 1, "local t = {} for n = 1, 1e5 do t[n] = n end");
        assert_eq!(lua_memory_after(large), 0);
        assert!(lua_memory_after(load_library("small", 1, "")) > 0);
        assert_eq!(lua_memory_after(words("FUNCTION FLUSH")), 0);
    });
}

#[test]
fn a_function_costs_the_same_to_load_in_a_large_library() {
    at_each_shard_count(&[], |_, client| {
        let mut each = |len| cost(client, |_| [load_library("big", len, "")]) / len as f64;
        assert_alike(each(6_000), each(200));
    });
}

#[test]
fn a_change_of_libraries_has_no_other_library_loaded_again() {
    at_each_shard_count(&[], |_, client| {
        let slow = "for _ = 1, 500000 do end";
        run(client, [load_library("slow", 1, slow), load_library("quick", 1, "")]);
        let mut calls_between_changes = |library: &str| {
            let call = words(&format!("FCALL {library}_0 1 key"));
            let load = load_library("other", 1, "");
            let changes = [load.clone(), load, words("FUNCTION DELETE other")];
            let steps = changes.iter().cycle().take(60);
            cost(client, |_| steps.clone().flat_map(|change| [change.clone(), call.clone()]))
        };
        assert_alike(calls_between_changes("slow"), calls_between_changes("quick"));
    });
}

#[test]
fn an_eviction_costs_the_same_among_many_hashes_whose_fields_expire() {
    at_each_shard_count(&["--maxmemory-policy", "volatile-lru"], |_, client| {
        let value = &"x".repeat(10_000);
        let mut cost_among = |hashes: usize| {
            let fill = "for n = 1, ARGV[1] do
                redis.call('HSETEX', 'hash:' .. n, 'EX', 9999, 'FIELDS', 1, 'f', 'v')
            end";
            run(client, [words("CONFIG SET maxmemory 0")]);
            client.call(cmd!["EVAL", fill, 0, hashes]);
            let set = |name: String| words(&format!("SET {name} {value} EX 9999"));
            run(client, (0..100).map(|n| set(format!("key:{hashes}:{n}"))));
            let limit = data_size(client);
            run(client, [words(&format!("CONFIG SET maxmemory {limit}"))]);

            let evicted = number(client, "evicted_keys");
            let costs = (0..ROUNDS).map(|round| {
                let before = cpu_seconds(client);
                // One at a time, so that the victims never run out.
                (0..60).for_each(|n| run(client, [set(format!("new:{hashes}:{round}:{n}"))]));
                cpu_seconds(client) - before
            });
            let cost = costs.fold(f64::INFINITY, f64::min);
            assert!(number(client, "evicted_keys") > evicted + 50);
            cost
        };
        let among_few = cost_among(100);
        assert_alike(cost_among(30_000), among_few);
    });
}
