//! The `#!` line that a library must have and a script may, and the flags that both can declare.

use slotwise_engine::{Error, Flags as CommandFlags, Outcome};
use slotwise_resp::split_words;

pub(crate) const INVALID_NAME: &str = "ERR Library names can only contain letters, numbers, or underscores(_) and must be at least one character long";

bitflags::bitflags! {
    #[derive(Clone, Copy, Default)]
    pub(crate) struct Flags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        /// Matters only on a node of a cluster. Elsewhere every script may use keys of several slots.
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
    }
}

const FLAG_NAMES: [(Flags, &str); 5] = [
    (Flags::NO_WRITES, "no-writes"),
    (Flags::ALLOW_OOM, "allow-oom"),
    (Flags::ALLOW_STALE, "allow-stale"),
    (Flags::NO_CLUSTER, "no-cluster"),
    (Flags::ALLOW_CROSS_SLOT_KEYS, "allow-cross-slot-keys"),
];

impl Flags {
    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        FLAG_NAMES.iter().find(|(_, known)| known.as_bytes() == name).map(|&(flag, _)| flag)
    }

    /// Whether a script that declares these flags is refused outright while the server is out of
    /// memory.
    pub(crate) fn needs_memory(self) -> bool {
        !self.intersects(Self::NO_WRITES | Self::ALLOW_OOM)
    }

    /// The flags of a command that does what a script with these flags may do.
    pub(crate) fn as_command_flags(self) -> CommandFlags {
        let mut flags = CommandFlags::empty();
        flags.set(CommandFlags::WRITE, !self.contains(Self::NO_WRITES));
        flags.set(CommandFlags::DENYOOM, self.needs_memory());
        flags
    }

    pub(crate) fn names(self) -> impl Iterator<Item = &'static str> {
        FLAG_NAMES.into_iter().filter(move |&(flag, _)| self.contains(flag)).map(|(_, name)| name)
    }
}

pub(crate) fn is_valid_name(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The `#!` line, if there is a whole one, and the code. The code keeps the line break, so that
/// lines keep their numbers.
fn split(source: &[u8]) -> Option<(&[u8], &[u8])> {
    let end =
        source.starts_with(b"#!").then(|| source.iter().position(|&byte| byte == b'\n'))??;
    Some(source.split_at(end))
}

/// The part of a source that Lua compiles.
pub(crate) fn code(source: &[u8]) -> &[u8] {
    split(source).map_or(source, |(_, code)| code)
}

/// A script's flags, or `None` if it has no `#!` line.
pub(crate) fn script_flags(source: &[u8]) -> Outcome<Option<Flags>> {
    if !source.starts_with(b"#!") {
        return Ok(None);
    }
    let (line, _) = split(source).ok_or(Error::new("ERR Invalid script shebang"))?;
    let words = split_words(line).ok_or(Error::new("ERR Invalid engine in script shebang"))?;
    if words[0] != b"#!lua" {
        return Err(Error::join(&[b"ERR Unexpected engine in script shebang: ", &words[0]]));
    }
    let mut flags = Flags::empty();
    for word in &words[1..] {
        let names = word
            .strip_prefix(b"flags=")
            .ok_or_else(|| Error::join(&[b"ERR Unknown lua shebang option: ", word]))?;
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            flags |= Flags::named(name)
                .ok_or_else(|| Error::join(&[b"ERR Unexpected flag in script shebang: ", name]))?;
        }
    }
    Ok(Some(flags))
}

/// A library's name.
pub(crate) fn library_name(source: &[u8]) -> Outcome<Vec<u8>> {
    if !source.starts_with(b"#!") {
        return Err(Error::new("ERR Missing library metadata"));
    }
    let words = split(source)
        .and_then(|(line, _)| split_words(line))
        .ok_or(Error::new("ERR Invalid library metadata"))?;
    let mut name = None;
    for word in &words[1..] {
        let (_, value) = word
            .split_at_checked("name=".len())
            .filter(|(option, _)| option.eq_ignore_ascii_case(b"name="))
            .ok_or_else(|| Error::join(&[b"ERR Invalid metadata value given: ", word]))?;
        if name.replace(value).is_some() {
            return Err(Error::new(
                "ERR Invalid metadata value, name argument was given multiple times",
            ));
        }
    }
    let name = name.ok_or(Error::new("ERR Library name was not given"))?;
    if !is_valid_name(name) {
        return Err(Error::new(INVALID_NAME));
    }
    let engine = &words[0]["#!".len()..];
    if !engine.eq_ignore_ascii_case(b"lua") {
        return Err(Error::join(&[b"ERR Engine '", engine, b"' not found"]));
    }
    Ok(name.to_vec())
}
