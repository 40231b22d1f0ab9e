//! The writes that follow an export's snapshot, from the effect log.
//!
//! The job that begins the snapshot also changes the shared state, which leaves a marker in the log.
//! So the snapshot has every write before that marker, and the tap every write after it. The sink
//! only copies the writes; the driver picks out those of the export's slots.

use anyhow::{Context, Result, anyhow, ensure};
use slotwise_buffers::{Buffer, Rope};
use slotwise_dispatch::Sink;
use slotwise_engine::{Flags, Marker, Server, SlotSet, slot_of};
use slotwise_resp::Parser;

use super::Migrations;

#[derive(Default)]
pub(super) struct Tap {
    /// The number of the attempt that the writes are for.
    attempt: Option<u64>,
    writes: Rope,
    /// The latest epoch that the log has reached, which all writes of earlier epochs are ahead of.
    epoch: u64,
}

/// An effect log's sink, which hands each entry on to `next`.
pub(crate) fn sink(mut next: Sink) -> Sink {
    let mut attempt = None;
    Box::new(move |shards, entry| {
        if attempt.is_some() && !entry.for_replicas().is_empty() {
            let mut tap = Migrations::of(shards.server()).tap.lock();
            entry.for_replicas().append_to(&mut tap.writes, &mut Some(0));
        }
        for marker in &entry.markers {
            if let Marker::SharedState(shared) = marker
                && (attempt.is_some() || shared.status.export.is_some())
            {
                attempt = shared.status.export;
                let mut tap = Migrations::of(shards.server()).tap.lock();
                if tap.attempt != attempt {
                    *tap = Tap { attempt, ..Tap::default() };
                }
                tap.epoch = shared.epoch();
            }
        }
        next(shards, entry);
    })
}

/// Writes for the destination.
#[derive(Default)]
pub(super) struct Tapped {
    pub(super) commands: Buffer,
    /// Whether any of them may need a module.
    pub(super) has_module_data: bool,
    /// Every write before this epoch is among them, or was taken earlier.
    pub(super) epoch: u64,
}

/// Takes an attempt's writes to `slots` so far, without MULTI and EXEC.
pub(super) fn take(server: &Server, attempt: u64, slots: &SlotSet) -> Result<Tapped> {
    let mut tap = Migrations::of(server).tap.lock();
    if tap.attempt != Some(attempt) {
        return Ok(Tapped::default());
    }
    let (writes, epoch) = (std::mem::take(&mut tap.writes), tap.epoch);
    drop(tap);
    let (writes, mut tapped) = (writes.into_buffer(), Tapped { epoch, ..Tapped::default() });
    let (mut rest, mut args) = (&writes[..], Vec::new());
    while !rest.is_empty() {
        let request = Parser::default().parse(rest, usize::MAX, &mut args).ok().flatten();
        let (write, after) = rest.split_at(request.context("a write is malformed")?.len);
        rest = after;
        let command = (server.commands().resolve(&args))
            .map_err(|_| anyhow!("cannot find the keys of '{}'", args[0].escape_ascii()))?;
        let (mut has_moving, mut has_staying) = (false, false);
        command.for_each_key(&args, |index| match slots.contains(slot_of(args[index])) {
            true => has_moving = true,
            false => has_staying = true,
        });
        if has_moving {
            ensure!(!has_staying, "propagating cross slot command");
            tapped.commands.extend_from_slice(write);
            tapped.has_module_data |= command.flags.contains(Flags::C_MODULE)
                || command.name.contains('.')
                || command.name.starts_with("restore");
        }
    }
    Ok(tapped)
}
