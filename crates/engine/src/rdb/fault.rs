use std::borrow::Cow;
use std::fmt;

/// Why some input can never be loaded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damage {
    /// Where the damage is, in bytes from the start of the file.
    pub offset: u64,
    pub reason: Cow<'static, str>,
}

impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} at offset {}", self.reason, self.offset)
    }
}

impl std::error::Error for Damage {}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ReadError {
    /// The input ends inside a frame.
    Incomplete,
    Damaged(Damage),
}

/// What stopped a decoder. The decoder's caller knows the offset.
#[derive(Debug)]
pub(super) enum Fault {
    Short,
    Invalid(&'static str),
    /// Names something that is well-formed, but that this server has no place for.
    Unsupported(Box<str>),
}

pub(super) type Decoded<T = ()> = Result<T, Fault>;

impl Fault {
    #[cold]
    pub(super) fn at(self, offset: u64) -> Damage {
        let reason = match self {
            Self::Short => "a value ends too early".into(),
            Self::Invalid(reason) => reason.into(),
            Self::Unsupported(what) => format!("unsupported {what}").into(),
        };
        Damage { offset, reason }
    }
}

#[inline]
pub(super) fn ensure(holds: bool, otherwise: &'static str) -> Decoded {
    if holds { Ok(()) } else { Err(Fault::Invalid(otherwise)) }
}
