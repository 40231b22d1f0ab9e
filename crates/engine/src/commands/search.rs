//! The commands of Redis's search module that a primary or a log may send. They change only the
//! definitions of indexes and dictionaries, so a server without search can skip them.

use crate::{Args, CommandTable};

/// Each name follows `FT.` or `_FT.`. Those that write keys, such as FT.SUGADD, are not here.
const DEFINING: [&str; 15] = [
    "CREATE",
    "_CREATEIFNX",
    "ALTER",
    "_ALTERIFNX",
    "DROPINDEX",
    "_DROPINDEXIFX",
    "_DROPIFX",
    "ALIASADD",
    "_ALIASADDIFNX",
    "ALIASUPDATE",
    "ALIASDEL",
    "_ALIASDELIFX",
    "SYNUPDATE",
    "DICTADD",
    "DICTDEL",
];

impl CommandTable {
    /// Whether a replay passes over this request. Its second argument is the name of what it defines.
    #[cold]
    pub fn skips_in_replay(&self, args: Args) -> bool {
        let [name, _, options @ ..] = args else { return false };
        let upper = name.to_ascii_uppercase();
        let verb = upper.strip_prefix(b"_").unwrap_or(&upper).strip_prefix(b"FT.");
        let is_defining = DEFINING.iter().any(|known| Some(known.as_bytes()) == verb);
        // Redis itself sends `_FORCEKEEPDOCS`, and a DEL for each document.
        let deletes_documents = upper.ends_with(b"DROPINDEX")
            && options.iter().any(|option| option.eq_ignore_ascii_case(b"DD"));
        is_defining && !deletes_documents && self.get(name).is_none()
    }
}
