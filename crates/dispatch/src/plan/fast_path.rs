//! A short cut for the commands that most pipelines consist of.
//!
//! A command takes the *fast path* if it has one key, and needs nothing of planning but that key's
//! shard. It is planned to the same call as on the full path.

use slotwise_engine::{Args, Command, Flags};
use slotwise_resp::{Request, RequestPrefix};

use super::{Planner, Progress};
use crate::input::MIN_BIG_REQUEST;
use crate::part::{Mode, Op};

#[derive(Clone, Copy)]
pub(super) struct FastCommand {
    pub(super) command: &'static Command,
    /// Which argument the key is.
    pub(super) key: usize,
    pub(super) writes: bool,
    pub(super) has_pinner: bool,
}

impl FastCommand {
    #[inline(always)]
    fn of(command: &'static Command) -> Option<Self> {
        let key =
            command.confining_index().filter(|_| !command.flags.intersects(Flags::SPECIAL))?;
        let writes = command.flags.contains(Flags::WRITE);
        Some(Self { command, key, writes, has_pinner: command.has_pinner() })
    }
}

#[inline(always)]
pub(super) fn is_fast(command: &'static Command) -> bool {
    FastCommand::of(command).is_some()
}

impl<'a> Planner<'a> {
    /// Plans a command that has been admitted. False if it must take the full path.
    #[inline(always)]
    pub(super) fn try_fast_path(&mut self, command: &'static Command, args: Args) -> bool {
        FastCommand::of(command).is_some_and(|fast| !self.is_in_loan() && self.add_fast(fast, args))
    }

    /// False for a write that may wake a client who needs other shards, for a call that may wait for the disk,
    /// and for one that a cluster may redirect.
    #[inline(always)]
    pub(super) fn add_fast(&mut self, fast: FastCommand, args: Args) -> bool {
        let FastCommand { command, key, writes, has_pinner } = fast;
        let location = self.context.server.locate(args[key]);
        if (writes && self.context.waited_keys.may_have(location.slot))
            || self.slots.is_some_and(|map| !map.is_settled(location.slot))
            || (has_pinner && self.may_postpone(command, args))
        {
            return false;
        }
        self.begin_unit(Mode::Batch);
        self.add_whole(location.shard, Op::Command(command), args);
        if self.notes_slots {
            self.dispatch.part(location.shard).note_slot(location.slot);
        }
        true
    }

    /// Whether a transaction of fast commands would need no loan.
    #[inline]
    pub(super) fn admits_fast_transaction(&self) -> bool {
        !self.is_in_loan()
            && self.context.waited_keys.is_empty()
            && self.watched_shards().is_empty()
    }

    /// Adds such a transaction to the unit that has begun.
    #[inline]
    pub(super) fn add_fast_transaction(&mut self, queued: &[(&'static Command, Args)]) {
        self.answer_exec(queued.len());
        for &(command, args) in queued {
            let key = command.confining_key(args).expect("a fast command has one");
            self.add_whole(self.context.server.shard_of(key), Op::Command(command), args);
        }
    }

    /// Whether a command has just taken the fast path, and nothing could refuse or mute another.
    #[inline]
    pub(super) fn is_in_fast_stretch(&mut self) -> bool {
        std::mem::take(&mut self.was_fast) && self.admits_stretch()
    }

    #[inline]
    pub(super) fn admits_stretch(&self) -> bool {
        self.admits_all() && !self.has_modes()
    }

    /// Goes on from the input that is `planned`, for as long as the commands can take the fast path.
    #[inline(never)]
    pub(super) fn plan_fast_stretch(
        &mut self,
        mut planned: Progress,
        args: &mut Vec<&'a [u8]>,
    ) -> Progress {
        let (source, commands, max_len) =
            (self.source, self.context.server.commands(), self.max_len);
        while self.has_room(planned)
            && let rest = &source[planned.bytes..]
            && let Ok(Some(Request { len: len @ ..MIN_BIG_REQUEST, inline: None })) =
                self.connection.parser.parse(rest, max_len, args)
            && !args.is_empty()
            && let Some(fast) = commands.resolve_unrenamed(args).ok().and_then(FastCommand::of)
            && self.add_fast(fast, args)
        {
            self.connection.traffic.last_command = Some(fast.command);
            planned.add(len);
            // A key further back may follow a subcommand, which the prefix leaves out.
            if let Some(prefix) = RequestPrefix::of(rest, max_len).filter(|_| fast.key == 1) {
                while self.has_room(planned)
                    && let Some(len) = prefix.parse(&source[planned.bytes..], args)
                    && self.add_fast(fast, args)
                {
                    planned.add(len);
                }
            }
        }
        planned
    }
}
