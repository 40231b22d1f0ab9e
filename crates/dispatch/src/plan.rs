//! Turns a connection's input into its next run.
//!
//! A run is all batch or all loan, is bounded in size, and ends after any command that can block or
//! that changes the connection's or the server's state. Everything that can refuse a command is
//! decided here, once, so that no shard ever refuses its share of one.

mod accounts;

use std::sync::Arc;

use slotwise_engine::{
    Args, Command, Context, Effects, Error, Flags, Grant, Merge, Meter, Modes, Position, Reach,
    Role, Server, Settings, ShardSet, Standing, Unresolved, Verdict,
};
use slotwise_resp::{Parser, Protocol, ProtocolError, Reply, Request};

use crate::connection::{Activity, Buffer, Connection};
use crate::dispatch::{Dispatch, Run, Step};
use crate::part::{Call, Op};

/// A run ends at either of these sizes, so that one pipeline cannot hold up the other clients.
const MAX_RUN_COMMANDS: usize = 512;
const MAX_RUN_BYTES: usize = 256 * 1024;

/// What planning needs to know of its worker.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub(crate) server: &'a Server,
    pub(crate) settings: &'a Arc<Settings>,
    pub(crate) home: usize,
    pub(crate) micros: u64,
    pub(crate) pressure: Pressure,
}

/// How the server stands to `maxmemory`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pressure {
    None,
    /// It is over the limit, and eviction has yet to show whether that can be helped.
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

/// Where one command can be executed.
#[derive(Clone, Copy)]
enum Placement {
    Shard(usize),
    /// In pieces of so many arguments, each on its key's shard.
    Pieces(usize, Merge),
    Loan(ShardSet),
}

struct Planner<'a> {
    scene: Scene<'a>,
    dispatch: &'a mut Dispatch,
    key: usize,
    connection: &'a mut Connection,
    input: &'a Buffer,
    /// `None` until a command needs a shard. Until then replies go straight to the output.
    run: Option<Run>,
    position: Position,
    busy: Option<&'static str>,
    /// Whether the server is busy, paused, loading or unable to write.
    is_impaired: bool,
    /// The next command must wait for a pause to end.
    is_paused: bool,
    standing: Standing,
}

/// Plans a ready connection, leaving it running or idle.
pub(crate) fn plan(scene: Scene, dispatch: &mut Dispatch, key: usize, connection: &mut Connection) {
    if connection.client.is_gone() {
        connection.cut_off();
    }
    let mut input = std::mem::take(&mut connection.input);
    let mut checkpoint = connection.transaction.checkpoint();
    let busy = scene.server.busy_reason();
    let is_impaired =
        (busy.is_some() || scene.settings.may_refuse() || scene.settings.condition.pause.is_some())
            && !connection.is_replay;
    let mut planner = Planner {
        standing: scene.standing(connection),
        scene,
        dispatch,
        key,
        connection,
        input: &input,
        is_paused: false,
        run: None,
        position: Position::default(),
        busy,
        is_impaired,
    };
    // The commands and bytes planned, and those of them that were answered before the run began.
    let (mut planned, mut answered) = ((0, 0), (0, 0));
    let mut args = Vec::with_capacity(16);
    while planned.0 < MAX_RUN_COMMANDS
        && planned.1 < MAX_RUN_BYTES
        && !planner.connection.is_closing
    {
        let rest = &input.pending()[planned.1..];
        let request = match planner.parse(rest, &mut args) {
            Ok(Some(request)) => request,
            Ok(None) => {
                planner.connection.may_have_command = false;
                break;
            }
            Err(_) if planner.run.is_some() => break,
            Err(error) => {
                tracing::debug!(
                    client = planner.connection.caller.address.id,
                    ?error,
                    "closing a connection"
                );
                planner.answer(|reply| reply.error(error.text()));
                planner.connection.is_closing = true;
                break;
            }
        };
        let (last_command, replies_start) = (
            planner.connection.traffic.last_command,
            planner.connection.output.bytes.len(),
        );
        let mut flow = match &request.inline {
            None => planner.request(&args),
            Some(words) => planner.request(&words.iter().map(Vec::as_slice).collect::<Vec<_>>()),
        };
        if flow != Flow::EndBefore {
            planned = (planned.0 + 1, planned.1 + request.len);
            if planner
                .connection
                .caller
                .modes
                .intersects(Modes::MUTED | Modes::FLEETING)
            {
                flow = planner.apply_modes(flow, replies_start);
            }
        } else if !planner.is_paused {
            planner.connection.traffic.last_command = last_command;
        }
        if planner.run.is_none() {
            (answered, checkpoint) = (planned, planner.connection.transaction.checkpoint());
        }
        if flow != Flow::GoOn {
            break;
        }
    }
    let (run, is_paused) = (planner.run, planner.is_paused);
    connection.traffic.commands += answered.0 as u64;
    input.consume(answered.1);
    connection.input = input;
    connection.activity = match run {
        Some(run) => {
            dispatch.end_run(run, &mut connection.session);
            Activity::Running {
                len: planned.1 - answered.1,
                commands: planned.0 - answered.0,
                checkpoint,
            }
        }
        None => {
            connection.transaction.commit();
            if is_paused {
                Activity::Paused {
                    since: scene.micros,
                }
            } else {
                Activity::Idle
            }
        }
    };
}

