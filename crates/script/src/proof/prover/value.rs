//! What the proof knows about a value.

use crate::proof::syntax::FunctionId;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Value<'a> {
    /// Anything that has been released. It is never `KEYS`, `redis` or `redis.call`.
    Unknown,
    /// Nothing that a script can change or has written: a number, a string, a built-in package.
    Inert,
    /// `nil` or `false`, which no command receives. The next three values may be `Nil` too.
    Nil,
    Literal(&'a [u8]),
    /// One of several literals, as an index into [`Choices`].
    Choice(usize),
    /// An element of `KEYS`.
    Key,
    Keys,
    /// What `ipairs(KEYS)` and `pairs(KEYS)` return.
    KeysIterator,
    Function(FunctionId),
    Redis,
    /// `redis.call` or `redis.pcall`.
    RedisCall,
    RegisterFunction,
    // The built-ins whose effect on the values above is known.
    Pairs,
    Unpack,
    ProtectedCall,
    TablePackage,
    TableLength,
}

impl Value<'_> {
    /// The globals that offer no way around the proof. Those left out, such as `_G`, `load`,
    /// `rawset` and `setmetatable`, can find `redis` or change `KEYS` without naming them.
    pub(super) fn of_global(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"KEYS" => Self::Keys,
            b"ARGV" => Self::Unknown,
            b"redis" | b"server" => Self::Redis,
            b"ipairs" | b"pairs" => Self::Pairs,
            b"unpack" => Self::Unpack,
            b"pcall" => Self::ProtectedCall,
            b"table" => Self::TablePackage,
            b"assert" | b"error" | b"next" | b"select" | b"tonumber" | b"tostring" | b"type"
            | b"xpcall" | b"collectgarbage" | b"gcinfo" | b"_VERSION" | b"bit" | b"cjson"
            | b"cmsgpack" | b"coroutine" | b"math" | b"os" | b"string" | b"struct" => Self::Inert,
            _ => return None,
        })
    }
}

/// The sets of literals that [`Value::Choice`] stands for, such as `'LPUSH'` and `'RPUSH'`.
#[derive(Default)]
pub(super) struct Choices<'a>(Vec<Vec<&'a [u8]>>);

impl<'a> Choices<'a> {
    const MAX_LITERALS: usize = 8;
    const MAX_SETS: usize = 4096;

    /// The literals that a value may be. `None` if it may be anything else that a command accepts.
    pub(super) fn literals(&self, value: Value<'a>) -> Option<Vec<&'a [u8]>> {
        match value {
            Value::Nil => Some(Vec::new()),
            Value::Literal(text) => Some(vec![text]),
            Value::Choice(index) => Some(self.0[index].clone()),
            _ => None,
        }
    }

    /// What is known of a value that may be either of two released ones. This is `first` itself if
    /// `second` adds nothing.
    pub(super) fn either(&mut self, first: Value<'a>, second: Value<'a>) -> Value<'a> {
        if let (Value::Key, Value::Key | Value::Nil) | (Value::Nil, Value::Key) = (first, second) {
            return Value::Key;
        }
        let (Some(mut all), Some(mut more)) = (self.literals(first), self.literals(second)) else {
            return Value::Unknown;
        };
        more.retain(|literal| !all.contains(literal));
        if more.is_empty() {
            first
        } else if all.is_empty() {
            second
        } else if all.len() + more.len() > Self::MAX_LITERALS || self.0.len() == Self::MAX_SETS {
            Value::Unknown
        } else {
            all.extend(more);
            self.0.push(all);
            Value::Choice(self.0.len() - 1)
        }
    }
}

/// The values of a list of expressions, each with its line.
#[derive(Clone, Copy)]
pub(super) struct Values<'a, 'list> {
    pub(super) list: &'list [(Value<'a>, u32)],
    /// Whether the last expression is a call or `...`, and stands for any number of values like it.
    pub(super) open_ended: bool,
}

impl<'a> Values<'a, '_> {
    /// The values from `position` on.
    pub(super) fn skip(self, position: usize) -> Self {
        let closed = self.list.len() - usize::from(self.open_ended);
        Self { list: &self.list[position.min(closed)..], ..self }
    }

    /// The first value, which is `nil` if there is none, and its line or else `line`.
    pub(super) fn first(self, line: u32) -> (Value<'a>, u32) {
        self.list.first().copied().unwrap_or((Value::Nil, line))
    }
}
