//! Running a file's commands. The next batch is read while the shards run the one before.

use std::io::Read;

use slotwise_dispatch::{Cluster, Replayed};
use slotwise_engine::{Args, Flags, Role, Server, Settings, Unresolved};
use slotwise_resp::parse_integer;

use super::{Damage, Reader};
use crate::progress::Progress;

/// Commands that logs hold although they are not flagged as writes. Redis 6 logs scripts as they came.
const ALSO_LOGGED: [&str; 7] =
    ["select", "pfcount", "eval", "evalsha", "script|load", "script|flush", "ping"];
/// How much of a name an error quotes.
const MAX_QUOTED: usize = 64;
/// How many skipped commands of one file get a warning each.
const MAX_WARNINGS: usize = 10;

/// Replays `source`, which starts at `offset` in its file. Returns where its tail is torn, if it is.
pub(super) fn replay(
    cluster: &Cluster,
    source: impl Read,
    offset: u64,
) -> Result<Option<u64>, Damage> {
    let (server, settings) = (cluster.server(), cluster.server().settings());
    let mut reader = Reader::new(source, offset);
    let mut read = || reader.next_batch(|args| admit(server, &settings, args));
    let (mut next, mut db, mut skipped) = (read(), 0, 0);
    while let Some(batch) = next? {
        Progress::of(server).advance(batch.commands.len());
        let running = cluster.replay(db, batch.commands);
        next = read();
        let Replayed { db: selected, replies } = running.recv().expect("workers finish a replay");
        db = selected;
        for (command, error) in errors(&replies) {
            let (offset, error) = (batch.offsets[command], String::from_utf8_lossy(error));
            if !settings.aof_skips_errors {
                let reason = format!(
                    "a command fails with \"{error}\" (aof-load-errors skip would pass over it)"
                );
                return Err(Damage { offset, reason });
            }
            skipped += 1;
            if skipped <= MAX_WARNINGS {
                tracing::warn!(offset, %error, "Skipping a command that fails");
            }
        }
    }
    if skipped > MAX_WARNINGS {
        tracing::warn!(skipped, "Skipped more commands that fail");
    }
    Ok(reader.torn_at())
}

fn admit(server: &Server, settings: &Settings, args: Args) -> Result<(), String> {
    let command = server.commands().resolve(args).map_err(|unresolved| {
        let name = args[0][..args[0].len().min(MAX_QUOTED)].escape_ascii();
        match unresolved {
            Unresolved::Command => format!("unknown command '{name}'"),
            Unresolved::Subcommand(_) => format!("unknown subcommand of '{name}'"),
            Unresolved::Arity(_) => format!("wrong number of arguments for '{name}'"),
        }
    })?;
    let is_logged = command.flags.contains(Flags::WRITE) && command.name != "migrate"
        || matches!(command.role, Role::Multi | Role::Exec)
        || ALSO_LOGGED.contains(&command.name);
    if !is_logged {
        return Err(format!("'{}' has no place in a log", command.name));
    }
    let databases = 0..i64::from(settings.databases);
    if command.name == "select" && !parse_integer(args[1]).is_some_and(|db| databases.contains(&db))
    {
        return Err("a database is beyond the `databases` setting".into());
    }
    Ok(())
}

/// The errors among RESP2 replies, each with the index of the command that caused it.
fn errors(mut replies: &[u8]) -> Vec<(usize, &[u8])> {
    let (mut errors, mut command, mut queued) = (Vec::new(), 0, 0);
    if !replies.starts_with(b"-") && memchr::memmem::find(replies, b"\n-").is_none() {
        return errors;
    }
    while !replies.is_empty() {
        if replies.starts_with(b"+QUEUED\r\n") {
            queued += 1;
        } else if queued > 0 {
            // This is EXEC's array, whose elements answer the commands before it.
            take_line(&mut replies);
            for command in command - std::mem::take(&mut queued)..command {
                errors.extend(take_reply(&mut replies).map(|error| (command, error)));
            }
            command += 1;
            continue;
        }
        errors.extend(take_reply(&mut replies).map(|error| (command, error)));
        command += 1;
    }
    errors
}

/// Moves past one reply, and returns its text if it is an error.
fn take_reply<'a>(replies: &mut &'a [u8]) -> Option<&'a [u8]> {
    let is_error = replies.starts_with(b"-");
    let (mut left, mut text) = (1, &[][..]);
    while left > 0 && !replies.is_empty() {
        let kind = replies[0];
        text = take_line(replies);
        left -= 1;
        match (kind, parse_integer(text).and_then(|len| usize::try_from(len).ok())) {
            (b'*', Some(len)) => left += len,
            (b'$', Some(len)) => *replies = &replies[len + 2..],
            _ => {}
        }
    }
    is_error.then_some(text)
}

/// A line without its type and its end.
fn take_line<'a>(replies: &mut &'a [u8]) -> &'a [u8] {
    let end = memchr::memchr(b'\r', replies).expect("a reply ends its lines");
    let line = &replies[1..end];
    *replies = &replies[end + 2..];
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_traced_to_their_commands_inside_transactions_too() {
        let replies = "$4\r\n\n-no\r\n-A\r\n+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n*2\r\n$-1\r\n:1\r\n-B\r\n*-1\r\n-C\r\n";
        assert_eq!(errors(replies.as_bytes()), [(1, &b"A"[..]), (4, b"B"), (7, b"C")]);
    }
}
