//! A command, declared once as data. Routing, COMMAND, script checks and the reference all read it.

mod dead_letters;
mod effort;
mod errand;
mod flags;
mod gather;
pub(crate) mod keys;
mod pins;
mod possible_keys;
mod renames;
mod route;
pub(crate) mod secrets;
pub(crate) mod syntax;
mod table;

pub use dead_letters::dead_letter_rule;
pub use effort::Effort;
pub use errand::{Coordinator, Errand, Resume, Steps};
pub use flags::{Acl, Flags, KeyFlags};
pub use gather::{Gather, PreparedGather, Share};
use keys::KeyLayout;
pub use keys::KeySpec;
pub use pins::Pinner;
pub use route::{Merge, Reach, Route};
use slotwise_collections::Probe;
use slotwise_config::Settings;
use slotwise_resp::Reply;
pub use table::{CommandTable, Family, Unresolved};

use crate::keyspace::Item;
use crate::{Args, Context, Error, Links, Outcome, Server};

type Handler = fn(&mut Context, Args, &mut Reply) -> Outcome;
/// Reports the index and use of each key.
type KeyFinder = fn(Args, &mut dyn FnMut(usize, KeyFlags));
/// The `WRITE` and `DENYOOM` that follow from the flags of a call's script. `None` if the script
/// declares no flags, or is unknown.
type ScriptFlags = fn(&Server, Args) -> Option<Flags>;
/// Takes one stage of loading what the command will need of a key's value, and says whether another
/// stage is needed.
pub(crate) type Prefetcher = for<'a> fn(&'a Item, Args<'a>, &mut Probe<'a>) -> bool;

fn prefetch_value(item: &Item, _: Args, _: &mut Probe) -> bool {
    if let Some(value) = item.value() {
        value.prefetch();
    }
    false
}

pub struct Command {
    /// In lower case; `container|name` for a subcommand.
    pub name: &'static str,
    /// The number of arguments with the name, or the least number if negative.
    pub(crate) arity: isize,
    pub flags: Flags,
    pub reach: Reach,
    pub role: TransactionRole,
    pub(crate) handler: Handler,
    pub(crate) effort: Effort,
    /// The phases of the handler, if the command [gathers](Self::gather).
    phases: Option<gather::Phases>,
    pub(crate) keys: &'static [KeySpec],
    key_layout: KeyLayout,
    pub(crate) key_finder: Option<KeyFinder>,
    secret_finder: Option<secrets::SecretFinder>,
    pub(crate) prefetcher: Option<Prefetcher>,
    /// An option without which a `BLOCKING` command cannot block.
    blocking_option: Option<&'static str>,
    script_flags: Option<ScriptFlags>,
    /// The database that a call selects, if it succeeds and changes nothing else.
    selects: Option<fn(&Settings, Args) -> Option<u16>>,
    /// What a call does about its keys' links, if anything.
    links: Option<fn(Args) -> Option<Links>>,
    pub(crate) pinner: Option<Pinner>,
    /// Whether a call is worth asking its `pinner`.
    needs_pins: fn(Args) -> bool,
    /// Whether a call may move entries to a dead-letter stream, if any call may.
    redelivers: Option<fn(Args) -> bool>,
    /// Categories in place of the family's own.
    acl: Option<Acl>,
    pub(crate) tips: &'static [&'static str],
    pub(crate) subcommands: &'static [Command],
    /// The Redis version that introduced it.
    pub(crate) since: &'static str,
    pub(crate) syntax: &'static str,
    pub(crate) summary: &'static str,
}

/// Marks the commands that control a transaction instead of being queued by it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TransactionRole {
    Ordinary,
    Multi,
    Exec,
    Discard,
    Watch,
    /// Also needs the shards of the connection's watched keys. This one is queued.
    Unwatch,
    /// Drops the transaction and then runs, as QUIT and RESET do.
    Abandon,
}

