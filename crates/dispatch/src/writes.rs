//! A group's writes, as the Redis commands that repeat them.

use std::ops::Range;

use slotwise_buffers::{Buffer, Rope};
use slotwise_engine::{Position, PropagationTargets};
use slotwise_resp::{Protocol, Reply};

pub(crate) struct Write<'a> {
    pub(crate) position: Position,
    pub(crate) db: u16,
    pub(crate) is_expiry: bool,
    pub(crate) targets: PropagationTargets,
    pub(crate) source: &'a Rope,
    pub(crate) command: Range<usize>,
}

pub struct Writes {
    commands: Rope,
    /// The databases of the first and the last write.
    databases: Option<(u16, u16)>,
}

impl Writes {
    /// Takes writes in their order, and wraps each unit that has several in MULTI and EXEC.
    pub(crate) fn new<'w>(writes: impl Iterator<Item = &'w Write<'w>> + Clone) -> Self {
        let size = writes.clone().map(|write| write.command.len()).sum();
        let mut commands = Rope::from(Buffer::with_capacity(size));
        let (mut databases, mut in_transaction) = (None, false);
        let group =
            |write: &Write| (write.position.unit, write.position.call == Position::AFTERMATH);
        let mut writes = writes.peekable();
        while let Some(write) = writes.next() {
            let unit_goes_on = writes.peek().is_some_and(|next| group(next) == group(write));
            if unit_goes_on && !in_transaction {
                encode(&mut commands, &["MULTI"]);
            }
            let (_, selected) = databases.get_or_insert((write.db, write.db));
            if std::mem::replace(selected, write.db) != write.db {
                select(&mut commands, write.db);
            }
            commands.extend_from(write.source, write.command.clone());
            if in_transaction && !unit_goes_on {
                encode(&mut commands, &["EXEC"]);
            }
            in_transaction = unit_goes_on;
        }
        Self { commands, databases }
    }

    pub(crate) fn size(&self) -> usize {
        self.commands.len()
    }

    pub fn is_empty(&self) -> bool {
        self.databases.is_none()
    }

    /// `selected` is the database that a reader of `out` has selected at its end, if that is known.
    pub fn append_to(&self, out: &mut Rope, selected: &mut Option<u16>) {
        let Some((first, last)) = self.databases else {
            return;
        };
        if selected.replace(last) != Some(first) {
            select(out, first);
        }
        out.append(&self.commands);
    }
}

fn select(out: &mut Rope, db: u16) {
    encode(out, &["SELECT", &db.to_string()]);
}

fn encode(out: &mut Rope, command: &[&str]) {
    let mut encoded = Reply::appending_to(std::mem::take(out), Protocol::Resp2);
    encoded.bulks(command);
    *out = encoded.into_rope();
}
