//! Applying a primary's stream, and acknowledging the offset reached.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use slotwise_buffers::{Buffer, Bytes};
use slotwise_dispatch::StreamPosition;
use slotwise_engine::Client;

use super::batch::{Scanner, admit, name_of};
use super::{Connection, Divergence, Link};

const ACKNOWLEDGEMENT_INTERVAL: Duration = Duration::from_secs(1);
const DISCONNECTED: &str = "the link has been closed from this end";

impl Link {
    pub(super) fn follow(
        &self,
        mut connection: Connection,
        client: &Arc<Client>,
    ) -> Result<Infallible> {
        let (server, settings) = (self.shards.server(), self.shards.server().settings());
        let (mut scanner, mut position) =
            (Scanner::default(), self.state()?.history.stream_position());
        // When the replica last acknowledged, and the offset that it reported as synced.
        let mut last_ack: Option<(Instant, Option<u64>)> = None;
        loop {
            let batch = scanner.take(&mut connection.input, |args| admit(server, &settings, args));
            if !batch.commands.is_empty() {
                position = self.apply(client, position, batch.commands, &batch.starts)?;
            }
            if let Some(reason) = batch.refusal {
                bail!(divergence(position.offset, &reason));
            }
            let synced = slotwise_persist::aof::synced_offset(server, position.offset);
            let is_current = |(at, known): (Instant, _)| {
                at.elapsed() < ACKNOWLEDGEMENT_INTERVAL && known == synced
            };
            if batch.asks_for_acknowledgement || !last_ack.is_some_and(is_current) {
                acknowledge(&mut connection, position.offset, synced)?;
                last_ack = Some((Instant::now(), synced));
            }
            ensure!(!client.is_gone(), DISCONNECTED);
            connection.poll()?;
        }
    }

    /// Applies `commands`, and returns where the commands end.
    fn apply(
        &self,
        client: &Arc<Client>,
        start: StreamPosition,
        commands: Buffer,
        transaction_starts: &[usize],
    ) -> Result<StreamPosition> {
        let end = start.offset + commands.len() as u64;
        let copy = Bytes::from_owner(Buffer::from(&commands[..]));
        self.state()?.link.batch = (start.offset, copy.clone());
        let running = self.shards.apply(Arc::clone(client), start, commands);
        let replayed = running.recv().expect("workers finish a replay");
        let errors = replayed.errors();
        if let Some(&(command, error)) = errors.first() {
            self.shards.server().count_replay_errors(errors.len());
            let offset = start.offset + transaction_starts[command] as u64;
            // Later commands have run too, but nothing from here on can be vouched for.
            let mut state = self.state()?;
            state.forget(&self.shards);
            state.history.offset = offset;
            bail!(divergence(
                offset,
                &format!("'{}' fails with \"{}\"", name_of(&copy, command), error.escape_ascii())
            ));
        }
        ensure!(replayed.is_complete, DISCONNECTED);
        // The last commands may have needed no shard, and so not have been in the effect log.
        let end = StreamPosition { offset: end, db: replayed.db };
        let mut state = self.state()?;
        state.pass_on(&self.shards, end);
        state.link.batch = Default::default();
        Ok(end)
    }
}

fn divergence(offset: u64, reason: &str) -> Divergence {
    Divergence(format!("cannot apply the primary's stream at offset {offset}: {reason}"))
}

fn acknowledge(connection: &mut Connection, applied: u64, synced: Option<u64>) -> Result<()> {
    let applied = applied.to_string();
    Ok(match synced {
        Some(synced) => {
            connection.send(&["REPLCONF", "ACK", &applied, "FACK", &synced.to_string()])
        }
        None => connection.send(&["REPLCONF", "ACK", &applied]),
    }?)
}
