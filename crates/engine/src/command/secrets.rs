//! The arguments that must not be shown to anyone, in SLOWLOG, MONITOR or a log.
//!
//! The finders also see malformed commands, since a mistyped one holds the same password.

use crate::args::follows;
use crate::{Args, Command};

/// Whether the argument at an index is a secret.
pub(crate) type SecretFinder = fn(Args, usize) -> bool;

const PLACEHOLDER: &[u8] = b"(redacted)";

const SECRET_SETTINGS: [&str; 5] =
    ["requirepass", "masterauth", "masteruser", "tls-key-file-pass", "tls-client-key-file-pass"];

impl Command {
    pub const fn secrets(self, finder: SecretFinder) -> Self {
        Self { secret_finder: Some(finder), ..self }
    }

    /// The arguments, with a placeholder for each secret.
    pub fn redacted<'a>(
        &self,
        args: Args<'a>,
    ) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a> {
        let finder = self.secret_finder;
        (0..args.len()).map(move |index| match finder {
            Some(is_secret) if is_secret(args, index) => PLACEHOLDER,
            _ => args[index],
        })
    }
}

pub(crate) fn all_from<const FIRST: usize>(_: Args, index: usize) -> bool {
    index >= FIRST
}

pub(crate) fn of_hello(args: Args, index: usize) -> bool {
    follows(args, index, b"AUTH", 2)
}

pub(crate) fn of_config_set(args: Args, index: usize) -> bool {
    let names = |name: &str| args[index - 1].eq_ignore_ascii_case(name.as_bytes());
    index > 2 && SECRET_SETTINGS.into_iter().any(names)
}