impl Planner<'_> {
    #[inline(always)]
    fn parse<'i>(
        &mut self,
        input: &'i [u8],
        args: &mut Vec<&'i [u8]>,
    ) -> Result<Option<Request>, ProtocolError> {
        let max_len = self.scene.settings.max_string_len();
        if self.standing == Standing::Anonymous {
            Parser::check_unauthenticated(input, max_len)?;
        }
        self.connection.parser.parse(input, max_len, args)
    }

    #[inline]
    fn request(&mut self, args: Args) -> Flow {
        if args.is_empty() {
            return Flow::GoOn;
        }
        let command = match self.scene.server.commands().resolve(args) {
            Ok(command) => command,
            Err(unresolved) => return self.unresolved(unresolved, args),
        };
        self.connection.traffic.last_command = Some(command);
        if self.standing != Standing::Unrestricted
            && !self.scene.permits(self.connection, command, args)
        {
            // A refusal is logged, so it must not be part of a run, which may be planned again.
            if self.run.is_some() {
                return Flow::EndBefore;
            } else if let Some(error) = self.scene.denial(self.connection, command, args) {
                return self.refuse(Some(command), error);
            }
        }
        if let Some(error) = self.objection(command) {
            return self.refuse(Some(command), error);
        }
        if self.is_impaired && self.must_pause(command) {
            self.is_paused = self.run.is_none();
            return Flow::EndBefore;
        }
        if self.scene.pressure != Pressure::None
            && let Some(flow) = self.under_pressure(command, args)
        {
            return flow;
        }
        match (command.role, self.connection.transaction.is_open()) {
            (Role::Ordinary | Role::Watch | Role::Unwatch, false) => self.single(command, args),
            (Role::Ordinary | Role::Unwatch, true) => {
                self.connection.transaction.queue(command, args);
                self.answer(|reply| reply.raw(b"+QUEUED\r\n"))
            }
            (Role::Multi | Role::Exec | Role::Discard, _) => self.steer(command, args),
            (Role::Abandon, _) if self.run.is_some() => Flow::EndBefore,
            (Role::Abandon, _) => {
                self.connection.transaction.close();
                self.single(command, args)
            }
            (Role::Watch, true) => self.fail(command, "ERR WATCH inside MULTI is not allowed"),
        }
    }

    /// MULTI, EXEC or DISCARD.
    fn steer(&mut self, command: &'static Command, args: Args) -> Flow {
        const DOOMED: &str = "EXECABORT Transaction discarded because of previous errors.";
        let transaction = &mut self.connection.transaction;
        let (flow, verdict) = match (command.role, transaction.is_open()) {
            (Role::Multi, false) => {
                transaction.open();
                (self.answer(Reply::ok), Verdict::Done(command))
            }
            (Role::Exec, true) if transaction.is_doomed() => (
                self.discard(|reply| reply.error(DOOMED)),
                Verdict::Failed(command, Error::new(DOOMED)),
            ),
            (Role::Exec, true) => (self.exec(), Verdict::Done(command)),
            (Role::Discard, true) => (self.discard(Reply::ok), Verdict::Done(command)),
            (role, _) => {
                self.show_to_monitors(command, args);
                return self.fail(
                    command,
                    match role {
                        Role::Multi => "ERR MULTI calls can not be nested",
                        Role::Exec => "ERR EXEC without MULTI",
                        _ => "ERR DISCARD without MULTI",
                    },
                );
            }
        };
        if flow != Flow::EndBefore {
            self.record(verdict);
            self.show_to_monitors(command, args);
        }
        flow
    }

    /// Unlike a refusal, this leaves the transaction as it is.
    #[cold]
    fn fail(&mut self, command: &'static Command, error: &'static str) -> Flow {
        self.record(Verdict::Failed(command, Error::new(error)));
        self.answer(|reply| reply.error(error))
    }

    #[inline]
    fn objection(&self, command: &Command) -> Option<Error> {
        let connection = &*self.connection;
        if connection.transaction.is_open() && command.flags.contains(Flags::NO_MULTI) {
            return Some(Error::new("ERR Command not allowed inside a transaction"));
        }
        if connection.caller.is_subscriber
            && connection.caller.protocol == Protocol::Resp2
            && !command.flags.contains(Flags::WHILE_SUBSCRIBED)
        {
            let allowed = "(P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET";
            return Some(
                format!(
                    "ERR Can't execute '{}': only {allowed} are allowed in this context",
                    command.name
                )
                .into(),
            );
        }
        self.is_impaired.then(|| self.impairment(command)).flatten()
    }

    /// EXEC waits if any command that it would run must.
    #[cold]
    fn must_pause(&self, command: &Command) -> bool {
        self.scene.settings.condition.pause.is_some_and(|pause| {
            let any_is_held = |queued: &[(&Command, Args)]| {
                queued.iter().any(|(command, _)| pause.holds(command))
            };
            pause.holds(command)
                || (command.role == Role::Exec
                    && self.connection.transaction.with_queued(any_is_held))
        })
    }

    /// Follows each command under CLIENT REPLY or CLIENT CACHING. A run is muted as a whole, so it
    /// ends where that could change.
    #[cold]
    fn apply_modes(&mut self, flow: Flow, replies_start: usize) -> Flow {
        let connection = &mut *self.connection;
        match &self.run {
            Some(run)
                if run.session.is_some() || connection.caller.modes.intersects(Modes::FLEETING) =>
            {
                return Flow::End;
            }
            Some(_) => {}
            None => {
                if connection.is_muted() {
                    connection.output.bytes.truncate(replies_start);
                }
                connection.age_modes();
            }
        }
        flow
    }

    /// EXEC is refused for any command that it would run.
    #[cold]
    fn impairment(&self, command: &Command) -> Option<Error> {
        let settings = self.scene.settings;
        let refusal = match command.role {
            Role::Exec => self.connection.transaction.with_queued(|queued| {
                queued
                    .iter()
                    .find_map(|(command, _)| settings.refusal(command))
            }),
            _ => settings.refusal(command),
        };
        let busy = self
            .busy
            .filter(|_| !command.flags.contains(Flags::ALLOW_BUSY));
        refusal.or(busy.map(Error::new))
    }

    /// Holds back or refuses a command that could add to the data. `None` if it may go ahead.
    #[cold]
    fn under_pressure(&mut self, command: &'static Command, args: Args) -> Option<Flow> {
        let Scene {
            server, pressure, ..
        } = self.scene;
        // Any script may turn out to write, and must then know the verdict.
        let is_concerned = |&(command, args): &(&Command, Args)| {
            command.needs_memory(server, args)
                || (pressure == Pressure::Undecided && command.flags.contains(Flags::SCRIPT))
        };
        let transaction = &self.connection.transaction;
        if !match command.role {
            Role::Exec => transaction.with_queued(|queued| queued.iter().any(is_concerned)),
            _ => is_concerned(&(command, args)),
        } {
            return None;
        }
        if pressure == Pressure::OutOfMemory {
            return Some(self.refuse(Some(command), Error::OUT_OF_MEMORY));
        }
        self.connection.wants_room = true;
        Some(Flow::EndBefore)
    }

    #[cold]
    fn unresolved(&mut self, unresolved: Unresolved, args: Args) -> Flow {
        // A web page can make a browser post commands to this port. Stop at the HTTP header.
        if [&b"post"[..], b"host:"]
            .iter()
            .any(|word| args[0].eq_ignore_ascii_case(word))
        {
            tracing::debug!(
                client = self.connection.caller.address.id,
                "dropping an HTTP request"
            );
            self.connection.cut_off();
            return Flow::End;
        }
        let command = match unresolved {
            Unresolved::Arity(command) => Some(command),
            _ => None,
        };
        self.connection.traffic.last_command = None;
        self.refuse(command, unresolved.error(args))
    }

    #[cold]
    fn refuse(&mut self, command: Option<&'static Command>, mut error: Error) -> Flow {
        let flow = if command.is_some_and(|command| command.role == Role::Exec) {
            let reason = error
                .as_ref()
                .strip_prefix(b"ERR ")
                .unwrap_or(error.as_ref());
            error = Error::join(&[b"EXECABORT Transaction discarded because of: ", reason]);
            self.discard(|reply| reply.error(&error))
        } else {
            self.connection.transaction.doom();
            self.answer(|reply| reply.error(&error))
        };
        if flow != Flow::EndBefore {
            self.record(Verdict::Rejected(command, error));
        }
        flow
    }

    /// Gives a reply that needs no shard.
    #[inline]
    fn answer(&mut self, write: impl FnOnce(&mut Reply)) -> Flow {
        match &self.run {
            Some(run) => self
                .dispatch
                .add_literal(run, self.connection.caller.protocol, write),
            None => self.connection.write(write),
        }
        Flow::GoOn
    }

    #[inline]
    fn single(&mut self, command: &'static Command, args: Args) -> Flow {
        if command.needs_no_shard(self.scene.server, args)
            && (command.role != Role::Unwatch || self.watched_shards().is_empty())
        {
            return self.execute_here(command, args);
        }
        let placement = self.place(command, args);
        let needs_loan = matches!(placement, Placement::Loan(_));
        if (needs_loan && self.run.is_some() && stands_alone(command))
            || !self.begin_unit(needs_loan)
        {
            return Flow::EndBefore;
        }
        let may_block = command.may_block(args);
        self.add(
            if may_block {
                Op::BlockingCommand(command)
            } else {
                Op::Command(command)
            },
            command,
            args,
            placement,
        );
        self.flow_after(may_block || changes_state(command))
    }

    fn exec(&mut self) -> Flow {
        let transaction = std::mem::take(&mut self.connection.transaction);
        let flow = transaction.with_queued(|queued| {
            let watched = self.watched_shards();
            let placements: Vec<_> = queued
                .iter()
                .map(|(command, args)| self.place(command, args))
                .collect();
            let needs_loan = placements
                .iter()
                .any(|placement| matches!(placement, Placement::Loan(_)));
            // Permissions may have changed since a command was queued, or may change before its turn.
            let is_denied = self.standing != Standing::Unrestricted
                && !queued
                    .iter()
                    .all(|(command, args)| self.scene.permits(self.connection, command, args));
            let rechecks = is_denied || queued.iter().any(|(command, _)| changes_state(command));
            let ends_run = rechecks || !watched.is_empty();
            if queued.is_empty() && watched.is_empty() {
                return self.answer(|reply| reply.array(0));
            } else if !self.begin_unit(needs_loan || ends_run) {
                return Flow::EndBefore;
            } else if ends_run {
                self.add_to_loan(Op::Exec(queued.len()), &[], watched);
            } else {
                self.answer(|reply| reply.array(queued.len()));
            }
            for (&(command, args), placement) in queued.iter().zip(placements) {
                if rechecks {
                    self.add_to_loan(Op::Authorize(command), &[], ShardSet::EMPTY);
                }
                self.add(Op::Command(command), command, args, placement);
            }
            self.flow_after(ends_run)
        });
        self.connection.transaction = transaction;
        if flow != Flow::EndBefore {
            self.connection.transaction.close();
        }
        flow
    }

    /// Ends the transaction and the watch, with this reply.
    fn discard(&mut self, write: impl FnOnce(&mut Reply)) -> Flow {
        let watched = self.watched_shards();
        if !watched.is_empty() {
            if !self.begin_unit(true) {
                return Flow::EndBefore;
            }
            self.add_to_loan(Op::Unwatch, &[], watched);
        }
        self.connection.transaction.close();
        self.answer(write);
        if watched.is_empty() {
            Flow::GoOn
        } else {
            Flow::End
        }
    }

    /// Runs a command that needs no shard, so it is answered even while all of them are busy.
    fn execute_here(&mut self, command: &'static Command, args: Args) -> Flow {
        let Some(session) = self.connection.session.take_if(|_| self.run.is_none()) else {
            return Flow::EndBefore;
        };
        let Scene {
            server,
            settings,
            micros,
            ..
        } = self.scene;
        let effects = &mut Effects::default();
        let grant = Grant {
            server,
            shards: &mut [],
            settings,
            micros,
            seed: micros,
            effects,
            logs_writes: false,
            pause: &|| {},
        };
        let mut ctx = Context::new(grant);
        ctx.attach(session);
        self.connection.publish(Some(self.input));
        let mut meter = Meter::default();
        meter.call(&mut ctx, command, args);
        self.connection
            .write(|reply| ctx.call(command, args, reply));
        meter.stop(&mut ctx);
        self.connection
            .restore_session(ctx.detach().expect("it was just attached"));
        self.standing = self.scene.standing(self.connection);
        self.show_to_monitors(command, args);
        Flow::GoOn
    }

    #[inline]
    fn place(&mut self, command: &Command, args: Args) -> Placement {
        let Scene {
            server,
            settings,
            home,
            ..
        } = self.scene;
        if let Reach::Split(merge) = command.reach
            && server.shard_count() > 1
            && let Some(piece_len) = command.piece_len(args).filter(|len| args.len() > len + 1)
            && !settings.observes_each_call()
        {
            return Placement::Pieces(piece_len, merge);
        }
        let footprint = command.footprint(server, settings, args);
        self.dispatch.is_sequenced |= footprint.publishes;
        let mut shards = footprint.shards;
        if command.role == Role::Unwatch {
            shards |= self.watched_shards();
        }
        if shards.is_empty() {
            shards = ShardSet::only(home);
        }
        match shards.single() {
            Some(shard) if !changes_state(command) => Placement::Shard(shard),
            _ => Placement::Loan(shards),
        }
    }

    /// False if the unit needs a loan and the run is a batch already.
    #[inline]
    fn begin_unit(&mut self, needs_loan: bool) -> bool {
        let run = self.run.get_or_insert_with(|| {
            self.dispatch
                .begin_run(self.key, self.connection.caller, needs_loan)
        });
        let in_loan = run.session.is_some();
        self.position = self.dispatch.begin_unit(in_loan);
        in_loan || !needs_loan
    }

    /// A subscriber's replies must take their exact place among its messages, one unit at a time.
    #[inline]
    fn flow_after(&mut self, ends_run: bool) -> Flow {
        self.dispatch.is_sequenced |= self.connection.caller.is_subscriber;
        if ends_run || self.connection.caller.is_subscriber {
            Flow::End
        } else {
            Flow::GoOn
        }
    }

    #[inline]
    fn add(&mut self, op: Op, command: &'static Command, args: Args, placement: Placement) {
        let in_loan = self.run.as_ref().is_some_and(|run| run.session.is_some());
        match placement {
            Placement::Shard(shard) if !in_loan => self.add_whole(shard, op, args),
            Placement::Pieces(piece_len, merge) if !in_loan => {
                self.add_pieces(command, args, piece_len, merge)
            }
            Placement::Shard(shard) => self.add_to_loan(op, args, ShardSet::only(shard)),
            Placement::Pieces(..) => {
                self.add_to_loan(
                    op,
                    args,
                    command
                        .footprint(self.scene.server, self.scene.settings, args)
                        .shards,
                );
            }
            Placement::Loan(shards) => {
                if let Some(run) = &mut self.run {
                    run.is_global |= command.flags.contains(Flags::GLOBAL);
                }
                self.add_to_loan(op, args, shards);
            }
        }
    }

    fn add_to_loan(&mut self, op: Op, args: Args, shards: ShardSet) {
        self.dispatch.borrowed |= shards;
        self.add_whole(self.dispatch.loan_lane(), op, args);
    }

    #[inline]
    fn add_whole(&mut self, lane: usize, op: Op, args: Args) {
        self.add_call(lane, op, args, &[], |call| {
            Some(Step::Replies {
                lane,
                calls: call..call + 1,
            })
        });
    }

    fn add_pieces(
        &mut self,
        command: &'static Command,
        args: Args,
        piece_len: usize,
        merge: Merge,
    ) {
        let (name, rest) = args.split_at(1);
        match merge {
            Merge::Array => _ = self.answer(|reply| reply.array(rest.len() / piece_len)),
            Merge::Ok => _ = self.answer(Reply::ok),
            Merge::Sum => {}
        }
        let mut op = Op::Command(command);
        for piece in rest.chunks(piece_len) {
            let lane = self.scene.server.shard_of(piece[0]);
            self.add_call(lane, op, name, piece, |call| match merge {
                Merge::Array => Some(Step::Element { lane, call }),
                Merge::Sum => Some(Step::Addend { lane, call }),
                Merge::Ok => None,
            });
            op = Op::Piece(command);
        }
        if let (Merge::Sum, Some(run)) = (merge, &self.run) {
            self.dispatch.add_step(run, Step::Total);
        }
    }

    #[inline]
    fn add_call(
        &mut self,
        lane: usize,
        op: Op,
        name: Args,
        rest: Args,
        step: impl FnOnce(usize) -> Option<Step>,
    ) {
        let run = self.run.as_mut().expect("a unit has begun");
        let call = Call {
            op,
            args: 0..0,
            caller: self.connection.caller,
            position: self.position,
        };
        self.position.call += 1;
        if let Some(step) = step(self.dispatch.add_call(run, lane, call, name, rest)) {
            self.dispatch.add_step(run, step);
        }
    }

    fn watched_shards(&self) -> ShardSet {
        self.connection
            .session
            .as_ref()
            .map_or(ShardSet::EMPTY, |session| session.watched_shards())
    }
}

#[inline]
fn changes_state(command: &Command) -> bool {
    command.flags.intersects(Flags::SESSION | Flags::GLOBAL)
}

/// Such a command may end the process, and a run's writes reach the log only when the run ends.
#[inline]
fn stands_alone(command: &Command) -> bool {
    command.flags.contains(Flags::NO_MULTI | Flags::GLOBAL)
}
