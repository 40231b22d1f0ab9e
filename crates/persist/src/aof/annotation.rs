//! The `#REPL:` annotations, with which the log records its replication position. Redis skips them.
//!
//! ```text
//! #REPL:<id>:<offset>:<db>:<start>:<length>    ahead of each group of writes
//! #REPL:<id>:<offset>:<db>                     at the end of a base file of commands
//! ```
//!
//! The position is that after the `length` bytes that follow the line. A group that a crash has
//! torn is dropped whole, so the file always ends at a known position; nothing in such a group was
//! both acknowledged and synced. `start` is where in the file the line was written, so that no
//! position survives an edit by hand. An empty `id` repeats the one before, and `-` stands for none.

use std::sync::Arc;

use crate::{Bookmark, ReplicationPosition};

const PREFIX: &str = "#REPL:";

/// The line ahead of `len` bytes of writes. `known_id` is the latest that the file has.
pub(super) fn for_group(
    Bookmark { id, position }: &Bookmark,
    known_id: Option<&str>,
    start: u64,
    len: usize,
) -> String {
    let id = if known_id == Some(id) { "" } else { id };
    format!("{PREFIX}{id}:{}:{}:{start}:{len}\r\n", position.offset, position.db)
}

/// The line that ends a base file of commands. A server that never replicated has none.
pub(super) fn for_base(position: &ReplicationPosition) -> String {
    match position {
        ReplicationPosition::At(Bookmark { id, position }) => {
            format!("{PREFIX}{id}:{}:{}\r\n", position.offset, position.db)
        }
        ReplicationPosition::After(0) => String::new(),
        ReplicationPosition::After(offset) => format!("{PREFIX}-:{offset}:0\r\n"),
    }
}

/// Follows the annotations of one file.
#[derive(Default)]
pub(super) struct Positions {
    id: Option<Arc<str>>,
    /// The last two groups, each by where it ends in the file. Only the last can be torn.
    groups: [Option<(u64, ReplicationPosition)>; 2],
}

impl Positions {
    /// Takes the annotation that starts at `at` in the file, perhaps not for the first time. If it
    /// is one of ours, returns where its group ends.
    pub(super) fn note(&mut self, line: &[u8], at: u64) -> Option<u64> {
        let fields = str::from_utf8(line).ok()?.strip_prefix(PREFIX)?.trim_end();
        let line_end = at + line.len() as u64;
        let Some((len, position)) = self.parse(fields, at) else {
            return Some(line_end);
        };
        if let ReplicationPosition::At(bookmark) = &position {
            self.id = Some(Arc::clone(&bookmark.id));
        }
        let end = line_end.saturating_add(len);
        if self.groups[1].as_ref().is_none_or(|(last_end, _)| *last_end < end) {
            self.groups = [self.groups[1].take(), Some((end, position))];
        }
        Some(end)
    }

    fn parse(&self, fields: &str, at: u64) -> Option<(u64, ReplicationPosition)> {
        let fields: Vec<_> = fields.split(':').collect();
        let (&[id, offset, db], extent) = fields.split_first_chunk()?;
        let len = match extent {
            [] => 0,
            [start, len] if start.parse() == Ok(at) => len.parse().ok()?,
            _ => return None,
        };
        let id = if id.is_empty() { self.id.as_deref()? } else { id };
        Some((len, ReplicationPosition::parse(id, offset, db)?))
    }

    /// The position after the first `len` bytes of the file, if they record any.
    pub(super) fn after(&self, len: u64) -> Option<ReplicationPosition> {
        let (end, position) = self.groups.iter().flatten().rfind(|(end, _)| *end <= len)?;
        Some(if *end == len { position.clone() } else { position.departed() })
    }
}
