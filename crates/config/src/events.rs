//! The classes of `notify-keyspace-events`.

use super::syntax::Syntax;

bitflags::bitflags! {
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Events: u32 {
        const KEYSPACE = 1;
        const KEYEVENT = 1 << 1;
        const GENERIC = 1 << 2;
        const STRING = 1 << 3;
        const LIST = 1 << 4;
        const SET = 1 << 5;
        const HASH = 1 << 6;
        const SORTED_SET = 1 << 7;
        const EXPIRED = 1 << 8;
        const EVICTED = 1 << 9;
        const STREAM = 1 << 10;
        const MODULE = 1 << 11;
        const ARRAY = 1 << 12;
        const KEY_MISS = 1 << 13;
        const NEW = 1 << 14;
        const OVERWRITTEN = 1 << 15;
        const TYPE_CHANGED = 1 << 16;
        const SUBKEYSPACE = 1 << 17;
        const SUBKEYEVENT = 1 << 18;
        const SUBKEYSPACE_ITEM = 1 << 19;
        const SUBKEYSPACE_EVENT = 1 << 20;
    }
}

impl Events {
    /// What `A` stands for.
    const USUAL: Self = Self::from_bits_truncate(Self::KEY_MISS.bits() - Self::GENERIC.bits());
    pub const SUBKEY_CHANNELS: Self = Self::SUBKEYSPACE
        .union(Self::SUBKEYEVENT)
        .union(Self::SUBKEYSPACE_ITEM)
        .union(Self::SUBKEYSPACE_EVENT);
}

/// The classes' letters, in the order that CONFIG GET shows them.
const LETTERS: [(char, Events); 22] = [
    ('A', Events::USUAL),
    ('g', Events::GENERIC),
    ('$', Events::STRING),
    ('l', Events::LIST),
    ('s', Events::SET),
    ('h', Events::HASH),
    ('z', Events::SORTED_SET),
    ('x', Events::EXPIRED),
    ('e', Events::EVICTED),
    ('t', Events::STREAM),
    ('d', Events::MODULE),
    ('a', Events::ARRAY),
    ('n', Events::NEW),
    ('o', Events::OVERWRITTEN),
    ('c', Events::TYPE_CHANGED),
    ('K', Events::KEYSPACE),
    ('E', Events::KEYEVENT),
    ('m', Events::KEY_MISS),
    ('S', Events::SUBKEYSPACE),
    ('T', Events::SUBKEYEVENT),
    ('I', Events::SUBKEYSPACE_ITEM),
    ('V', Events::SUBKEYSPACE_EVENT),
];

impl Events {
    pub fn of_letter(wanted: char) -> Option<Self> {
        LETTERS.iter().find(|(letter, _)| *letter == wanted).map(|(_, class)| *class)
    }
}

pub(super) struct EventLetters;

impl Syntax<Events> for EventLetters {
    fn parse(&self, text: &str, value: &mut Events) -> Result<(), String> {
        *value = text
            .chars()
            .map(Events::of_letter)
            .collect::<Option<_>>()
            .ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.")?;
        Ok(())
    }

    fn show(&self, value: &Events) -> String {
        let mut left = *value;
        // Beside `A`, Redis leaves these classes out, although they stay in force.
        if left.contains(Events::USUAL) {
            left -= Events::NEW | Events::OVERWRITTEN | Events::TYPE_CHANGED;
        }
        self.show_exactly(&left)
    }

    fn show_exactly(&self, value: &Events) -> String {
        let mut left = *value;
        let mut take = |class| left.contains(class).then(|| left.remove(class)).is_some();
        LETTERS.iter().filter(|(_, class)| take(*class)).map(|(letter, _)| letter).collect()
    }
}
