//! Families of commands, and finding a command by its name.

use std::any::Any;

use parking_lot::RwLock;
use slotwise_config::Settings;

use super::renames::Renamed;
use super::syntax;
use crate::metrics::Metrics;
use crate::module::Module;
use crate::module::c_module::CModules;
use crate::rdb::{Libraries, SnapshotField};
use crate::{Acl, Args, Command, Context, Error, GlobalContext, Info, Server};

/// The commands of one type or topic.
pub struct Family {
    /// The group that COMMAND DOCS shows.
    pub(crate) group: &'static str,
    pub(crate) acl: Acl,
    /// An ACL category that the engine does not know.
    pub(crate) category: Option<&'static str>,
    pub(crate) commands: &'static [Command],
    pub(crate) state: Option<fn() -> Box<dyn Any + Send + Sync>>,
    pub(crate) info: Option<fn(&Context, &mut Info)>,
    pub(crate) metrics: Option<fn(&Server, &Settings, &mut Metrics)>,
    pub(crate) after_flushall: Option<fn(&mut GlobalContext)>,
    pub(crate) after_flush: Option<fn(&mut GlobalContext, u16)>,
    pub(crate) after_swap: Option<fn(&mut GlobalContext, [u16; 2])>,
    pub(crate) after_resetstat: Option<fn(&Context)>,
    pub(crate) libraries: Option<Libraries>,
    pub(crate) internal_secret: Option<fn(&Server) -> [u8; 40]>,
    pub(crate) snapshot_field: Option<&'static SnapshotField>,
}

impl Family {
    pub const fn new(group: &'static str, acl: Acl, commands: &'static [Command]) -> Self {
        Self {
            group,
            acl,
            category: None,
            commands,
            state: None,
            info: None,
            metrics: None,
            after_flushall: None,
            after_flush: None,
            after_swap: None,
            after_resetstat: None,
            libraries: None,
            internal_secret: None,
            snapshot_field: None,
        }
    }

    /// A [`Module`]'s family. Its commands make up an ACL `category`, named in lower case, unless
    /// that is empty.
    pub const fn of_module(category: &'static str, commands: &'static [Command]) -> Self {
        let category = if category.is_empty() { None } else { Some(category) };
        Self { category, ..Self::new("module", Acl::empty(), commands) }
    }

    /// Gives each server one `T`, which [`Server::state`](crate::Server::state) finds.
    pub const fn state<T: Any + Default + Send + Sync>(self) -> Self {
        Self { state: Some(|| Box::new(T::default())), ..self }
    }

    /// Has FLUSHALL call `act` once the databases are empty.
    pub const fn after_flushall(self, act: fn(&mut GlobalContext)) -> Self {
        Self { after_flushall: Some(act), ..self }
    }

    /// Has `act` called with each database that is emptied, by a command or ahead of a load.
    pub const fn after_flush(self, act: fn(&mut GlobalContext, u16)) -> Self {
        Self { after_flush: Some(act), ..self }
    }

    /// Has SWAPDB call `act` once two different databases have changed places.
    pub const fn after_swap(self, act: fn(&mut GlobalContext, [u16; 2])) -> Self {
        Self { after_swap: Some(act), ..self }
    }

    /// Has CONFIG RESETSTAT call `act`.
    pub const fn after_resetstat(self, act: fn(&Context)) -> Self {
        Self { after_resetstat: Some(act), ..self }
    }

    /// Makes this the family whose function libraries go into snapshots.
    pub const fn libraries(self, libraries: Libraries) -> Self {
        Self { libraries: Some(libraries), ..self }
    }

    /// Makes this the family that knows the secret with which a cluster's nodes log in.
    pub const fn internal_secret(self, secret: fn(&Server) -> [u8; 40]) -> Self {
        Self { internal_secret: Some(secret), ..self }
    }

    /// Adds an auxiliary field to snapshots, other than the AOF's base.
    pub const fn snapshot_field(self, field: &'static SnapshotField) -> Self {
        Self { snapshot_field: Some(field), ..self }
    }

    /// Adds fields to INFO. The context holds all shards.
    pub const fn info(self, report: fn(&Context, &mut Info)) -> Self {
        Self { info: Some(report), ..self }
    }