impl Command {
    pub const fn new(name: &'static str, arity: isize, flags: Flags, handler: Handler) -> Self {
        Self {
            name,
            arity,
            flags,
            reach: if flags.contains(Flags::GLOBAL) { Reach::Everything } else { Reach::Keys },
            role: TransactionRole::Ordinary,
            handler,
            effort: Effort::default_for(flags),
            phases: None,
            keys: &[],
            key_layout: KeyLayout::Other,
            key_finder: None,
            secret_finder: None,
            prefetcher: if flags.contains(Flags::SCRIPT) { Some(prefetch_value) } else { None },
            blocking_option: None,
            script_flags: None,
            selects: None,
            // A script may do anything with its keys.
            links: if flags.contains(Flags::SCRIPT) { Some(|_| Some(Links::Moved)) } else { None },
            pinner: None,
            needs_pins: |_| true,
            redelivers: if flags.contains(Flags::SCRIPT) { Some(|_| true) } else { None },
            acl: None,
            tips: &[],
            subcommands: &[],
            since: "",
            syntax: "",
            summary: "",
        }
    }

    /// A command that is nothing but its subcommands.
    pub const fn container(name: &'static str, subcommands: &'static [Self]) -> Self {
        // Its arity keeps the handler from ever being chosen.
        let handler: Handler = |_, _, _| Err(Error::SYNTAX);
        Self::new(name, -2, Flags::empty(), handler).acl(Acl::empty()).subcommands(subcommands)
    }

    pub(crate) const fn subcommands(self, subcommands: &'static [Self]) -> Self {
        Self { subcommands, ..self }
    }

    /// The specs must find every key that the handler touches, whatever the arguments: only their
    /// shards are held. Where an option's value can fool them, add [`keys_by`](Self::keys_by).
    pub const fn keys(self, keys: &'static [KeySpec]) -> Self {
        Self { keys, key_layout: KeyLayout::of(keys), ..self }
    }

    /// As [`keys`](Self::keys), where the arity does not ensure that they are there.
    pub const fn optional_keys(self, keys: &'static [KeySpec]) -> Self {
        Self { keys, ..self }
    }

    /// Finds the keys in place of the specs, which then only describe them.
    pub const fn keys_by(self, finder: KeyFinder) -> Self {
        Self { key_finder: Some(finder), ..self }
    }

    pub const fn reach(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    /// Where the default is far off, such as for a command that reads a short range of a big value.
    pub const fn effort(self, effort: Effort) -> Self {
        Self { effort, ..self }
    }

    pub(crate) const fn role(self, role: TransactionRole) -> Self {
        Self { role, ..self }
    }

    pub const fn prefetch(self, prefetcher: Prefetcher) -> Self {
        Self { prefetcher: Some(prefetcher), ..self }
    }

    /// Has [`Value::prefetch`](crate::keyspace::Value::prefetch) called for each of its keys.
    pub const fn prefetch_values(self) -> Self {
        self.prefetch(prefetch_value)
    }

    /// A command that may block ends its run, which this spares a pipeline of those that will not.
    pub const fn blocks_only_with(self, option: &'static str) -> Self {
        Self { blocking_option: Some(option), ..self }
    }

    pub const fn script_flags(self, find: ScriptFlags) -> Self {
        Self { script_flags: Some(find), ..self }
    }

    /// Lets planning foresee a call's change of database, so that the call need not end its run.
    pub(crate) const fn selects(self, find: fn(&Settings, Args) -> Option<u16>) -> Self {
        Self { selects: Some(find), ..self }
    }

    /// For a command that may go on from its keys to those that their values
    /// [link](crate::module::Value::links) to. It holds all shards when it has to.
    pub const fn links(self, used: fn(Args) -> Option<Links>) -> Self {
        Self { links: Some(used), ..self }
    }

    /// Replaces the family's categories. Those that follow from the flags are added anyway, but
    /// for a module's `@fast`.
    pub const fn acl(self, acl: Acl) -> Self {
        Self { acl: Some(acl), ..self }
    }

    pub const fn tips(self, tips: &'static [&'static str]) -> Self {
        Self { tips, ..self }
    }

    /// `syntax` leaves out the name, and reads like `key [NX | XX] <LEFT | RIGHT> item [item ...]`.
    pub const fn doc(
        self,
        since: &'static str,
        syntax: &'static str,
        summary: &'static str,
    ) -> Self {
        Self { since, syntax, summary, ..self }
    }

