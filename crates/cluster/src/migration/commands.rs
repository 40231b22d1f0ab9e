//! CLUSTER MIGRATION, and the commands that remove keys by slot.

use slotwise_engine::{
    Args, Command, Context, Error, Flags, GlobalContext, Outcome, Reach, Server, SharedState,
    SlotMap, SlotSet, flags, integer, keyword, require_cluster_mode,
};
use slotwise_resp::Reply;

use super::task::{ID_LEN, Operation, Plan, Stage, Task};
use super::{Migrations, State, doubt, lifecycle, report, trim};
use crate::commands::require_member;
use crate::commands::slots::parse_slot;

pub(super) const ADMIN: Flags = flags!(Flags: ADMIN | STALE | NO_ASYNC_LOADING | GLOBAL);

pub(crate) const MIGRATION: Command = Command::new("cluster|migration", -4, ADMIN, migration)
    .reach(Reach::Decided(reach_of_migration))
    .doc(
        "8.4.0",
        "<IMPORT start-slot end-slot [start-slot end-slot ...] | CANCEL <ID task-id | ALL> | STATUS <ID task-id | ALL>>",
        "Moves slots to this node atomically, cancels that, or reports on it.",
    );

pub(super) const TRIMSLOTS: Command =
    Command::new("trimslots", -5, flags!(Flags: WRITE | GLOBAL), trimslots)
        .acl(flags!(Acl: KEYSPACE | DANGEROUS))
        .doc(
            "8.4.0",
            "RANGES numranges startslot endslot [startslot endslot ...]",
            "Removes the keys of slots that this node does not serve.",
        );

pub(crate) const FLUSHSLOT: Command = Command::new(
    "cluster|flushslot",
    -2,
    flags!(Flags: WRITE | ADMIN | NO_ASYNC_LOADING),
    flushslot,
)
.reach(Reach::Everything)
.doc(
    "8.8.0",
    "slot [ASYNC | SYNC]",
    "Removes a slot's keys. Accepted only from a Valkey primary or its log.",
);

fn reach_of_migration(_: &Server, _: &SharedState, args: Args) -> Reach {
    if args[2].eq_ignore_ascii_case(b"STATUS") { Reach::Nothing } else { Reach::Everything }
}

fn migration(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    require_member(ctx, args)?;
    match &*keyword(args[2]) {
        b"IMPORT" => reply.bulk(import(ctx, args)?),
        b"CANCEL" => reply.flag(cancel(ctx, chosen_id(args)?)),
        b"STATUS" => report::status(ctx.server(), chosen_id(args)?, reply),
        _ => return Err(UNKNOWN_ARGUMENT),
    }
    Ok(())
}

const UNKNOWN_ARGUMENT: Error = Error::new("ERR unknown argument");

/// Reads `ID task-id`, or `ALL`.
fn chosen_id<'a>(args: Args<'a>) -> Outcome<Option<&'a [u8]>> {
    match (&*keyword(args[3]), &args[4..]) {
        (b"ID", [id]) => Ok(Some(id)),
        (b"ALL", []) => Ok(None),
        (b"ID" | b"ALL", _) => Err(Error::wrong_arity("cluster|migration")),
        _ => Err(UNKNOWN_ARGUMENT),
    }
}

/// Returns the new task's ID.
fn import(ctx: &mut Context, args: Args) -> Outcome<String> {
    if args.len().is_multiple_of(2) {
        return Err(Error::wrong_arity("cluster|migration"));
    }
    let (server, slots) = (ctx.server(), parse_ranges(&args[3..])?);
    if ctx.settings().replicaof.is_some() {
        return Err(Error::new("ERR slot migration not allowed on replica."));
    }
    let map = ctx.shared().slots.as_deref().expect("a member has a map");
    ensure_stable(map)?;
    let destination = crate::my_id(server);
    let mut state = State::of(server);
    if let Some(task) = state.task.as_ref().filter(|task| task.is(Operation::Import))
        && let Some(range) =
            slots.ranges().find(|range| range.clone().any(|slot| task.plan.slots.contains(slot)))
    {
        let (first, last) = range.into_inner();
        return Err(format!("ERR overlapping import exists for slot range: {first}-{last}").into());
    }
    let source = lifecycle::owner_of(map, &slots).map_err(|reason| format!("ERR {reason}"))?;
    let source =
        source.ok_or(Error::new("ERR this node is already the owner of the slot range"))?;
    if state.task.is_some() {
        return Err(Error::new("ERR another ASM task is already in progress"));
    }
    let id: String = (0..ID_LEN).map(|_| fastrand::digit(16)).collect();
    let plan = Plan {
        id: id.clone(),
        source: source.into(),
        destination,
        operation: Operation::Import,
        slots,
    };
    state.task = Some(Task::new(plan, ctx.now()));
    Migrations::wake(server);
    Ok(id)
}