    /// Adds series to a scrape. No shard is held, and commands may be running.
    pub const fn metrics(self, report: fn(&Server, &Settings, &mut Metrics)) -> Self {
        Self { metrics: Some(report), ..self }
    }
}

pub struct CommandTable {
    /// The modules' families are among these.
    pub(crate) families: Vec<&'static Family>,
    pub(crate) modules: Vec<&'static Module>,
    pub(crate) c_modules: RwLock<CModules>,
    pub(super) renamed: Vec<Renamed>,
    /// The commands that are not renamed. Open addressing, by [`prefix`].
    slots: Box<[Option<(u64, &'static Command)>; SLOTS]>,
}

/// Sparse enough that a lookup rarely takes a second probe.
const SLOTS: usize = 2048;
/// How much of a client's text an error quotes.
const MAX_QUOTED: usize = 128;

/// Why a request names no command that can run.
#[derive(Clone, Copy)]
pub enum Unresolved {
    Command,
    Subcommand(&'static Command),
    Arity(&'static Command),
}

/// A name's first eight bytes in lower case, which is all of most names. Shorter ones have some
/// bytes twice, so it tells names apart only if they have the same length.
#[inline(always)]
fn prefix(name: &[u8]) -> u64 {
    let head = &name[..name.len().min(8)];
    let half = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes));
    let word = match (head.first_chunk().zip(head.last_chunk()), head) {
        (Some((first, last)), _) => half(first) | half(last) << 32,
        (None, []) => 0,
        (None, _) => half(&[head[0], head[head.len() / 2], head[head.len() - 1], 0]),
    };
    // All eight at once: the additions carry into a byte's top bit from `A` on, and from past `Z` on.
    let each = |byte| u64::from_le_bytes([byte; 8]);
    let low = word & each(0x7f);
    let is_upper = (low + each(0x80 - b'A')) & !(low + each(0x7f - b'Z')) & !word & each(0x80);
    word | is_upper >> 2
}

#[inline(always)]
fn first_probe(prefix: u64, len: usize) -> usize {
    ((prefix ^ len as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOTS.ilog2()))
        as usize
}

fn probes(prefix: u64, len: usize) -> impl Iterator<Item = usize> {
    (first_probe(prefix, len)..).take(SLOTS).map(|slot| slot % SLOTS)
}

impl CommandTable {
    /// # Panics
    /// If two commands share a name, or one's syntax line is malformed.
    pub fn new(families: impl IntoIterator<Item = &'static Family>) -> Self {
        let mut table = Self {
            families: families.into_iter().collect(),
            modules: Vec::new(),
            c_modules: RwLock::default(),
            renamed: Vec::new(),
            slots: Box::new([None; SLOTS]),
        };
        table.fill_slots();
        for (_, Command { name, syntax, .. }) in table.all() {
            assert!(syntax::parse(syntax).is_some(), "{name}'s syntax line is malformed");
        }
        table
    }

    pub(super) fn fill_slots(&mut self) {
        self.slots.fill(None);
        for command in self.families.iter().flat_map(|family| family.commands) {
            let name = command.name.as_bytes();
            assert!(self.get_unrenamed(name).is_none(), "{} is declared twice", command.name);
            if self.renamed_from(name).is_none() {
                let free =
                    probes(prefix(name), name.len()).find(|&slot| self.slots[slot].is_none());
                self.slots[free.expect("the table has room")] = Some((prefix(name), command));
            }
        }
    }

    /// This table, and the commands and types of more modules.
    ///
    /// # Panics
    /// As [`new`](Self::new).
    pub fn with_modules(&self, modules: &[&'static Module]) -> Self {
        let added = modules.iter().flat_map(|module| module.families);
        let table = Self::new(self.families.iter().chain(added).copied());
        Self { modules: [&self.modules, modules].concat(), ..table }
    }

    /// A top-level command, by its own name in any letter case.
    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&'static Command> {
        self.get_unrenamed(name).or_else(|| self.renamed_from(name))
    }

    #[inline(always)]
    pub(super) fn get_unrenamed(&self, name: &[u8]) -> Option<&'static Command> {
        let wanted = prefix(name);
        match self.slots[first_probe(wanted, name.len())] {
            Some((prefix, command))
                if prefix == wanted && name.len() <= 8 && command.name.len() == name.len() =>
            {
                Some(command)
            }
            _ => self.search(name, wanted),
        }
    }

    #[inline(never)]
    fn search(&self, name: &[u8], wanted: u64) -> Option<&'static Command> {
        probes(wanted, name.len())
            .map_while(|slot| self.slots[slot])
            .find_map(|(prefix, command)| {
                let found = prefix == wanted
                    && command.name.len() == name.len()
                    && (name.len() <= 8 || command.name.as_bytes().eq_ignore_ascii_case(name));
                found.then_some(command)
            })
            .or_else(|| self.c_module_command(name))
    }

