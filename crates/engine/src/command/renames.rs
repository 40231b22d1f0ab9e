//! `rename-command`.
//!
//! A renamed command leaves the table's slots, so only a request that the slots do not resolve
//! pays for renames. Such a request gets the command's own name back before it runs. Handlers, the
//! AOF and replicas thus never see a new name.

use super::table::resolve_within;
use crate::{Args, Command, CommandTable, Unresolved};

pub(super) struct Renamed {
    command: &'static Command,
    /// `None` if clients cannot call the command at all.
    new_name: Option<Box<[u8]>>,
}

impl CommandTable {
    /// Gives the command that clients now call `name` a new name, or with an empty one, none.
    pub fn rename(&mut self, name: &[u8], new_name: &[u8]) -> Result<(), &'static str> {
        let command = self.get_for_client(name).ok_or("no such command")?;
        if self.get_for_client(new_name).is_some_and(|other| other.name != command.name) {
            return Err("another command has the new name");
        }
        self.renamed.retain(|renamed| renamed.command.name != command.name);
        self.renamed
            .push(Renamed { command, new_name: (!new_name.is_empty()).then(|| new_name.into()) });
        self.fill_slots();
        Ok(())
    }

    /// The top-level command that a client or a script means by `name`.
    pub fn get_for_client(&self, name: &[u8]) -> Option<&'static Command> {
        self.get_unrenamed(name).or_else(|| self.renamed_to(name))
    }

    /// Whether clients have a name for a command or subcommand.
    pub(crate) fn is_callable(&self, command: &Command) -> bool {
        let container = command.name.split('|').next();
        !self.renamed.iter().any(|it| it.new_name.is_none() && Some(it.command.name) == container)
    }

    #[cold]
    pub(super) fn renamed_from(&self, name: &[u8]) -> Option<&'static Command> {
        let mut commands = self.renamed.iter().map(|renamed| renamed.command);
        commands.find(|command| command.name.as_bytes().eq_ignore_ascii_case(name))
    }

    #[cold]
    pub(super) fn renamed_to(&self, name: &[u8]) -> Option<&'static Command> {
        let is_it = |new_name: &[u8]| new_name.eq_ignore_ascii_case(name);
        let found = self.renamed.iter().find(|it| it.new_name.as_deref().is_some_and(is_it));
        found.map(|renamed| renamed.command)
    }

    /// As [`resolve`](Self::resolve), but knows a renamed command by neither of its names.
    #[inline(always)]
    pub fn resolve_unrenamed(&self, args: Args) -> Result<&'static Command, Unresolved> {
        resolve_within(self.get_unrenamed(args[0]), args)
    }

    /// A request for a renamed command, with the command's own name in front. The AOF and a primary
    /// are `trusted` with both names, since Redis propagates a command as it was called.
    #[cold]
    pub fn undo_rename<'a>(&self, args: Args<'a>, trusted: bool) -> Option<Vec<&'a [u8]>> {
        let by_own_name = self.renamed_from(args[0]).filter(|_| trusted);
        let command = by_own_name.or_else(|| self.renamed_to(args[0]))?;
        Some([&[command.name.as_bytes()], &args[1..]].concat())
    }
}
