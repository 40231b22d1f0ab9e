//! One request: finding its command, and choosing the way to plan it.

use slotwise_engine::{Args, Command, Modes, TransactionRole, Unresolved};

use super::{Flow, Planner};

impl Planner<'_> {
    #[cold]
    pub(super) fn inline_request(&mut self, words: Vec<Vec<u8>>) -> Flow {
        self.request(&words.iter().map(Vec::as_slice).collect::<Vec<_>>())
    }

    #[inline(always)]
    pub(super) fn request(&mut self, args: Args) -> Flow {
        if args.is_empty() {
            return Flow::GoOn;
        }
        match self.context.server.commands().resolve_unrenamed(args) {
            Ok(command) => self.command(command, args),
            Err(unresolved) => self.renamed_or_unresolved(unresolved, args),
        }
    }

    #[cold]
    #[inline(never)]
    fn renamed_or_unresolved(&mut self, unresolved: Unresolved, args: Args) -> Flow {
        let commands = self.context.server.commands();
        let Some(args) = commands.undo_rename(args, self.connection.caller.is_replay()) else {
            return self.unresolved(unresolved, args);
        };
        match commands.resolve(&args) {
            Ok(command) => self.command(command, &args),
            Err(unresolved) => self.unresolved(unresolved, &args),
        }
    }

    #[inline(always)]
    fn command(&mut self, command: &'static Command, args: Args) -> Flow {
        self.connection.traffic.last_command = Some(command);
        if (!self.admits_all() || self.slots.is_some())
            && let Some(flow) = self.screen(command, args)
        {
            return flow;
        }
        match (command.role, self.connection.transaction.is_open()) {
            (TransactionRole::Ordinary, false) if self.try_fast_path(command, args) => {
                self.was_fast = true;
                self.flow_after(false)
            }
            (
                TransactionRole::Ordinary | TransactionRole::Watch | TransactionRole::Unwatch,
                false,
            ) => self.single(command, args),
            (TransactionRole::Ordinary, true) if self.is_in_open_slot => {
                self.queue_in_open_slot(command, args)
            }
            (TransactionRole::Ordinary | TransactionRole::Unwatch, true) => {
                self.connection.transaction.queue(command, self.source, &self.dispatch.blobs, args);
                self.answer(|reply| reply.raw(b"+QUEUED\r\n"))
            }
            (TransactionRole::Multi | TransactionRole::Exec | TransactionRole::Discard, _) => {
                self.control_transaction(command, args)
            }
            (TransactionRole::Abandon, _) if self.run.is_some() => Flow::EndBefore,
            (TransactionRole::Abandon, _) => {
                self.connection.transaction.close();
                self.single(command, args)
            }
            (TransactionRole::Watch, true) => {
                self.fail(command, "ERR WATCH inside MULTI is not allowed")
            }
        }
    }

    /// Whether [`apply_modes`](Self::apply_modes) must follow each command, which rules out the short cuts.
    #[inline(always)]
    pub(super) fn has_modes(&self) -> bool {
        self.connection.caller.modes.intersects(Modes::MUTED | Modes::FLEETING)
    }

    /// Follows each command under CLIENT REPLY, CLIENT CACHING or ASKING. A run is muted as a whole, so it
    /// ends where that could change.
    #[cold]
    pub(super) fn apply_modes(&mut self, flow: Flow, replies_start: usize) -> Flow {
        let connection = &mut *self.connection;
        match &self.run {
            Some(run)
                if run.loan.is_some() || connection.caller.modes.intersects(Modes::FLEETING) =>
            {
                return Flow::End;
            }
            Some(_) => {}
            None => {
                if connection.is_muted() {
                    connection.output.rope.truncate(replies_start);
                }
                connection.age_modes();
            }
        }
        flow
    }
}
