//! One set of permissions. A command must fit within a single one: its name, keys and channels.

use super::Reason;
use super::check::Denial;
use super::command_rules::CommandRules;
use super::user::{SYNTAX, is_word};
use crate::{Args, Command, CommandTable, Flags, KeyFlags, flags, glob_matches, keyword};

const AFTER_ALL_KEYS: &str = "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not \
    have any effect. Try 'resetkeys' to start with an empty list of patterns";
const AFTER_ALL_CHANNELS: &str = "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and \
    does not have any effect. Try 'resetchannels' to start with an empty list of channels";

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    struct Uses: u8 {
        const READ = 1;
        const WRITE = 1 << 1;
    }
}

#[derive(Clone)]
pub(crate) struct Selector {
    commands: CommandRules,
    /// The key patterns, or `None` for all keys. The channels below work alike.
    keys: Option<Vec<(Box<[u8]>, Uses)>>,
    channels: Option<Vec<Box<[u8]>>>,
}

impl Selector {
    pub(super) fn new(all_channels: bool) -> Self {
        Self {
            commands: CommandRules::starting_from(false),
            keys: Some(Vec::new()),
            channels: (!all_channels).then(Vec::new),
        }
    }

    pub(super) fn unrestricted() -> Self {
        Self { commands: CommandRules::starting_from(true), keys: None, channels: None }
    }

    pub(super) fn is_unrestricted(&self) -> bool {
        self.commands.allow_all() && self.keys.is_none() && self.channels.is_none()
    }

    pub(super) fn apply(&mut self, rule: &[u8], table: &CommandTable) -> Result<(), &'static str> {
        match (&*keyword(rule), rule) {
            (b"ALLKEYS" | b"~*", _) => self.keys = None,
            (b"RESETKEYS", _) => self.keys = Some(Vec::new()),
            (b"ALLCHANNELS" | b"&*", _) => self.channels = None,
            (b"RESETCHANNELS", _) => self.channels = Some(Vec::new()),
            (b"ALLCOMMANDS" | b"+@ALL", _) => self.commands = CommandRules::starting_from(true),
            (b"NOCOMMANDS" | b"-@ALL", _) => self.commands = CommandRules::starting_from(false),
            (_, [b'~' | b'%', ..]) => {
                let patterns = self.keys.as_mut().ok_or(AFTER_ALL_KEYS)?;
                let (pattern, uses) = parse_key_rule(rule).ok_or(SYNTAX)?;
                match patterns.iter_mut().find(|(known, _)| **known == *pattern) {
                    Some((_, granted)) => *granted |= uses,
                    None => patterns.push((pattern.into(), uses)),
                }
            }
            (_, [b'&', pattern @ ..]) => {
                let patterns = self.channels.as_mut().ok_or(AFTER_ALL_CHANNELS)?;
                if !is_word(pattern) {
                    return Err(SYNTAX);
                }
                if !patterns.iter().any(|known| **known == *pattern) {
                    patterns.push(pattern.into());
                }
            }
            (_, [sign @ (b'+' | b'-'), name @ ..]) => {
                self.commands.apply(*sign == b'+', name, table)?
            }
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    /// The first thing about a command that is not permitted.
    pub(super) fn check(&self, command: &Command, args: Args) -> Result<(), Denial> {
        let deny = |reason, index| Err(Denial { reason, index });
        if !command.flags.contains(Flags::NO_AUTH) && !self.commands.allow(command, args) {
            return deny(Reason::Command, 0);
        }
        let mut outcome = Ok(());
        if let Some(patterns) = &self.keys {
            command.describe_keys(args, &mut |index, flags| {
                let grants = |(pattern, uses): &(Box<[u8]>, Uses)| {
                    uses.contains(Uses::needed_for(flags)) && glob_matches(pattern, args[index])
                };
                if outcome.is_ok() && !patterns.iter().any(grants) {
                    outcome = deny(Reason::Key, index);
                }
            });
        }
        outcome?;
        if !command.flags.contains(Flags::PUBSUB) {
            return Ok(());
        }
        let (mut channels, are_patterns) = match command.name {
            "publish" | "spublish" => (1..2, false),
            "subscribe" | "ssubscribe" => (1..args.len(), false),
            "psubscribe" => (1..args.len(), true),
            _ => return Ok(()),
        };
        let denied = channels.find(|&index| !self.has_channel(args[index], are_patterns));
        denied.map_or(Ok(()), |index| deny(Reason::Channel, index))
    }

    /// Whether a channel is permitted. A subscription's pattern must be one of those granted,
    /// letter for letter.
    pub(super) fn has_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        let grants = |granted: &[u8]| match is_pattern {
            true => granted == name,
            false => glob_matches(granted, name),
        };
        let patterns = self.channels.as_ref();
        patterns.is_none_or(|patterns| patterns.iter().any(|granted| grants(granted)))
    }

