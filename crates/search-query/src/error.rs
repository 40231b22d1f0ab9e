//! Why a query is refused.

use std::fmt;

/// Holds the whole text of the error reply, which begins with Redis's code for it, as in `SEARCH_SYNTAX Syntax error ...`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SyntaxError(pub String);

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for SyntaxError {}
