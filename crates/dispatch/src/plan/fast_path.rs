//! A short cut for the commands that most pipelines consist of.
//!
//! A *plain* command has one key, and needs nothing of planning but that key's shard. It is
//! planned to the same call as it would be otherwise.

use slotwise_engine::{Args, Command, Flags, Modes};
use slotwise_resp::{Request, RequestPrefix};

use super::{MAX_RUN_BYTES, Planner};
use crate::part::Op;

#[derive(Clone, Copy)]
pub(super) struct FastCommand {
    command: &'static Command,
    /// Which argument the key is.
    key: usize,
}

impl FastCommand {
    #[inline(always)]
    pub(super) fn of(command: &'static Command) -> Option<Self> {
        let key =
            command.confining_index().filter(|_| !command.flags.intersects(Flags::SPECIAL))?;
        Some(Self { command, key })
    }
}

impl<'a> Planner<'a> {
    /// The command must have been admitted, and the run be no loan.
    #[inline(always)]
    pub(super) fn add_fast(&mut self, FastCommand { command, key }: FastCommand, args: Args) {
        self.begin_unit(false);
        self.add_whole(self.context.server.shard_of(args[key]), Op::Command(command), args);
    }

    /// Whether a plain command has just been planned, and nothing could refuse or mute another.
    #[inline]
    pub(super) fn is_in_fast_stretch(&mut self) -> bool {
        std::mem::take(&mut self.was_fast)
            && self.admits_all()
            && !self.connection.caller.modes.intersects(Modes::MUTED | Modes::FLEETING)
    }

    /// Goes on from the commands and bytes that are `planned`, while the commands are plain.
    #[inline(never)]
    pub(super) fn plan_fast_stretch(
        &mut self,
        mut planned: (usize, usize),
        (max_commands, max_len): (usize, usize),
        args: &mut Vec<&'a [u8]>,
    ) -> (usize, usize) {
        let (source, commands) = (self.source, self.context.server.commands());
        let has_room = |(count, len)| count < max_commands && len < MAX_RUN_BYTES;
        while has_room(planned)
            && let rest = &source[planned.1..]
            && let Ok(Some(Request { len, inline: None })) =
                self.connection.parser.parse(rest, max_len, args)
            && !args.is_empty()
            && let Some(fast) = commands.resolve(args).ok().and_then(FastCommand::of)
        {
            self.connection.traffic.last_command = Some(fast.command);
            self.add_fast(fast, args);
            planned = (planned.0 + 1, planned.1 + len);
            // A key further back may follow a subcommand, which the opening leaves out.
            if let Some(prefix) = RequestPrefix::of(rest, max_len).filter(|_| fast.key == 1) {
                while has_room(planned)
                    && let Some(len) = prefix.parse(&source[planned.1..], args)
                {
                    self.add_fast(fast, args);
                    planned = (planned.0 + 1, planned.1 + len);
                }
            }
        }
        planned
    }
}
