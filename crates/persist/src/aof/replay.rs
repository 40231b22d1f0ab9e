//! Running a file's commands. The next batch is read while the shards run the one before.

use std::io::Read;

use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::{Args, Command, Flags, Server, TransactionRole, Unresolved};
use slotwise_resp::parse_integer;

use super::{Damage, Reader, Tail};
use crate::StoredPosition;
use crate::inspection::Intent;
use crate::progress::Progress;

/// Commands that AOFs hold although they are not flagged as writes. Redis 6 propagates scripts as
/// they came, and a cluster's primary reports the progress of slot migrations. A query merges a
/// t-digest's buffer.
const ALSO_PROPAGATED: [&str; 10] = [
    "select",
    "pfcount",
    "cf.compact",
    "eval",
    "evalsha",
    "script|load",
    "script|flush",
    "ping",
    "cluster|syncslots",
    "tdigest.quantile",
];
/// How much of a name an error quotes.
const MAX_QUOTED: usize = 64;
/// How many skipped commands of one file get a warning each.
const MAX_WARNINGS: usize = 10;

/// The outcome of replaying one file.
pub(super) struct Replayed {
    /// How much of the file was whole, and what follows that.
    pub(super) len: u64,
    pub(super) tail: Tail,
    pub(super) position: StoredPosition,
    /// How many commands failed.
    pub(super) skipped: usize,
}

/// Replays `source`, which starts at `offset` in its file and at `start` in the replication stream.
pub(super) fn replay(
    shards: &Shards,
    source: impl Read,
    offset: u64,
    start: StoredPosition,
    intent: &Intent,
) -> Result<Replayed, Damage> {
    let (server, settings) = (shards.server(), shards.server().settings());
    let mut reader = Reader::new(source, offset).with_intent(intent);
    // The primary still has a short group's writes, and sends them again from the position before
    // the group.
    if settings.replicaof.is_some() {
        reader.drop_short_group();
    }
    let mut read = || reader.next_batch(|args| admit(server, &settings, args));
    let (mut next, mut db, mut skipped) = (read(), 0, 0);
    while let Some(batch) = next? {
        Progress::of(server).advance(batch.commands.len());
        if !intent.keeps_keys() {
            next = read();
            continue;
        }
        let running = shards.replay(db, batch.commands);
        next = read();
        let replayed = running.recv().expect("workers finish a replay");
        db = replayed.db;
        for (command, error) in replayed.errors() {
            let (offset, error) = (batch.offsets[command], String::from_utf8_lossy(error));
            let error = settings.loggable(&error);
            if !settings.aof_skips_errors {
                let reason = format!(
                    "a command fails with \"{error}\" (aof-load-errors skip would pass over it)"
                );
                intent.pass_over(Damage { offset, reason })?;
                continue;
            }
            skipped += 1;
            server.count_replay_errors(1);
            if skipped <= MAX_WARNINGS {
                tracing::warn!(offset, %error, "Skipping a command that fails");
            }
        }
    }
    if skipped > MAX_WARNINGS {
        tracing::warn!(skipped, "Skipped more commands that fail");
    }
    let len = reader.offset();
    let unrecorded = if len == offset { start } else { start.departed() };
    let position = reader.position().unwrap_or(unrecorded);
    Ok(Replayed { len, tail: reader.tail()?, position, skipped })
}

/// Says why a command cannot be replayed, if it cannot.
pub fn admit(server: &Server, settings: &Settings, args: Args) -> Result<(), String> {
    let command = server.commands().resolve(args).map_err(|unresolved| {
        let name = args[0][..args[0].len().min(MAX_QUOTED)].escape_ascii();
        match unresolved {
            Unresolved::Command => format!("unknown command '{name}'"),
            Unresolved::Subcommand(_) => format!("unknown subcommand of '{name}'"),
            Unresolved::Arity(_) => format!("wrong number of arguments for '{name}'"),
        }
    })?;
    if !is_propagated(command) {
        return Err(format!("'{}' has no place in a log", command.name));
    }
    let databases = 0..i64::from(settings.databases);
    if command.name == "select" && !parse_integer(args[1]).is_some_and(|db| databases.contains(&db))
    {
        return Err("a database is beyond the `databases` setting".into());
    }
    Ok(())
}

/// Whether a log may hold the command.
pub fn is_propagated(command: &Command) -> bool {
    command.flags.intersects(Flags::WRITE | Flags::C_MODULE) && command.name != "migrate"
        || matches!(command.role, TransactionRole::Multi | TransactionRole::Exec)
        || ALSO_PROPAGATED.contains(&command.name)
}
