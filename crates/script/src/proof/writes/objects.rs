//! What the search for writes knows about a value: which objects it may be. Strings, numbers, and
//! the built-ins that deal in nothing else are left out.

use std::collections::BTreeSet;

use crate::proof::syntax::{FunctionId, VariableId};

pub(super) type Objects = BTreeSet<Object>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Object {
    Table(Table),
    Function(FunctionId),
    Builtin(Builtin),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Phase {
    /// While the library's top level runs.
    Loading,
    Called,
}

/// All the tables that one [`Origin`] makes in one phase.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Table {
    pub(super) origin: usize,
    pub(super) phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// A constructor or a call, by its address in the syntax tree.
    Expression(usize),
    /// The constructors directly inside another. A large constant table then costs few objects.
    Inside(Table),
    /// A parameter of a registered function, by position.
    Input(usize),
    /// A built-in that raises an error or runs on values in transit.
    Transit,
}

/// Somewhere that objects are kept.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place<'a> {
    Variable(VariableId, Phase),
    /// The hidden variable of the `for ... in` loop that declares this one first.
    Control(VariableId, Phase),
    Varargs(FunctionId, Phase),
    FirstResult(FunctionId, Phase),
    OtherResults(FunctionId, Phase),
    Keys(Table),
    /// The values that are stored under this name, or under a key that may be any.
    Field(Table, Option<&'a [u8]>),
    AllFields(Table),
    /// Whatever is raised as an error, or is given to `xpcall` or to a coroutine.
    Transit(Phase),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Builtin {
    Redis,
    Register,
    /// A function whose results are new to any depth, such as `redis.call` and `cjson.decode`, or a
    /// package of such functions.
    Decoder,
    TablePackage,
    Insert,
    Remove,
    Sort,
    /// Any other function of `table` that does more than read.
    Unfamiliar,
    Assert,
    Select,
    Unpack,
    Pairs,
    Next,
    ProtectedCall,
    /// `error`, `xpcall`, `coroutine` and its functions: all that put values in transit.
    Relay,
    /// `string.gsub`, which every string has as a field.
    Substitute,
}

impl Builtin {
    /// What a global holds. `None` for `setmetatable`, `_G` and others that cannot be followed.
    pub(super) fn of_global(name: &[u8]) -> Option<&'static [Self]> {
        Some(match name {
            b"redis" | b"server" => &[Self::Redis],
            b"cjson" | b"cmsgpack" => &[Self::Decoder],
            b"table" => &[Self::TablePackage],
            b"assert" => &[Self::Assert],
            b"select" => &[Self::Select],
            b"unpack" => &[Self::Unpack],
            b"ipairs" | b"pairs" => &[Self::Pairs],
            b"next" => &[Self::Next],
            b"pcall" => &[Self::ProtectedCall],
            b"error" | b"xpcall" | b"coroutine" => &[Self::Relay],
            b"tonumber" | b"tostring" | b"type" | b"rawequal" | b"collectgarbage" | b"gcinfo"
            | b"_VERSION" | b"bit" | b"math" | b"os" | b"string" | b"struct" => &[],
            _ => return None,
        })
    }

    /// What a package has under `name`, or under any key.
    pub(super) fn members(self, name: Option<&[u8]>) -> &'static [Self] {
        match (self, name) {
            (Self::Redis, Some(b"register_function")) => &[Self::Register],
            (Self::Redis, None) => &[Self::Register, Self::Decoder],
            (Self::Redis | Self::Decoder, _) => &[Self::Decoder],
            (Self::TablePackage, Some(b"insert")) => &[Self::Insert],
            (Self::TablePackage, Some(b"remove")) => &[Self::Remove],
            (Self::TablePackage, Some(b"sort")) => &[Self::Sort],
            (Self::TablePackage, Some(b"concat" | b"getn" | b"maxn")) => &[],
            (Self::TablePackage, _) => &[Self::Unfamiliar],
            (Self::Relay, _) => &[Self::Relay],
            _ => &[],
        }
    }
}

/// Arguments, results, or the right side of an assignment.
#[derive(Clone, Default)]
pub(super) struct List {
    pub(super) leading: Vec<Objects>,
    /// What any value after the leading ones may be.
    pub(super) rest: Objects,
}

impl List {
    pub(super) fn of<const N: usize>(leading: [Objects; N]) -> Self {
        Self { leading: leading.into(), rest: Objects::new() }
    }

    pub(super) fn any_of(rest: Objects) -> Self {
        Self { leading: Vec::new(), rest }
    }

    pub(super) fn at(&self, position: usize) -> &Objects {
        self.leading.get(position).unwrap_or(&self.rest)
    }

    /// What any value from `position` on may be.
    pub(super) fn all_from(&self, position: usize) -> Objects {
        self.leading.iter().skip(position).chain([&self.rest]).flatten().copied().collect()
    }

    pub(super) fn without_first(&self) -> Self {
        Self { leading: self.leading.iter().skip(1).cloned().collect(), rest: self.rest.clone() }
    }

    /// Makes this a list that may also be `other`.
    pub(super) fn merge(&mut self, other: &Self) {
        if self.leading.len() < other.leading.len() {
            self.leading.resize(other.leading.len(), self.rest.clone());
        }
        for (position, objects) in self.leading.iter_mut().enumerate() {
            objects.extend(other.at(position));
        }
        self.rest.extend(&other.rest);
    }

    /// The work of going through the list once.
    pub(super) fn size(&self) -> usize {
        self.leading.iter().chain([&self.rest]).map(|objects| 1 + objects.len()).sum()
    }
}
