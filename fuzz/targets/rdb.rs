//! Each value that loads from a file stands up to the commands of its type, and what DUMP makes of
//! it, before and after them, restores.

#![no_main]

use std::sync::LazyLock;

use slotwise_config::Settings;
use slotwise_engine::rdb::{Batch, Expired, Frame, Framer};
use slotwise_engine::testing::Inert;
use slotwise_engine::{
    CommandTable, Context, ContextInit, DispatchContext, Effects, FAMILIES, Server, Shard,
    SharedState,
};
use slotwise_resp::Reply;

const PROBES: &str = include_str!("../../tests/fixtures/rdb/probes");

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    let commands = CommandTable::new(FAMILIES.iter().chain(slotwise_commands::FAMILIES).copied());
    Server::new(commands, SharedState::new(Settings::default()), Box::new(Inert))
});

fn call(ctx: &mut Context, args: &[&[u8]]) -> Vec<u8> {
    let command = SERVER.commands().resolve(args).ok().expect("the command exists");
    let mut reply = Reply::default();
    ctx.call(command, args, &mut reply);
    reply.into_bytes()
}

fn dump_and_restore(ctx: &mut Context, key: &[u8]) {
    let reply = call(ctx, &[b"DUMP", key]);
    if let Some(bulk) = reply.splitn(2, |&byte| byte == b'\n').nth(1)
        && let Some(payload) = bulk.strip_suffix(b"\r\n")
    {
        assert_eq!(call(ctx, &[b"RESTORE", b"copy", b"0", payload, b"REPLACE"]), b"+OK\r\n");
    }
}

fn exercise(ctx: &mut DispatchContext, key: &[u8]) {
    dump_and_restore(ctx, key);
    let kind = String::from_utf8(call(ctx, &[b"TYPE", key])).unwrap();
    for probe in PROBES.lines().filter_map(|line| line.strip_prefix(kind[1..].trim_end())) {
        let words =
            probe.split_whitespace().map(|word| if word == "KEY" { key } else { word.as_bytes() });
        call(ctx, &words.collect::<Vec<_>>());
    }
    dump_and_restore(ctx, key);
    while ctx.cron(0) {}
}

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let (mut shards, mut effects) = (vec![Shard::new(0, &SERVER)], Effects::default());
    let shared = SERVER.shared();
    let ctx = &mut DispatchContext::new(ContextInit {
        server: &SERVER,
        shards: &mut shards,
        shared: &shared,
        micros: 1_800_000_000_000_000,
        seed: 1,
        effects: &mut effects,
        logs_writes: true,
        scheduler: None,
    });
    let (mut framer, mut rest) = (Framer::default(), file);
    while let Ok(frame) = framer.next(&mut rest) {
        if let Frame::Record(record) = frame {
            let mut batch = Batch::default();
            batch.push(&record);
            if batch.load(ctx, Expired::Keep).is_ok() {
                exercise(ctx, &record.key);
            }
        }
    }
});
