use std::borrow::Cow;

use slotwise_collections::stream::Unreadable;

/// How a handler ends. On an error, whatever the handler had written of its reply is taken back.
pub type Outcome<T = ()> = Result<T, Error>;

/// The text of an error reply, code first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(Cow<'static, [u8]>);

impl Error {
    pub const OUT_OF_MEMORY: Self =
        Self::new("OOM command not allowed when used memory > 'maxmemory'.");
    pub const SYNTAX: Self = Self::new("ERR syntax error");
    pub const NOT_INTEGER: Self = Self::new("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Self = Self::new("ERR value is not a valid float");
    pub const NOT_POSITIVE: Self = Self::new("ERR value is out of range, must be positive");
    pub const NO_SUCH_KEY: Self = Self::new("ERR no such key");
    pub const WRONG_TYPE: Self =
        Self::new("WRONGTYPE Operation against a key holding the wrong kind of value");

    pub const fn new(text: &'static str) -> Self {
        Self(Cow::Borrowed(text.as_bytes()))
    }

    /// For a text that quotes a client's bytes, which need not be UTF-8.
    pub fn join(parts: &[&[u8]]) -> Self {
        Self(Cow::Owned(parts.concat()))
    }

    /// For a subcommand whose arguments are wrong in a way that its arity cannot express.
    pub fn subcommand_syntax(args: crate::Args) -> Self {
        let lead = b"ERR unknown subcommand or wrong number of arguments for '";
        Self::join(&[lead, args[1], b"'. Try ", &args[0].to_ascii_uppercase(), b" HELP."])
    }

    pub fn wrong_arity(command: &str) -> Self {
        format!("ERR wrong number of arguments for '{command}' command").into()
    }
}

impl From<String> for Error {
    fn from(text: String) -> Self {
        Self(Cow::Owned(text.into_bytes()))
    }
}

impl From<Unreadable> for Error {
    #[cold]
    fn from(failure: Unreadable) -> Self {
        format!("IOERR {failure}").into()
    }
}

impl AsRef<[u8]> for Error {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
