//! Turns a connection's input into its next run.
//!
//! A run is all batch or all loan, is bounded in size, and ends after any command that can block or
//! that changes the connection's or the server's state, apart from the selected database. After a command
//! that may be postponed, it has only its `tail`.

mod admission;
mod commands;
mod fast_path;
mod full_path;
mod gathers;
mod permissions;
mod placement;
mod redirects;
mod scripts;
mod stats;
mod tail;
mod transactions;
mod whole_transactions;

use std::sync::Arc;

use slotwise_engine::{
    AuthState, Closing, Command, Position, Server, ShardSet, SharedState, SlotMap,
};
use slotwise_resp::{Parser, ProtocolError, Reply, Request};

use crate::connection::{Activity, Connection};
use crate::dispatch::{Dispatch, Run};
use crate::input::{Input, MIN_BIG_REQUEST};
use crate::message::StreamPosition;
use crate::transaction::Checkpoint;
use crate::waited_keys::WaitedKeys;

/// A run ends at either of these sizes, so that one pipeline cannot hold up the other clients.
const MAX_RUN_COMMANDS: usize = 512;
const MAX_RUN_BYTES: usize = 256 * 1024;
/// Runs from a log or a primary should be worth each shard's thread, though a replica's readers wait
/// behind them.
const MAX_REPLAYED_COMMANDS: usize = 4096;

/// What planning needs to know of its worker.
#[derive(Clone, Copy)]
pub(crate) struct PlanContext<'a> {
    pub(crate) server: &'a Server,
    pub(crate) shared: &'a Arc<SharedState>,
    pub(crate) waited_keys: &'a WaitedKeys,
    pub(crate) worker: usize,
    /// The shard for commands that can run on any: the worker's own, unless a script has stalled that.
    pub(crate) any_shard: usize,
    pub(crate) micros: u64,
    pub(crate) pressure: Pressure,
}

/// How the server stands to `maxmemory`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pressure {
    None,
    /// The server is within the limit, but flushed tables wait for a snapshot. A part cannot wait for them,
    /// since it holds a shard that the snapshot needs, so planning must keep the parts from passing the limit.
    Clearing,
    /// The server is over the limit, and eviction has yet to show whether that can be helped.
    Undecided,
    OutOfMemory,
}

/// What becomes of the run after a command.
#[derive(PartialEq)]
enum Flow {
    GoOn,
    End,
    /// The command cannot join this run, and will start the next.
    EndBefore,
}

struct Planner<'a> {
    context: PlanContext<'a>,
    dispatch: &'a mut Dispatch,
    key: usize,
    connection: &'a mut Connection,
    input: &'a Input,
    /// The front of the input, in which most arguments lie.
    source: &'a [u8],
    /// `None` until a command needs a shard. Until then replies go straight to the output.
    run: Option<Run>,
    position: Position,
    busy: Option<&'static str>,
    /// Whether the server is busy, paused, loading or unable to write, or the client a replica.
    is_restricted: bool,
    /// On a node of a cluster, unless the commands are replayed.
    slots: Option<&'a SlotMap>,
    /// Whether the shards hash keys with their slots, and so have a use for those that planning finds.
    notes_slots: bool,
    /// Whether the latest command runs here only if its keys exist.
    is_in_open_slot: bool,
    /// Whether the latest command needs the other primaries.
    is_errand: bool,
    /// The next command must wait for a pause to end.
    is_paused: bool,
    /// The latest command has taken the [fast path](fast_path).
    was_fast: bool,
    /// More input follows the latest request.
    is_pipelined: bool,
    /// A job on `any_shard` shows monitors a command that precedes the run. The run takes that shard too, to follow it.
    follows_job: bool,
    /// Set by a command that may be postponed.
    tail: Option<tail::Tail>,
    /// How many of the run's gathers may have big shares.
    big_gathers: usize,
    /// The database that the run begins with, if it selects another.
    first_db: Option<u16>,
    /// The command that other threads see as the connection's latest while the run is in flight.
    published: Option<&'static Command>,
    auth_state: AuthState,
    max_commands: usize,
    /// The longest argument.
    max_len: usize,
}

/// An amount of input.
#[derive(Clone, Copy, Default)]
struct Progress {
    commands: usize,
    bytes: usize,
}

