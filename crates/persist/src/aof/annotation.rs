//! The `#REPL:` annotations, with which the AOF records its replication position. Redis skips them.
//!
//! ```text
//! #REPL:<id>:<offset>:<db>:<start>:<length>    ahead of a group of writes
//! #REPL:<id>:<offset>:<db>                     at the end of a base file of commands
//! ```
//!
//! The position is that after the `length` bytes that follow the line. A group that a crash has
//! torn is dropped whole, so the file ends at a known position; nothing in such a group was both
//! acknowledged and synced. `start` is where in the file the line was written, so that no position
//! survives the removal of an earlier command. `id` is a [label](StoredPosition::label), and
//! an empty one repeats the one before.

use std::time::SystemTime;

use slotwise_config::Settings;

use crate::StoredPosition;

const PREFIX: &str = "#REPL:";
/// Ends a group that has been shortened. This annotation records no position.
pub(super) const GROUP_END: &str = "#REPL:\r\n";

/// The annotation ahead of `len` bytes of writes that lead to `position`. `last` is the position
/// that the file recorded before.
pub(super) fn for_group(
    position: &StoredPosition,
    last: &StoredPosition,
    start: u64,
    len: usize,
) -> String {
    let label = match (position, last) {
        (StoredPosition::At(now), StoredPosition::At(last)) if now.id == last.id => String::new(),
        // Writes after an inexact position leave that position as it is.
        _ if position == last => return String::new(),
        _ => position.label(),
    };
    position.repl_position().map_or_else(String::new, |repl_position| {
        let stream = repl_position.stream;
        format!("{PREFIX}{label}:{}:{}:{start}:{len}\r\n", stream.offset, stream.db)
    })
}

/// The line that ends a base file of commands.
pub(super) fn for_base(position: &StoredPosition) -> String {
    position.repl_position().map_or_else(String::new, |repl_position| {
        let stream = repl_position.stream;
        format!("{PREFIX}{}:{}:{}\r\n", position.label(), stream.offset, stream.db)
    })
}

/// Redis's own annotation, at which `redis-check-aof --truncate-to-timestamp` cuts a file.
pub(super) fn for_time(second: u64) -> String {
    format!("#TS:{second}\r\n")
}

/// The present second, if the AOF is to note it.
pub(super) fn timestamp(settings: &Settings) -> Option<u64> {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    settings.aof_timestamp_enabled.then(now)
}

/// Follows the annotations of one file.
#[derive(Default)]
pub(super) struct Positions {
    label: String,
    /// The last two groups, each by where it ends in the file. Only the last can be torn.
    groups: [Option<(u64, StoredPosition)>; 2],
}

impl Positions {
    /// Takes the annotation that starts at `at` in the file, perhaps not for the first time. For a
    /// `#REPL:` annotation, returns where its group ends.
    pub(super) fn note(&mut self, line: &[u8], at: u64) -> Option<u64> {
        let fields = str::from_utf8(line).ok()?.strip_prefix(PREFIX)?.trim_end();
        let line_end = at + line.len() as u64;
        // Either this line is being read again, or the group before it is shorter than it says.
        if let [before, last @ Some(_)] = &mut self.groups
            && last.as_ref().is_some_and(|(end, _)| *end > at)
        {
            *last = before.take();
        }
        let Some((len, position)) = self.parse(fields, at) else {
            return Some(line_end);
        };
        let end = line_end.saturating_add(len);
        self.groups = [self.groups[1].take(), Some((end, position))];
        Some(end)
    }

    fn parse(&mut self, fields: &str, at: u64) -> Option<(u64, StoredPosition)> {
        let fields: Vec<_> = fields.split(':').collect();
        let (&[label, offset, db], extent) = fields.split_first_chunk()?;
        let len = match extent {
            [] => 0,
            [start, len] if start.parse() == Ok(at) => len.parse().ok()?,
            _ => return None,
        };
        if !label.is_empty() {
            label.clone_into(&mut self.label);
        }
        Some((len, StoredPosition::parse(&self.label, offset, db)?))
    }

    /// The position after the first `len` bytes of the file, if they record any.
    pub(super) fn after(&self, len: u64) -> Option<StoredPosition> {
        let (end, position) = self.groups.iter().flatten().rfind(|(end, _)| *end <= len)?;
        Some(if *end == len { position.clone() } else { position.clone().departed() })
    }
}
