//! CLUSTER SYNCSLOTS, as a destination sends it to its source, and a primary to its replicas.
//!
//! What a source sends never comes here: the [applier](super::applier) reads it.

use std::sync::Arc;
use std::time::Instant;

use slotwise_engine::{
    Args, Client, Command, Context, Error, Outcome, Peer, Reach, Server, SharedState, UserId,
    keyword,
};
use slotwise_resp::{Reply, parse_integer};

use super::commands::{ADMIN, ensure_stable, parse_ranges};
use super::task::{Acknowledgement, ID_LEN, Operation, Plan, Stage, Task};
use super::{Migrations, State, lifecycle, trim};
use crate::commands::require_member;

pub(crate) const SYNCSLOTS: Command = Command::new("cluster|syncslots", -3, ADMIN, syncslots)
    .reach(Reach::Decided(reach))
    .tips(&["nondeterministic_output"])
    .doc(
        "8.4.0",
        "<SYNC task-id start-slot end-slot [start-slot end-slot ...] | RDBCHANNEL task-id | SNAPSHOT-EOF | STREAM-EOF \
         | ACK state offset | FAIL error | CONF option value [option value ...]>",
        "Carries an atomic slot migration. Accepted only from the cluster's nodes.",
    );

const INVALID_ID: Error = Error::new("ERR Invalid task id");

fn reach(_: &Server, shared: &SharedState, args: Args) -> Reach {
    let needs_shards = args[2].eq_ignore_ascii_case(b"SYNC") || notice_in(args).is_some();
    if needs_shards && shared.settings.is_cluster_member() {
        Reach::Everything
    } else {
        Reach::Nothing
    }
}

/// The text of `CONF ASM-TASK text`.
fn notice_in<'a>(args: Args<'a>) -> Option<&'a [u8]> {
    let mut options =
        args[3..].as_chunks().0.iter().filter(|_| args[2].eq_ignore_ascii_case(b"CONF"));
    options.find(|[name, _]| name.eq_ignore_ascii_case(b"ASM-TASK")).map(|[_, notice]| *notice)
}

fn syncslots(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (server, caller) = (ctx.server(), ctx.caller());
    if caller.is_replay() {
        if let Some(notice) = notice_in(args).filter(|_| ctx.settings().is_cluster_member()) {
            trim::inherit(&mut ctx.global(), notice);
        }
        reply.ok();
        return Ok(());
    }
    require_member(ctx, args)?;
    if caller.user != UserId::MIGRATION {
        crate::shards(server).dismiss(caller.address);
        return Err(Error::new(
            "ERR CLUSTER SYNCSLOTS subcommands are only allowed for internal clients",
        ));
    } else if ctx.settings().replicaof.is_some() {
        return Err(Error::new("ERR CLUSTER SYNCSLOTS subcommands are only allowed for master"));
    }
    let client =
        server.clients.get(caller.address.id).ok_or(Error::new("ERR the client has left"))?;
    match (&*keyword(args[2]), &args[3..]) {
        (b"CONF", options @ [_, ..]) if options.len().is_multiple_of(2) => {
            options
                .as_chunks()
                .0
                .iter()
                .try_for_each(|[name, value]| configure(server, &client, name, value))?;
            reply.ok();
        }
        (b"SYNC", [id, ranges @ ..]) if !ranges.is_empty() && ranges.len().is_multiple_of(2) => {
            begin_export(ctx, client, id, ranges)?;
            reply.status("RDBCHANNELSYNCSLOTS");
        }
        // These have no reply, or get it with the snapshot.
        (b"RDBCHANNEL", [id]) => attach_snapshot_channel(server, client, id)?,
        (b"ACK", [stage, offset]) => acknowledge(server, &client, stage, offset),
        (b"FAIL", [_]) => {}
        (b"SNAPSHOT-EOF" | b"STREAM-EOF", []) => crate::shards(server).dismiss(caller.address),
        _ => return Err(Error::SYNTAX),
    }
    Ok(())
}

