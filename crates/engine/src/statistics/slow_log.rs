//! The latest calls that took longer than `slowlog-log-slower-than`.

use std::collections::VecDeque;

use slotwise_config::Settings;

use crate::{Args, Caller, Command, Context};

#[derive(Default)]
pub(crate) struct SlowLog {
    /// The newest first.
    pub(crate) entries: VecDeque<Entry>,
    next_id: u64,
}

pub(crate) struct Entry {
    pub(crate) id: u64,
    /// Unix time in seconds.
    pub(crate) time: u64,
    pub(crate) micros: u64,
    pub(crate) args: Vec<Vec<u8>>,
    /// Like `name`, empty for a script's call.
    pub(crate) peer: Box<str>,
    pub(crate) name: Vec<u8>,
}

impl Context<'_> {
    #[cold]
    pub(super) fn add_to_slow_log(
        &self,
        command: &Command,
        args: Args,
        caller: Caller,
        micros: u64,
        others: u64,
    ) {
        let mut args = abridged(command.redacted(args), self.settings());
        if others > 0 {
            args.push(format!("... (timed together with {others} more)").into_bytes());
        }
        let client = self.server().clients.get(caller.address.id);
        let (peer, name) = client
            .filter(|_| !caller.in_script())
            .map(|client| (client.endpoints.peer.clone(), client.name()))
            .unwrap_or_default();
        let log = &mut *self.server().statistics.slow_log.lock();
        log.entries.push_front(Entry {
            id: log.next_id,
            time: self.start_micros() / 1_000_000,
            micros,
            args,
            peer,
            name,
        });
        log.next_id += 1;
        log.entries.truncate(self.settings().slowlog_max_len);
    }
}

fn abridged<'a>(
    args: impl ExactSizeIterator<Item = &'a [u8]>,
    settings: &Settings,
) -> Vec<Vec<u8>> {
    let (count, max_count) = (args.len(), settings.slowlog_entry_max_argc);
    let kept = if count > max_count { max_count - 1 } else { count };
    let abridge = |arg: &[u8]| match arg.split_at_checked(settings.slowlog_entry_max_string_len) {
        Some((head, rest @ [_, ..])) => {
            [head, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => arg.to_vec(),
    };
    let rest = (kept < count).then(|| format!("... ({} more arguments)", count - kept).into());
    args.take(kept).map(abridge).chain(rest).collect()
}