/// No slot may be open for migration key by key.
pub(super) fn ensure_stable(map: &SlotMap) -> Outcome {
    match map.migrating.is_empty() && map.importing.is_empty() {
        true => Ok(()),
        false => {
            Err(Error::new("ERR all slot states must be STABLE to start a slot migration task."))
        }
    }
}

/// Once the stream has ended, a source must not take writes to the slots while the destination could
/// claim them. So it can cancel only after the pause, and if the destination has failed.
fn cancel(ctx: &mut Context, id: Option<&[u8]>) -> bool {
    let state = State::of(ctx.server());
    let is_chosen = |task: &&Task| id.is_none_or(|id| id == task.plan.id.as_bytes());
    let Some(task) = state.task.as_ref().filter(is_chosen) else { return false };
    let ended = task.attempt.clone().filter(|_| task.stage == Stage::StreamEnded);
    let is_paused = task.paused_since.is_some();
    drop(state);
    let can_cancel = ended.is_none_or(|attempt| {
        !is_paused
            && doubt::has_failed(ctx.server(), &attempt.plan)
            && doubt::take_back(&mut ctx.global(), &attempt)
    });
    if can_cancel {
        lifecycle::cancel(&mut ctx.global(), "user request");
    }
    can_cancel
}

fn trimslots(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if !ctx.caller().is_replay() {
        require_cluster_mode(ctx)?;
    }
    if !args[1].eq_ignore_ascii_case(b"RANGES") {
        return Err(Error::new("ERR missing ranges argument"));
    } else if integer(args[2])?.checked_mul(2) != Some(args.len() as i64 - 3) {
        return Err(Error::new("ERR invalid number of ranges"));
    }
    let (slots, ctx) = (parse_ranges(&args[3..])?, &mut ctx.global());
    if ctx.caller().is_replay() {
        ctx.remove_slots_now(&slots);
        if ctx.settings().is_cluster_member() {
            trim::forget_inherited(ctx, &slots);
        }
    } else {
        trim_for_client(ctx, &slots)?;
    }
    reply.ok();
    Ok(())
}

fn trim_for_client(ctx: &mut GlobalContext, slots: &SlotSet) -> Outcome {
    // An emulated node has no map, and serves every slot.
    let map = ctx.shared().slots.clone();
    let held = map.as_ref().map_or(SlotSet::ALL, |map| map.held());
    if let Some(slot) = (slots & &held).iter().next() {
        return Err(format!("ERR the slot {slot} is served by this node").into());
    }
    let is_importing =
        |task: &Task| !task.clients.is_empty() && !(&task.plan.slots & slots).is_empty();
    if State::of(ctx.server()).task.as_ref().is_some_and(is_importing) {
        lifecycle::fail(ctx, "TRIMSLOTS has removed imported keys");
    }
    // Keys go on arriving in an open slot, so it cannot be emptied in the background.
    let open = map.map_or(SlotSet::EMPTY, |map| slots & &map.importing);
    ctx.remove_slots_now(&open);
    ctx.remove_slots(&(slots - &open));
    Ok(())
}

/// Valkey's command. Clients get the answer of Redis, which lacks it.
fn flushslot(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if !ctx.caller().is_replay() {
        return Err(Error::join(&[b"ERR unknown subcommand '", args[1], b"'. Try CLUSTER HELP."]));
    }
    let slot = parse_slot(args.get(2).ok_or(Error::SYNTAX)?)?;
    ctx.remove_slots_now(&SlotSet::from_iter([slot]));
    reply.ok();
    Ok(())
}

/// Reads `first last [first last ...]`.
pub(super) fn parse_ranges(args: Args) -> Outcome<SlotSet> {
    let mut slots = SlotSet::EMPTY;
    for [first, last] in args.as_chunks().0 {
        let (first, last) = (parse_slot(first)?, parse_slot(last)?);
        if first > last {
            let text = format!("start slot number {first} is greater than end slot number {last}");
            return Err(format!("ERR {text}").into());
        }
        if let Some(slot) = (first..=last).find(|&slot| !slots.insert(slot)) {
            return Err(format!("ERR Slot {slot} specified multiple times").into());
        }
    }
    Ok(slots)
}