/// How far planning has come.
struct Planned {
    all: Progress,
    /// What was answered before the run began.
    answered: Progress,
    /// The transaction as it was when the run began.
    checkpoint: Checkpoint,
    /// The bytes up to the end of the last whole transaction.
    whole: usize,
}

impl Progress {
    #[inline(always)]
    fn add(&mut self, bytes: usize) {
        (self.commands, self.bytes) = (self.commands + 1, self.bytes + bytes);
    }
}

/// Plans a ready connection, leaving it running or idle. Returns the number of commands planned.
pub(crate) fn plan(
    context: PlanContext,
    dispatch: &mut Dispatch,
    key: usize,
    connection: &mut Connection,
) -> usize {
    match connection.client.closing() {
        None => {}
        Some(Closing::Now) => connection.cut_off(),
        Some(Closing::AfterReplies) => connection.is_closing = true,
    }
    let mut input = std::mem::take(&mut connection.input);
    let is_big = input
        .big_from()
        .is_some_and(|least| share_big_request(&mut input, least, &connection.parser, dispatch));
    let mut planner = Planner::new(context, dispatch, key, connection, &input);
    let planned = planner.plan_requests();
    planner.finish(&planned);
    dispatch.blobs.clear();
    input.consume(planned.answered.bytes);
    // Planning has seen nothing of what follows a big request.
    connection.may_have_command |= is_big;
    if !connection.may_have_command {
        let unplanned = input.len() - (planned.all.bytes - planned.answered.bytes);
        input.missing = connection.parser.claimed_len().saturating_sub(unplanned);
    }
    connection.input = input;
    planned.all.commands
}

/// If the first request has at least `least` bytes, lets the calls that are planned from it refer to
/// its arguments, and returns true.
#[cold]
fn share_big_request(
    input: &mut Input,
    least: usize,
    parser: &Parser,
    dispatch: &mut Dispatch,
) -> bool {
    // Planning parses the request again, under the connection's limits.
    if input.big().is_none()
        && let Ok(Some(Request { len, .. })) =
            parser.clone().parse(input.front(), u32::MAX as usize, &mut Vec::new())
        && len >= least
    {
        input.set_apart(len);
    }
    dispatch.blobs.extend(input.big().cloned());
    input.big().is_some()
}

impl<'a> Planner<'a> {
    #[inline(always)]
    fn new(
        mut context: PlanContext<'a>,
        dispatch: &'a mut Dispatch,
        key: usize,
        connection: &'a mut Connection,
        input: &'a Input,
    ) -> Self {
        let (shared, busy) = (context.shared, context.server.busy_reason());
        let mut is_restricted = busy.is_some()
            || shared.may_refuse()
            || shared.status.is_paused()
            || connection.is_replica();
        let (mut max_commands, mut max_len) = (MAX_RUN_COMMANDS, shared.settings.max_string_len());
        if connection.caller.is_replay() {
            (max_commands, max_len) = (MAX_REPLAYED_COMMANDS, u32::MAX as usize);
            (context.pressure, is_restricted) = (Pressure::None, false);
        }
        Self {
            auth_state: context.auth_state(connection),
            slots: shared.slots_for(connection.caller),
            notes_slots: shared.settings.in_cluster_mode(),
            is_in_open_slot: false,
            is_errand: false,
            context,
            dispatch,
            key,
            connection,
            input,
            source: input.front(),
            is_paused: false,
            was_fast: false,
            is_pipelined: false,
            follows_job: false,
            tail: None,
            big_gathers: 0,
            first_db: None,
            published: None,
            run: None,
            position: Position::default(),
            busy,
            is_restricted,
            max_commands,
            max_len,
        }
    }

    #[inline(always)]
    fn has_room(&self, planned: Progress) -> bool {
        planned.commands < self.max_commands && planned.bytes < MAX_RUN_BYTES
    }

