//! The fast path for a pipeline of scripts that each have one key, and are proven to keep to it.

use slotwise_engine::{Args, Command, Flags};
use slotwise_resp::{Request, RequestPrefix};

use super::fast_path::FastCommand;
use super::{PlanContext, Planner, Progress};
use crate::input::MIN_BIG_REQUEST;

/// The key follows the script and the number of keys.
const KEY: usize = 3;

#[inline(always)]
fn has_one_key(args: Args) -> bool {
    args.len() > KEY && args[KEY - 1] == b"1"
}

impl<'a> Planner<'a> {
    /// Whether the call that has just been planned, with these arguments, suggests that such scripts follow.
    #[inline(always)]
    pub(super) fn expects_scripts(&self, args: Args) -> bool {
        let last = self.connection.traffic.last_command;
        last.is_some_and(|command| command.flags.contains(Flags::SCRIPT))
            && has_one_key(args)
            && !self.is_in_loan()
            && self.admits_stretch()
    }

    /// Goes on from the input that is `planned`. Consecutive calls of one script look its reach up once.
    #[inline(never)]
    pub(super) fn plan_scripts(
        &mut self,
        mut planned: Progress,
        args: &mut Vec<&'a [u8]>,
    ) -> Progress {
        let (PlanContext { server, shared, .. }, source) = (self.context, self.source);
        while self.has_room(planned)
            && let rest = &source[planned.bytes..]
            && let Ok(Some(Request { len: len @ ..MIN_BIG_REQUEST, inline: None })) =
                self.connection.parser.parse(rest, self.max_len, args)
            && has_one_key(args)
            && let Ok(command) = server.commands().resolve_unrenamed(args)
            && command.is_confined_script(server, shared, args)
            && self.add_fast(as_fast(command), args)
        {
            self.connection.traffic.last_command = Some(command);
            planned.add(len);
            let (script, fast) = (args[1], as_fast(command));
            if let Some(prefix) = RequestPrefix::of(rest, self.max_len) {
                while self.has_room(planned)
                    && let Some(len) = prefix.parse(&source[planned.bytes..], args)
                    && args[1] == script
                    && has_one_key(args)
                    && self.add_fast(fast, args)
                {
                    planned.add(len);
                }
            }
        }
        planned
    }
}

#[inline(always)]
fn as_fast(command: &'static Command) -> FastCommand {
    FastCommand { command, key: KEY, writes: true, has_pinner: command.has_pinner() }
}
