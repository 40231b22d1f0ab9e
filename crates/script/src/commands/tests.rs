//! What scripts propagate, which no reply shows.

use slotwise_config::Settings;
use slotwise_engine::testing::Inert;
use slotwise_engine::{
    CommandTable, ContextInit, DispatchContext, EffectKind, Effects, FAMILIES, Server, Shard,
    SharedState,
};
use slotwise_resp::{Parser, Reply};

/// Runs commands at one million milliseconds, and gives each propagated write.
fn propagated(commands: &[&[&str]]) -> Vec<String> {
    let table = CommandTable::new(
        FAMILIES.iter().chain(slotwise_commands::FAMILIES).copied().chain([&super::FAMILY]),
    );
    let server = Server::new(table, SharedState::new(Settings::default()), Box::new(Inert));
    let (mut shards, mut effects, shared) =
        (vec![Shard::new(0, &server)], Effects::default(), server.shared());
    let mut ctx = DispatchContext::new(ContextInit {
        server: &server,
        shards: &mut shards,
        shared: &shared,
        micros: 1_000_000_000,
        seed: 1,
        effects: &mut effects,
        logs_writes: true,
        scheduler: None,
    });
    for command in commands {
        let args: Vec<_> = command.iter().map(|arg| arg.as_bytes()).collect();
        let command = server.commands().resolve(&args).ok().unwrap();
        ctx.call(command, &args, &mut Reply::default());
    }
    drop(ctx);
    let writes = effects.list.into_vec().into_iter().filter_map(|effect| {
        let EffectKind::Write { command, .. } = effect.kind else {
            return None;
        };
        let mut args = Vec::new();
        Parser::default()
            .parse(&effects.commands.as_bytes()[command], usize::MAX, &mut args)
            .unwrap();
        Some(String::from_utf8(args.join(&b' ')).unwrap())
    });
    writes.collect()
}

#[test]
fn a_script_is_propagated_as_its_effects_even_if_it_fails() {
    let script = "redis.call('SET', 'a', 1, 'EX', 1) redis.call('GET', 'a') redis.call('INCR', 'b') error('late')";
    assert_eq!(propagated(&[&["EVAL", script, "0"]]), ["SET a 1 PXAT 1001000", "INCR b"]);
}

#[test]
fn set_repl_withholds_writes_until_the_script_ends() {
    let script = "
        redis.set_repl(redis.REPL_NONE) redis.call('INCR', 'a') redis.call('SET', 'a', 1, 'EX', 1)
        redis.set_repl(redis.REPL_ALL) redis.call('INCR', 'b')
        redis.set_repl(redis.REPL_NONE)";
    assert_eq!(propagated(&[&["EVAL", script, "0"], &["INCR", "c"]]), ["INCR b", "INCR c"]);
}

#[test]
fn changes_to_libraries_are_propagated_and_those_to_scripts_are_not() {
    let library =
        "#!lua name=l\nredis.register_function('f', function() redis.call('INCR', 'a') end)";
    let log = propagated(&[
        &["SCRIPT", "LOAD", "return 1"],
        &["SCRIPT", "FLUSH"],
        &["FUNCTION", "LOAD", library],
        &["FUNCTION", "LOAD", library],
        &["FCALL", "f", "0"],
        &["FUNCTION", "DELETE", "l"],
        &["FUNCTION", "FLUSH"],
    ]);
    assert_eq!(
        log,
        [&format!("FUNCTION LOAD {library}"), "INCR a", "FUNCTION DELETE l", "FUNCTION FLUSH"]
    );
}