    #[inline(always)]
    fn plan_requests(&mut self) -> Planned {
        let (none, checkpoint) = (Progress::default(), self.connection.transaction.checkpoint());
        let mut planned = Planned { all: none, answered: none, checkpoint, whole: 0 };
        let (mut args, mut flow) = (Vec::with_capacity(16), Flow::GoOn);
        while flow == Flow::GoOn
            && self.has_room(planned.all)
            && !self.connection.is_closing
            && let Some(request) = self.next_request(planned.all.bytes, &mut args)
        {
            let (last_command, replies_start) =
                (self.connection.traffic.last_command, self.connection.output.rope.end());
            self.is_pipelined = planned.all.bytes + request.len < self.source.len();
            flow = match request.inline {
                None => self.request(&args),
                Some(words) => self.inline_request(words),
            };
            if flow != Flow::EndBefore {
                planned.all.add(request.len);
                if self.has_modes() {
                    flow = self.apply_modes(flow, replies_start);
                }
                if flow == Flow::End && self.tail.is_some() {
                    planned.all = self.plan_tail(planned.all, request.len, &mut args);
                }
            } else if !self.is_paused {
                self.connection.traffic.last_command = last_command;
            }
            if flow == Flow::GoOn && self.is_in_fast_stretch() && self.is_pipelined {
                planned.all = self.plan_fast_stretch(planned.all, &mut args);
            } else if flow == Flow::GoOn && self.is_pipelined && self.expects_scripts(&args) {
                planned.all = self.plan_scripts(planned.all, &mut args);
            }
            self.note_progress(&mut planned);
            if flow == Flow::GoOn && self.connection.transaction.queued() == Some(0) {
                planned.all = self.plan_whole_transaction(planned.all, &mut args);
                self.note_progress(&mut planned);
            }
        }
        planned
    }

    #[inline(always)]
    fn note_progress(&self, planned: &mut Planned) {
        if !self.connection.transaction.is_open() {
            planned.whole = planned.all.bytes;
        }
        if self.run.is_none() {
            planned.answered = planned.all;
            planned.checkpoint = self.connection.transaction.checkpoint();
        }
    }

    /// The request that begins at `offset`, if it is whole and well-formed.
    #[inline(always)]
    fn next_request(&mut self, offset: usize, args: &mut Vec<&'a [u8]>) -> Option<Request> {
        let rest = &self.source[offset..];
        match if rest.is_empty() { Ok(None) } else { self.parse(rest, args) } {
            // A big request waits until it is the first.
            Ok(Some(request)) if request.len >= MIN_BIG_REQUEST && offset > 0 => {}
            Ok(Some(request)) => return Some(request),
            Ok(None) => self.connection.may_have_command = false,
            // The error is answered after the run, when it is met again.
            Err(_) if self.run.is_some() => {}
            Err(error) => {
                let client = self.connection.caller.address.id;
                tracing::debug!(client, ?error, "closing a connection");
                self.answer(|reply| reply.error(error.text()));
                self.connection.is_closing = true;
            }
        }
        None
    }

    #[inline(always)]
    fn finish(self, &Planned { all, answered, checkpoint, whole }: &Planned) {
        let connection = self.connection;
        connection.traffic.commands += answered.commands as u64;
        let Some(mut run) = self.run else {
            connection.transaction.commit();
            connection.pages = None;
            let since = self.context.micros;
            connection.activity =
                if self.is_paused { Activity::Paused { since } } else { Activity::Idle };
            return;
        };
        if let Some(end) = connection.stream_end {
            let offset = end - (self.input.len() - whole) as u64;
            run.applies = Some(StreamPosition { offset, db: connection.caller.db });
            run.publishes = true;
        }
        if run.shards.is_empty() || self.follows_job {
            run.shards |= ShardSet::only(self.context.any_shard);
        }
        self.dispatch.end_run(run, &mut connection.session);
        let (len, commands) = (all.bytes - answered.bytes, all.commands - answered.commands);
        let last_db = self.first_db.map(|db| std::mem::replace(&mut connection.caller.db, db));
        let selects = last_db.filter(|_| connection.session.is_some());
        connection.activity = Activity::Running { len, commands, checkpoint, selects };
    }

    #[inline(always)]
    fn parse<'i>(
        &mut self,
        input: &'i [u8],
        args: &mut Vec<&'i [u8]>,
    ) -> Result<Option<Request>, ProtocolError> {
        if self.auth_state == AuthState::Anonymous {
            Parser::check_unauthenticated(input, self.max_len)?;
        }
        self.connection.parser.parse(input, self.max_len, args)
    }

    #[inline]
    fn is_in_loan(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.loan.is_some())
    }

    /// Gives a reply that needs no shard.
    #[inline]
    fn answer(&mut self, write: impl FnOnce(&mut Reply)) -> Flow {
        match &self.run {
            Some(run) => self.dispatch.add_literal(run, self.connection.caller.protocol, write),
            None => self.connection.write(write),
        }
        Flow::GoOn
    }
}
