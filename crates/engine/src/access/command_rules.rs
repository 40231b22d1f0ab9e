//! The commands that a selector allows: the rules as written, for showing, and their sum, for checking.

use ahash::HashSet;
use bitflags::Flags as _;

use super::user::{SYNTAX, is_word};
use crate::{Acl, Args, Command, CommandTable};

const UNKNOWN: &str = "Unknown command or category name in ACL";

/// All of Redis's commands. Rules written for Redis may name those that are missing here, to no effect.
const REDIS_COMMANDS: &str = include_str!("redis_commands.txt");

#[derive(Clone)]
pub(super) struct CommandRules {
    /// Whether the rules start from `+@all` or from `-@all`.
    base: bool,
    /// For each rule, whether it allows or denies, and what it names in lower case.
    written: Vec<(bool, Vec<u8>)>,
    /// The commands for which the opposite of `base` holds.
    exceptions: HashSet<&'static str>,
    /// Commands that are allowed only with a certain first argument.
    first_arguments: Vec<(&'static str, Box<[u8]>)>,
}

impl CommandRules {
    pub(super) fn starting_from(base: bool) -> Self {
        Self {
            base,
            written: Vec::new(),
            exceptions: HashSet::default(),
            first_arguments: Vec::new(),
        }
    }

    pub(super) fn allow_all(&self) -> bool {
        self.base && self.exceptions.is_empty()
    }

    pub(super) fn allow(&self, command: &Command, args: Args) -> bool {
        let matches = |(name, first): &(&str, Box<[u8]>)| {
            *name == command.name && args.get(1).is_some_and(|arg| arg.eq_ignore_ascii_case(first))
        };
        self.base != self.exceptions.contains(command.name)
            || self.first_arguments.iter().any(matches)
    }

    /// `name` is `@category`, `command`, `command|subcommand` or `command|first-argument`.
    pub(super) fn apply(
        &mut self,
        allows: bool,
        name: &[u8],
        table: &CommandTable,
    ) -> Result<(), &'static str> {
        let name = name.to_ascii_lowercase();
        if let Some(category) = name.strip_prefix(b"@") {
            table
                .in_category(category)
                .ok_or(UNKNOWN)?
                .for_each(|command| self.set(command, allows));
        } else if let Some(command) = find(table, &name) {
            self.set(command, allows);
        } else if !REDIS_COMMANDS.lines().any(|known| known.as_bytes().eq_ignore_ascii_case(&name))
        {
            let bar = memchr::memrchr(b'|', &name).filter(|_| allows).ok_or(UNKNOWN)?;
            self.allow_first_argument(&name[..bar], &name[bar + 1..], table)?;
        }
        // A rule makes earlier ones for the same name, and for its subcommands, pointless.
        self.written
            .retain(|(_, earlier)| !matches!(earlier.strip_prefix(&*name), Some([] | [b'|', ..])));
        self.written.push((allows, name));
        Ok(())
    }

    fn allow_first_argument(
        &mut self,
        name: &[u8],
        first: &[u8],
        table: &CommandTable,
    ) -> Result<(), &'static str> {
        let command = find(table, name);
        if command.is_none() && name != b"debug" {
            return Err(UNKNOWN);
        } else if name.contains(&b'|') {
            return Err("Allowing first-arg of a subcommand is not supported");
        } else if first.is_empty() || !is_word(first) {
            return Err(SYNTAX);
        } else if command.is_some_and(|command| !command.subcommands.is_empty()) {
            return Err(UNKNOWN);
        }
        if let Some(entry) = command.map(|command| (command.name, first.into()))
            && !self.first_arguments.contains(&entry)
        {
            self.first_arguments.push(entry);
        }
        Ok(())
    }

    fn set(&mut self, command: &Command, allows: bool) {
        self.first_arguments.retain(|(name, _)| *name != command.name);
        for command in std::iter::once(command).chain(command.subcommands) {
            if allows == self.base {
                self.exceptions.remove(command.name);
            } else {
                self.exceptions.insert(command.name);
            }
        }
    }

    pub(super) fn describe(&self) -> Vec<u8> {
        let mut text = Vec::from(if self.base { "+@all" } else { "-@all" });
        for (allows, name) in &self.written {
            text.extend(if *allows { b" +" } else { b" -" });
            text.extend(name);
        }
        text
    }
}

fn find(table: &CommandTable, name: &[u8]) -> Option<&'static Command> {
    let mut parts = name.split(|&byte| byte == b'|');
    let command = table.get(parts.next()?)?;
    parts.try_fold(command, |command, part| command.subcommand(part))
}

impl Acl {
    fn named(name: &[u8]) -> Option<Self> {
        let mut categories = Self::FLAGS.iter();
        let found =
            categories.find(|category| category.name().as_bytes().eq_ignore_ascii_case(name));
        found.map(|category| *category.value())
    }
}

impl CommandTable {
    /// The engine's categories, and then those of modules.
    pub(crate) fn categories(&self) -> impl Iterator<Item = &'static str> {
        let mut seen = HashSet::default();
        let added = self.families.iter().filter_map(|family| family.category);
        let own = Acl::FLAGS.iter().map(bitflags::Flag::name);
        own.chain(added.filter(move |&name| seen.insert(name)))
    }

    /// The commands in a category. `None` if there is no such category.
    pub(crate) fn in_category(
        &self,
        name: &[u8],
    ) -> Option<impl Iterator<Item = &'static Command> + use<'_>> {
        let own = Acl::named(name);
        let name = self.categories().find(|known| known.as_bytes().eq_ignore_ascii_case(name))?;
        let members = self.all().filter(move |(family, command)| match own {
            Some(category) => command.categories(family).contains(category),
            None => family.category == Some(name),
        });
        Some(members.map(|(_, command)| command))
    }
}
