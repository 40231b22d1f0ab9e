//! Running what a source sends, which is allowed to be only writes to the import's slots.
//!
//! The commands are replayed as a log's are, so nothing redirects or refuses them and nothing expires
//! under them. They reach the AOF and the replicas as any writes do.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use crossbeam_channel::Receiver;
use slotwise_buffers::Buffer;
use slotwise_dispatch::{Replayed, Shards};
use slotwise_engine::{Args, Client, Flags, Server, SlotSet, keyword, slot_of};
use slotwise_replication::WritesUnderWay;
use slotwise_resp::Parser;

use super::task::Attempt;

/// How long an import waits for eviction or freeing to get the server under `maxmemory`.
const MAX_WAIT_FOR_ROOM: Duration = Duration::from_secs(2);
/// What a command may take besides its longest argument.
const COMMAND_SLACK: usize = 1 << 20;

/// What a source's commands belong to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Snapshot,
    Stream,
}

enum Verdict {
    Run(&'static str),
    Skip,
    End,
}

pub(super) struct Applier<'a> {
    shards: &'a Shards,
    attempt: &'a Attempt,
    client: Arc<Client>,
    part: Part,
    parser: Parser,
    /// The start of a command that has not arrived whole.
    input: Buffer,
    /// The batch that the shards have, with the names of its commands.
    running: Option<(Receiver<Replayed>, Vec<&'static str>, WritesUnderWay<'a>)>,
    /// The bytes of all whole commands so far.
    pub(super) offset: u64,
    /// Whether the part's last command has come.
    pub(super) has_ended: bool,
}

impl<'a> Applier<'a> {
    pub(super) fn new(
        shards: &'a Shards,
        attempt: &'a Attempt,
        client: &Arc<Client>,
        part: Part,
    ) -> Self {
        let (client, parser, input) = (Arc::clone(client), Parser::default(), Buffer::default());
        Self {
            shards,
            attempt,
            client,
            part,
            parser,
            input,
            running: None,
            offset: 0,
            has_ended: false,
        }
    }

    /// Starts running the commands that `bytes` complete, once the earlier ones have run.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> Result<()> {
        let (server, settings) = (self.shards.server(), self.shards.server().settings());
        self.attempt.check(server)?;
        self.input.extend_from_slice(bytes);
        let max_len = settings.client_query_buffer_limit.max(settings.max_string_len());
        let (mut batch, mut names) = (Buffer::default(), Vec::new());
        let (mut rest, mut args) = (&self.input[..], Vec::new());
        while !self.has_ended
            && let Some(request) = (self.parser.parse(rest, max_len, &mut args))
                .map_err(|error| anyhow!("{}", error.text().escape_ascii()))?
        {
            ensure!(
                request.inline.is_none_or(|words| words.is_empty()),
                "The source sent an inline command"
            );
            let (command, after) = rest.split_at(request.len);
            rest = after;
            match judge(server, &self.attempt.plan.slots, self.part, &args)? {
                Verdict::Run(name) => {
                    batch.extend_from_slice(command);
                    names.push(name);
                }
                Verdict::Skip => {}
                Verdict::End => self.has_ended = true,
            }
            self.offset += if self.has_ended { 0 } else { command.len() as u64 };
        }
        ensure!(
            rest.len() <= max_len.saturating_add(COMMAND_SLACK),
            "A command is over client-query-buffer-limit"
        );
        let used = self.input.len() - rest.len();
        self.input.drain(..used);
        if !names.is_empty() {
            self.finish()?;
            self.await_room()?;
            let under_way = WritesUnderWay::new(server);
            self.attempt.check(server)?;
            let replay = self.shards.replay_for(Arc::clone(&self.client), batch);
            self.running = Some((replay, names, under_way));
        }
        Ok(())
    }

    /// Waits until every command so far has run and is in the effect log.
    pub(super) fn finish(&mut self) -> Result<()> {
        let Some((running, names, _under_way)) = self.running.take() else { return Ok(()) };
        let replayed = running.recv().expect("workers finish a replay");
        if let Some(&(index, error)) = replayed.errors().first() {
            bail!("'{}' fails with \"{}\"", names.get(index).unwrap_or(&"?"), error.escape_ascii());
        }
        ensure!(replayed.is_complete, "The import's client has been killed");
        Ok(())
    }

    /// A replay is never refused for want of memory, and its keys cannot be evicted while they are hidden.
    fn await_room(&self) -> Result<()> {
        let (server, since) = (self.shards.server(), Instant::now());
        while server.excess_memory(&server.shared()) > 0 {
            ensure!(since.elapsed() < MAX_WAIT_FOR_ROOM, "The slots do not fit in maxmemory");
            self.attempt.check(server)?;
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}

impl Drop for Applier<'_> {
    /// No key may arrive once a failed import's keys are being removed.
    fn drop(&mut self) {
        self.running.take().inspect(|(running, ..)| _ = running.recv());
    }
}

fn judge(server: &Server, slots: &SlotSet, part: Part, args: Args) -> Result<Verdict> {
    let Some(name) = args.first() else { return Ok(Verdict::Skip) };
    let Ok(command) = server.commands().resolve(args) else {
        bail!("The source sent '{}', which this node cannot run", keyword(name).escape_ascii());
    };
    let is = |index: usize, word: &str| {
        args.get(index).is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()))
    };
    match (command.name, part) {
        ("cluster|syncslots", Part::Snapshot) if is(2, "SNAPSHOT-EOF") => return Ok(Verdict::End),
        ("cluster|syncslots", Part::Stream) if is(2, "STREAM-EOF") => return Ok(Verdict::End),
        ("cluster|syncslots", _) if is(2, "CONF") => return Ok(Verdict::Skip),
        ("ping", _) => return Ok(Verdict::Skip),
        ("select", _) if is(1, "0") => return Ok(Verdict::Skip),
        ("function|restore", Part::Snapshot) if is(3, "REPLACE") => {
            return Ok(Verdict::Run(command.name));
        }
        _ => {}
    }
    let (mut has_keys, mut has_others) = (false, false);
    command.for_each_key(args, |index| {
        (has_keys, has_others) = (true, has_others || !slots.contains(slot_of(args[index])));
    });
    let is_write =
        slotwise_persist::aof::is_propagated(command) && !command.flags.contains(Flags::SCRIPT);
    ensure!(
        is_write && has_keys && !has_others,
        "The source sent '{}', which is no write to the imported slots",
        command.name
    );
    Ok(Verdict::Run(command.name))
}