fn configure(server: &Server, client: &Arc<Client>, name: &[u8], value: &[u8]) -> Outcome {
    match &*keyword(name) {
        b"NODE-ID" if value.len() != ID_LEN => {
            Err(format!("ERR Invalid node id length {}", value.len()).into())
        }
        b"NODE-ID" => {
            let unknown = || Error::join(&[b"ERR Node ", value, b" not found in cluster"]);
            let id = crate::member(server, value).ok_or_else(unknown)?.id;
            let introduced = &mut State::of(server).introduced;
            introduced.retain(|(other, _)| !other.is_gone() && !Arc::ptr_eq(other, client));
            introduced.push((Arc::clone(client), id));
            Ok(())
        }
        b"ASM-TASK" => {
            Err(Error::new("ERR CLUSTER SYNCSLOTS CONF ASM-TASK only allowed on replica"))
        }
        b"SLOT-INFO" | b"CAPA" => Ok(()),
        _ => Err(Error::join(&[b"ERR Unknown option ", name])),
    }
}

fn begin_export(ctx: &mut Context, client: Arc<Client>, id: &[u8], ranges: Args) -> Outcome {
    let (server, slots) = (ctx.server(), parse_ranges(ranges)?);
    let map = ctx.shared().slots.as_deref().expect("a member has a map");
    ensure_stable(map)?;
    if lifecycle::owner_of(map, &slots).map_err(|reason| format!("ERR {reason}"))?.is_some() {
        return Err(Error::new("ERR This node is not the owner of the slots"));
    } else if id.len() != ID_LEN || !id.iter().all(u8::is_ascii_alphanumeric) {
        return Err(INVALID_ID);
    }
    let destination = introduced_as(server, &client)?;
    let plan = Plan {
        id: String::from_utf8_lossy(id).into(),
        source: crate::my_id(server),
        destination,
        operation: Operation::Export,
        slots,
    };
    let mut state = State::of(server);
    if state.task.is_some() {
        return Err(Error::new("ERR Another ASM task is already in progress"));
    } else if ctx.status().is_paused() || !map.is_up {
        return Err(Error::new("NOTREADY Cluster is not ready to migrate slots"));
    }
    let is_retry = |task: &Task| task.stage == Stage::Failed && *task.plan == plan;
    let earlier = state.archive.iter().position(is_retry).and_then(|it| state.archive.remove(it));
    let mut task = earlier.unwrap_or_else(|| Task::new(plan, ctx.now()));
    client.link_to(Peer::Destination);
    task.clients.push(client);
    state.task = Some(task);
    state.begin_attempt(Stage::AwaitingChannel, ctx.now());
    Migrations::wake(server);
    Ok(())
}

/// The other primary that a connection has said it comes from.
fn introduced_as(server: &Server, client: &Arc<Client>) -> Outcome<String> {
    let state = State::of(server);
    let id = state.introduced.iter().find(|(other, _)| Arc::ptr_eq(other, client));
    let id = id.ok_or(Error::new("ERR CLUSTER SYNCSLOTS CONF NODE-ID must come first"))?.1.clone();
    drop(state);
    match crate::member(server, id.as_bytes()) {
        Some(member) if member.primary.is_none() && !member.is_myself => Ok(id),
        _ => Err(format!("ERR Destination node {id} is not a master").into()),
    }
}

fn attach_snapshot_channel(server: &Server, client: Arc<Client>, id: &[u8]) -> Outcome {
    if id.len() != ID_LEN {
        return Err(INVALID_ID);
    }
    let mut state = State::of(server);
    let task = state.task.as_mut().ok_or(Error::new("ERR No slot migration task in progress"))?;
    if task.stage != Stage::AwaitingChannel
        || task.plan.id.as_bytes() != id
        || client.peer().is_some()
    {
        return Err(Error::new("ERR Another migration task is already in progress"));
    }
    client.link_to(Peer::Destination);
    task.clients.push(client);
    (task.stage, task.snapshot_stage) = (Stage::AwaitingSnapshot, Stage::AwaitingSnapshot);
    Migrations::wake(server);
    Ok(())
}

fn acknowledge(server: &Server, client: &Arc<Client>, stage: &[u8], offset: &[u8]) {
    let is_past_backlog = stage == Stage::AwaitingEnd.name().as_bytes();
    if let Some(task) = &mut State::of(server).task
        && task.clients.first().is_some_and(|main| Arc::ptr_eq(main, client))
        && (is_past_backlog || stage == Stage::ApplyingBacklog.name().as_bytes())
        && let Some(offset) = parse_integer(offset).and_then(|offset| u64::try_from(offset).ok())
    {
        task.acknowledgement =
            Some(Acknowledgement { offset, is_past_backlog, at: Instant::now() });
        Migrations::wake(server);
    }
}
