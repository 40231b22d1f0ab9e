//! What other clients see while a script runs long, and how it is ended.

use std::time::Duration;

use slotwise_testing::{Client, Reply, Server, wait_until};

use crate::binary;

/// With four shards, `HELD` is on one and `ELSEWHERE` on each of the others.
const HELD: &str = "a";
const ELSEWHERE: [&str; 3] = ["b", "c", "d"];

const ANNOUNCE: &str = "redis.log(redis.LOG_WARNING, 'spinning on ' .. KEYS[1])";

fn start(shards: usize, threshold: &str) -> Server {
    Server::start(binary(), &["--shards", &shards.to_string(), "--busy-reply-threshold", threshold])
        .unwrap()
}

/// Enough connections that one is on each thread.
fn clients(server: &Server) -> Vec<Client> {
    let mut clients: Vec<_> = (0..8).map(|_| server.client()).collect();
    clients.iter_mut().for_each(|client| assert_eq!(client.call(&["PING"]), Reply::status("PONG")));
    clients
}

/// Starts a script on `key`, and returns its client once `endless` has been reached.
fn spin(server: &Server, key: &str, first: &str, endless: &str) -> Client {
    let mut client = server.client();
    let digest = load(&mut client, first, endless);
    spin_loaded(server, client, key, &digest)
}

fn load(client: &mut Client, first: &str, endless: &str) -> Reply {
    client.call(&["SCRIPT", "LOAD", &format!("{first} {ANNOUNCE} {endless}")])
}

fn spin_loaded(server: &Server, mut client: Client, key: &str, digest: &Reply) -> Client {
    let announced = || server.output().matches(&format!("spinning on {key}")).count();
    let before = announced();
    client.send(&["EVALSHA", digest.text(), "1", key]);
    wait_until("the script runs", || announced() > before);
    client
}

fn is_error(reply: &Reply, start: &str) -> bool {
    matches!(reply, Reply::Error(text) if text.starts_with(start.as_bytes()))
}

#[track_caller]
fn assert_error(reply: Reply, start: &str) {
    assert!(is_error(&reply, start), "{reply} is not {start}");
}

/// FUNCTION STATS needs no shard, and during a script it is refused just when other commands are.
fn wait_until_busy(client: &mut Client) {
    wait_until("the server is busy", || is_error(&client.call(&["FUNCTION", "STATS"]), "BUSY"));
    wait_until("commands are refused", || is_error(&client.call(&["PING"]), "BUSY"));
}

fn kill(client: &mut Client, family: &str) {
    wait_until("the kill is accepted", || client.call(&[family, "KILL"]) == Reply::ok());
}

#[test]
fn a_long_proven_script_holds_only_its_own_shard() {
    let server = start(4, "0");
    let mut others = clients(&server);
    let mut waiter = server.client();
    let increment = waiter.call(&["SCRIPT", "LOAD", "return redis.call('INCR', KEYS[1])"]);
    let mut spinner = spin(&server, HELD, "", "while true do redis.call('GET', KEYS[1]) end");

    for (round, client) in (1..).zip(&mut others) {
        for key in ELSEWHERE {
            assert_eq!(client.call(&["EVALSHA", increment.text(), "1", key]).integer(), round);
        }
    }
    waiter.send(&["EVALSHA", increment.text(), "1", HELD]);
    assert!(waiter.is_silent_for(Duration::from_millis(50)));

    kill(&mut others[0], "SCRIPT");
    assert_error(spinner.read(), "ERR Script killed");
    assert_eq!(waiter.read().integer(), 1);
}

#[test]
fn a_long_unproven_script_keeps_the_shards_that_it_has_touched() {
    let server = start(4, "0");
    let mut others = clients(&server);
    let touch = ELSEWHERE.map(|key| format!("redis.call('GET', '{key}')")).join(" ");
    let mut spinner = spin(&server, HELD, &touch, "while true do end");
    for (client, key) in others.iter_mut().zip(ELSEWHERE) {
        client.send(&["INCR", key]);
        assert!(client.is_silent_for(Duration::from_millis(20)));
    }
    kill(&mut others[7], "SCRIPT");
    assert_error(spinner.read(), "ERR Script killed");
    others[..3].iter_mut().for_each(|client| assert_eq!(client.read().integer(), 1));
}

#[test]
fn one_kill_ends_the_scripts_on_several_shards() {
    let server = start(4, "0");
    let mut killer = server.client();
    let digest = load(&mut killer, "", "while true do end");
    let mut spinners = ELSEWHERE.map(|key| spin_loaded(&server, server.client(), key, &digest));
    wait_until("all have ended", || {
        killer.call(&["SCRIPT", "KILL"]);
        spinners.iter_mut().all(|spinner| !spinner.is_silent_for(Duration::from_millis(1)))
    });
    spinners.iter_mut().for_each(|spinner| assert_error(spinner.read(), "ERR Script killed"));
}