    pub(super) fn reads(&self, key: &[u8]) -> bool {
        let grants = |(pattern, uses): &(Box<[u8]>, Uses)| {
            uses.contains(Uses::READ) && glob_matches(pattern, key)
        };
        self.keys.as_ref().is_none_or(|patterns| patterns.iter().any(grants))
    }

    /// Whether one pattern grants the use of every key that begins with `prefix`.
    pub(super) fn covers(&self, prefix: &[u8], flags: KeyFlags) -> bool {
        // A final star that is escaped, or inside an open class, fails for one of these endings.
        let keys = [&b""[..], b"*", b"\0"].map(|ending| [prefix, ending].concat());
        let grants = |(pattern, uses): &(Box<[u8]>, Uses)| {
            let matches = |key: &Vec<u8>| **pattern == *b"*" || glob_matches(pattern, key);
            uses.contains(Uses::needed_for(flags))
                && pattern.ends_with(b"*")
                && keys.iter().all(matches)
        };
        self.keys.as_ref().is_none_or(|patterns| patterns.iter().any(grants))
    }

    pub(super) fn reads_every_key(&self) -> bool {
        let grants =
            |(pattern, uses): &(Box<[u8]>, Uses)| **pattern == *b"*" && uses.contains(Uses::READ);
        let patterns = self.keys.as_ref();
        patterns.is_none_or(|patterns| patterns.iter().any(grants))
    }

    pub(crate) fn describe_commands(&self) -> Vec<u8> {
        self.commands.describe()
    }

    pub(crate) fn describe_keys(&self) -> Vec<u8> {
        let Some(patterns) = &self.keys else {
            return b"~*".into();
        };
        let rules = patterns.iter().map(|(pattern, uses)| {
            let prefix = match *uses {
                Uses::READ => "%R~",
                Uses::WRITE => "%W~",
                _ => "~",
            };
            [prefix.as_bytes(), pattern].concat()
        });
        rules.collect::<Vec<_>>().join(&b' ')
    }

    pub(crate) fn describe_channels(&self) -> Vec<u8> {
        let Some(patterns) = &self.channels else {
            return b"&*".into();
        };
        let rules = patterns.iter().map(|pattern| [b"&", &**pattern].concat());
        rules.collect::<Vec<_>>().join(&b' ')
    }

    /// Rules that give these permissions, whatever `acl-pubsub-default` is.
    pub(super) fn describe(&self) -> Vec<u8> {
        let reset = self.channels.as_ref().map_or("", |_| "resetchannels");
        let mut parts = vec![
            self.describe_keys(),
            reset.into(),
            self.describe_channels(),
            self.describe_commands(),
        ];
        parts.retain(|part| !part.is_empty());
        parts.join(&b' ')
    }
}

impl Uses {
    /// The permissions that a key needs. For a command that only learns about a key, as STRLEN
    /// does, either reading or writing will do.
    fn needed_for(flags: KeyFlags) -> Self {
        let mut uses = Self::empty();
        uses.set(Self::READ, flags.contains(KeyFlags::ACCESS));
        uses.set(Self::WRITE, flags.intersects(flags!(KeyFlags: INSERT | UPDATE | DELETE)));
        uses
    }
}

/// Reads `~pattern`, or the same after `%` and `R`, `W` or both.
fn parse_key_rule(rule: &[u8]) -> Option<(&[u8], Uses)> {
    let mut parts = rule.splitn(2, |&byte| byte == b'~');
    let uses = match &*parts.next()?.to_ascii_uppercase() {
        b"" | b"%RW" | b"%WR" => Uses::all(),
        b"%R" => Uses::READ,
        b"%W" => Uses::WRITE,
        _ => return None,
    };
    let pattern = parts.next().unwrap_or_default();
    is_word(pattern).then_some((pattern, uses))
}
