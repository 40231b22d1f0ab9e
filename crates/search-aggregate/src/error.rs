//! Why an aggregation fails.

use std::fmt::{self, Display};

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Error {
    /// The [`Pace`](crate::Pace) stopped the work.
    Stopped,
    /// The whole text of the error reply, which begins with Redis's code for it.
    Refused(Box<str>),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub(crate) fn new(code: &str, text: impl Display) -> Self {
        Self::Refused(format!("SEARCH_{code} {text}").into())
    }

    pub(crate) fn arguments(text: impl Display) -> Self {
        Self::new("PARSE_ARGS", text)
    }

    pub(crate) fn limit(text: impl Display) -> Self {
        Self::new("LIMIT_OVER", text)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Stopped => "SEARCH_TIMEOUT Timeout limit was reached",
            Self::Refused(text) => text,
        })
    }
}

impl std::error::Error for Error {}

/// The start of a client's bytes, for an error's text.
pub(crate) fn quoted(bytes: &[u8]) -> impl Display {
    String::from_utf8_lossy(&bytes[..bytes.len().min(256)])
}