    /// The top-level commands, each with its family.
    pub(crate) fn top_level(&self) -> impl Iterator<Item = (&'static Family, &'static Command)> {
        let c_modules = self.c_modules.read().families();
        (self.families.iter().copied().chain(c_modules))
            .flat_map(|family| family.commands.iter().map(move |command| (family, command)))
    }

    /// Every command, followed by its subcommands.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&'static Family, &'static Command)> {
        self.top_level().flat_map(|(family, command)| {
            std::iter::once(command)
                .chain(command.subcommands)
                .map(move |command| (family, command))
        })
    }

    /// The command or subcommand that a request with at least one argument calls. A renamed command
    /// is known by both names, so a client's request must go through
    /// [`resolve_unrenamed`](Self::resolve_unrenamed) instead.
    #[inline]
    pub fn resolve(&self, args: Args) -> Result<&'static Command, Unresolved> {
        resolve_within(self.get(args[0]).or_else(|| self.renamed_to(args[0])), args)
    }
}

/// Goes on from the top-level command that a request names.
#[inline(always)]
pub(super) fn resolve_within(
    named: Option<&'static Command>,
    args: Args,
) -> Result<&'static Command, Unresolved> {
    let mut command = named.ok_or(Unresolved::Command)?;
    if !command.subcommands.is_empty() && args.len() > 1 {
        command = command.subcommand(args[1]).ok_or(Unresolved::Subcommand(command))?;
    }
    if command.accepts(args.len()) { Ok(command) } else { Err(Unresolved::Arity(command)) }
}

impl Command {
    pub fn subcommand(&self, name: &[u8]) -> Option<&'static Self> {
        self.subcommands
            .iter()
            .find(|sub| sub.name.as_bytes()[self.name.len() + 1..].eq_ignore_ascii_case(name))
    }
}

impl Unresolved {
    pub fn error(self, args: Args) -> Error {
        match self {
            Self::Arity(command) => Error::wrong_arity(command.name),
            Self::Subcommand(container) => {
                let name = container.name.to_uppercase();
                Error::join(&[
                    b"ERR unknown subcommand '",
                    clip(args[1], MAX_QUOTED),
                    b"'. Try ",
                    name.as_bytes(),
                    b" HELP.",
                ])
            }
            Self::Command => {
                let mut quoted = Vec::new();
                for arg in &args[1..] {
                    let Some(room @ 1..) = MAX_QUOTED.checked_sub(quoted.len()) else {
                        break;
                    };
                    quoted.extend([b"'", clip(arg, room), b"' "].concat());
                }
                let lead: &[u8] =
                    if quoted.is_empty() { b"" } else { b", with args beginning with: " };
                Error::join(&[
                    b"ERR unknown command '",
                    clip(args[0], MAX_QUOTED),
                    b"'",
                    lead,
                    &quoted,
                ])
            }
        }
    }
}

/// At most `limit` bytes, up to the first NUL.
fn clip(text: &[u8], limit: usize) -> &[u8] {
    &text[..text.iter().take(limit).take_while(|&&byte| byte != 0).count()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_of_one_length_agree_only_for_the_same_letters() {
        for len in 1..=8 {
            for (at, byte) in (0..len).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
                let with = |byte| {
                    let mut name = *b"zadd_a.z";
                    name[at] = byte;
                    prefix(&name[..len])
                };
                for other in [byte ^ 0x20, byte ^ 0x80, byte ^ 1] {
                    assert_eq!(with(byte) == with(other), byte.eq_ignore_ascii_case(&other));
                }
            }
        }
    }
}
