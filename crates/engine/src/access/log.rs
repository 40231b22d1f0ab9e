//! The latest refusals, for ACL LOG, and a count of all of them, for INFO.

use std::collections::VecDeque;

use parking_lot::Mutex;
use slotwise_resp::Reply;

use super::AclContext;
use crate::commands::client::list::describe;
use crate::{Caller, Info, Server, SharedState};

/// A refusal is grouped with an equal one among this many latest entries, if that entry is recent.
const GROUPED_ENTRIES: usize = 10;
const GROUPED_MILLIS: u64 = 60_000;

/// The reasons for a refusal, in the order in which they are checked.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason {
    Auth,
    Command,
    Key,
    Channel,
}

impl Reason {
    pub(super) fn name(self) -> &'static str {
        ["auth", "command", "key", "channel"][self as usize]
    }
}

#[derive(PartialEq)]
pub(super) struct Refusal {
    reason: Reason,
    context: &'static str,
    object: Box<[u8]>,
    user: Box<[u8]>,
}

impl Refusal {
    pub(super) fn new(reason: Reason, acl_context: AclContext, object: &[u8], user: &[u8]) -> Self {
        Self {
            reason,
            context: match acl_context {
                AclContext::Direct => "toplevel",
                AclContext::Queueing | AclContext::Exec => "multi",
                AclContext::Script => "lua",
            },
            object: object.into(),
            user: user.into(),
        }
    }
}

struct Entry {
    refusal: Refusal,
    count: usize,
    id: usize,
    client: Vec<u8>,
    created: u64,
    updated: u64,
}

#[derive(Default)]
pub(crate) struct RefusalLog(Mutex<State>);

#[derive(Default)]
struct State {
    /// The entries, latest first.
    entries: VecDeque<Entry>,
    next_id: usize,
    /// The count of all refusals, by [`Reason`].
    totals: [u64; 4],
}

impl RefusalLog {
    #[cold]
    pub(super) fn add(
        &self,
        refusal: Refusal,
        server: &Server,
        shared: &SharedState,
        caller: Caller,
        now: u64,
    ) {
        let mut client = Vec::new();
        if let Some(connected) = server.clients.get(caller.address.id) {
            describe(server, shared, &connected, now, &mut client);
        }
        let State { entries, next_id, totals } = &mut *self.0.lock();
        totals[refusal.reason as usize] += 1;
        let is_equal = |entry: &Entry| {
            entry.refusal == refusal && entry.updated.abs_diff(now) <= GROUPED_MILLIS
        };
        let equal = entries.iter().take(GROUPED_ENTRIES).position(is_equal);
        let (count, id, created) = match equal.and_then(|index| entries.remove(index)) {
            Some(earlier) => (earlier.count + 1, earlier.id, earlier.created),
            None => (1, std::mem::replace(next_id, *next_id + 1), now),
        };
        entries.push_front(Entry { refusal, count, id, client, created, updated: now });
        entries.truncate(shared.settings.acllog_max_len);
    }

    pub(crate) fn clear(&self) {
        self.0.lock().entries.clear();
    }

    pub(crate) fn show(&self, limit: usize, now: u64, reply: &mut Reply) {
        let entries = &self.0.lock().entries;
        reply.array(entries.len().min(limit));
        for entry in entries.iter().take(limit) {
            let Refusal { reason, context, object, user } = &entry.refusal;
            reply.map(10);
            reply.bulk("count");
            reply.count(entry.count);
            for (field, text) in [
                ("reason", reason.name().as_bytes()),
                ("context", context.as_bytes()),
                ("object", object),
                ("username", user),
            ] {
                reply.bulk(field);
                reply.bulk(text);
            }
            reply.bulk("age-seconds");
            reply.double(now.saturating_sub(entry.updated) as f64 / 1000.0);
            reply.bulk("client-info");
            reply.bulk(&entry.client);
            for (field, number) in [
                ("entry-id", entry.id as i64),
                ("timestamp-created", entry.created as i64),
                ("timestamp-last-updated", entry.updated as i64),
            ] {
                reply.bulk(field);
                reply.integer(number);
            }
        }
    }

    pub(crate) fn report(&self, info: &mut Info) {
        let totals = self.0.lock().totals;
        for (kind, total) in ["auth", "cmd", "key", "channel"].into_iter().zip(totals) {
            info.field("Stats", &format!("acl_access_denied_{kind}"), total);
        }
    }
}
