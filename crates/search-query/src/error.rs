//! Why a query is refused.

use std::borrow::Cow;
use std::fmt;

/// Holds the whole text of the error reply, which begins with Redis's code for it, as in `SEARCH_SYNTAX Syntax error ...`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SyntaxError(pub String);

pub(crate) type Result<T> = std::result::Result<T, SyntaxError>;

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for SyntaxError {}

/// An error with one of Redis's codes, without its `SEARCH_`, and a formatted message.
macro_rules! error {
    ($code:ident, $($message:tt)+) => {
        $crate::SyntaxError::new(stringify!($code), format_args!($($message)+))
    };
}
pub(crate) use error;

impl SyntaxError {
    #[cold]
    pub(crate) fn new(code: &str, message: fmt::Arguments) -> Self {
        Self(format!("SEARCH_{code} {message}").replace(['\r', '\n'], " "))
    }
}

/// As much of a client's text as an error repeats.
pub(crate) fn shown(text: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&text[..text.len().min(256)])
}