#[test]
fn every_connection_gets_busy_and_can_kill() {
    for shards in [1, 4] {
        let server = start(shards, "5");
        let mut others = clients(&server);
        for killer in 0..4 {
            let mut spinner = spin(&server, HELD, "", "while true do end");
            wait_until_busy(&mut others[killer]);
            for client in &mut others {
                assert_error(
                    client.call(&["GET", "b"]),
                    "BUSY Redis is busy running a script. You can only call SCRIPT KILL",
                );
            }
            assert_error(others[killer].call(&["FUNCTION", "KILL"]), "BUSY");
            assert_eq!(others[killer].call(&["SCRIPT", "KILL"]), Reply::ok());
            assert_error(spinner.read(), "ERR Script killed by user with SCRIPT KILL... script: ");
            assert_eq!(spinner.call(&["GET", HELD]), Reply::Nil);
            assert_error(spinner.call(&["SCRIPT", "KILL"]), "NOTBUSY");
        }
    }
}

#[test]
fn no_script_outlives_a_kill() {
    const SPIN: &str = "local function spin() while true do end end";
    let server = start(1, "0");
    let mut killer = server.client();
    for endless in [
        "while true do pcall(spin) end",
        "while true do xpcall(spin, spin) end",
        "while true do xpcall(error, spin) end",
        "while true do xpcall(coroutine.wrap(spin), spin) end",
        "while true do coroutine.resume(coroutine.create(spin)) end",
        "while true do load(spin) end",
        "pcall(spin) redis.call('SET', KEYS[1], 'too late')",
        "local function again() return again() end again()",
        "local function tree(n) if n > 0 then coroutine.wrap(tree)(n - 1) coroutine.wrap(tree)(n - 1) end end tree(90)",
        "table.sort({3, 2, 1}, spin)",
        "loadstring(('a = ' .. ('a and '):rep(4e4) .. 'a '):rep(100))",
        "string.find(('a'):rep(100), ('a*'):rep(50) .. 'b')",
        "string.gsub(('('):rep(1e7), '%b()', '')",
        "while true do table.insert({}, -2^31, 0) end",
        "error(setmetatable({}, {__index = spin})[1])",
    ] {
        let mut spinner = spin(&server, HELD, SPIN, endless);
        kill(&mut killer, "SCRIPT");
        assert_error(spinner.read(), "ERR Script killed");
        assert_eq!(
            spinner.call(&["EVAL", "return redis.call('GET', KEYS[1])", "1", HELD]),
            Reply::Nil
        );
    }
}

#[test]
fn a_script_that_has_written_cannot_be_killed() {
    for shards in [1, 4] {
        let mut server = start(shards, "5");
        let mut others = clients(&server);
        let _spinner = spin(&server, HELD, "redis.call('SET', KEYS[1], 1)", "while true do end");
        wait_until_busy(&mut others[0]);
        for client in &mut others {
            assert_error(client.call(&["SCRIPT", "KILL"]), "UNKILLABLE");
            assert_error(client.call(&["GET", HELD]), "BUSY");
        }
        server.signal("TERM");
        assert!(server.wait_for_exit().success());
    }
}

#[test]
fn a_function_is_shown_by_stats_and_ended_by_its_own_kill() {
    for shards in [1, 4] {
        let server = start(shards, "5");
        let (mut spinner, mut other) = (server.client(), server.client());
        let library =
            "#!lua name=slow\nredis.register_function('spin', function() while true do end end)";
        assert_eq!(spinner.call(&["FUNCTION", "LOAD", library]).text(), "slow");
        let command = ["FCALL", "spin", "1", HELD, "argument"];
        spinner.send(&command);
        wait_until("the server is busy", || is_error(&other.call(&["SCRIPT", "KILL"]), "BUSY"));

        let stats = other.call(&["FUNCTION", "STATS"]);
        let running = stats.items()[1].items();
        assert_eq!(
            (running[1].text(), running[3].items()),
            ("spin", &command.map(Reply::bulk)[..])
        );
        assert!(running[5].integer() >= 5);

        assert_eq!(other.call(&["FUNCTION", "KILL"]), Reply::ok());
        assert_error(
            spinner.read(),
            "ERR Script killed by user with SCRIPT KILL... script: spin, on @user_function:2.",
        );
        assert_eq!(other.call(&["FUNCTION", "STATS"]).items()[1], Reply::Nil);
    }
}

#[test]
fn a_script_can_be_killed_during_a_pause() {
    for waits_until_overdue in [true, false] {
        let server = crate::start(&["--busy-reply-threshold", "200"]);
        let (mut runner, mut killer) = (server.client(), server.client());
        let endless = ["EVAL", "while true do end", "0"];
        for command in [&["MULTI"][..], &["CLIENT", "PAUSE", "1"], &endless] {
            runner.call(command);
        }
        runner.send(&["EXEC"]);
        if waits_until_overdue {
            wait_until("it is overdue", || server.output().contains("busy-reply-threshold"));
        }
        wait_until("it is killed", || killer.call(&["SCRIPT", "KILL"]) == Reply::ok());
        assert!(runner.read().to_string().contains("Script killed"));
    }
}