    #[inline]
    pub(crate) fn accepts(&self, argument_count: usize) -> bool {
        let arity = self.arity.unsigned_abs();
        argument_count == arity || (self.arity < 0 && argument_count > arity)
    }

    #[inline]
    pub fn may_block(&self, args: Args) -> bool {
        let is_given =
            |option: &str| args.iter().any(|arg| arg.eq_ignore_ascii_case(option.as_bytes()));
        self.flags.intersects(Flags::BLOCKING | Flags::AFTER_LOG | Flags::C_MODULE)
            && self.blocking_option.is_none_or(is_given)
    }

    /// The database that the call is sure to select, if that is all that it does.
    #[inline]
    pub fn selected_database(&self, settings: &Settings, args: Args) -> Option<u16> {
        self.selects?(settings, args)
    }

    /// The command's flags, as amended by those that this call's script declares.
    pub fn flags_of_call(&self, server: &Server, args: Args) -> Flags {
        let declared = self.script_flags.and_then(|find| find(server, args));
        declared.map_or(self.flags, |declared| (self.flags - Flags::MAY_REPLICATE) | declared)
    }

    /// Reports the index of each key. Arguments that misstate their keys give fewer, and the
    /// handler must refuse those before it touches any that were left out.
    #[inline(always)]
    pub fn for_each_key(&self, args: Args, mut visit: impl FnMut(usize)) {
        let indexes = match self.key_layout {
            KeyLayout::Single(index) => index..index + 1,
            KeyLayout::Counted(index) if self.key_finder.is_none() => keys::counted(args, index),
            KeyLayout::Rest(index) if self.key_finder.is_none() => index..args.len(),
            _ => {
                self.describe_keys(args, &mut |index, _| visit(index));
                return;
            }
        };
        for index in indexes {
            visit(index);
        }
    }

    /// As [`for_each_key`](Self::for_each_key) with each key's use; false if any were misstated.
    pub(crate) fn describe_keys(&self, args: Args, visit: &mut dyn FnMut(usize, KeyFlags)) -> bool {
        if let Some(finder) = self.key_finder {
            finder(args, visit);
            return true;
        }
        self.keys.iter().filter(|spec| !spec.flags.contains(KeyFlags::NOT_KEY)).all(|spec| {
            spec.positions(args)
                .map(|positions| positions.for_each(|index| visit(index, spec.flags)))
                .is_some()
        })
    }

    /// The key that a call moves elements to, if there is one.
    pub fn destination<'a>(&self, args: Args<'a>) -> Option<&'a [u8]> {
        let mut destination = None;
        self.describe_keys(args, &mut |index, flags| {
            if flags.contains(KeyFlags::INSERT) {
                destination = Some(args[index]);
            }
        });
        destination
    }

    pub(crate) fn has_keys(&self) -> bool {
        self.key_finder.is_some()
            || self.keys.iter().any(|spec| !spec.flags.contains(KeyFlags::NOT_KEY))
    }

    pub(crate) fn categories(&self, family: &Family) -> Acl {
        let mut acl = self.acl.unwrap_or(family.acl);
        // As in Redis, only `+@all` and its own name allow a module's command that has no category.
        let is_of_module = family.group == "module";
        if is_of_module && family.category.is_none() {
            return acl;
        }
        for (flag, implied) in [
            (Flags::WRITE, Acl::WRITE),
            (Flags::ADMIN, Acl::ADMIN | Acl::DANGEROUS),
            (Flags::PUBSUB, Acl::PUBSUB),
            (Flags::BLOCKING, Acl::BLOCKING),
        ] {
            if self.flags.contains(flag) {
                acl |= implied;
            }
        }
        if self.flags.contains(Flags::READONLY) && !acl.contains(Acl::SCRIPTING) {
            acl |= Acl::READ;
        }
        // Redis's modules name each command that is in `@fast`, and have none in `@slow`.
        if is_of_module || acl.contains(Acl::FAST) {
            return acl;
        }
        acl | if self.flags.contains(Flags::FAST) { Acl::FAST } else { Acl::SLOW }
    }
}
