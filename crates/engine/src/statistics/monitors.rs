//! MONITOR's lines. They are effects, so every monitor sees calls in the order in which they took
//! effect, whichever shards ran them.

use crate::{Args, Client, Command, Context, EffectKind, Flags, TransactionRole};

impl Context<'_> {
    /// Starts or stops showing calls to the session's client. If that is a change, all shards must
    /// be held.
    pub(crate) fn set_monitoring(&mut self, wanted: bool) {
        if std::mem::replace(&mut self.session().is_monitor, wanted) == wanted {
            return;
        }
        let address = self.caller().address;
        let mut monitors = self.server().statistics.monitors.write();
        monitors.retain(|monitor| *monitor != address);
        monitors.extend(wanted.then_some(address));
        let is_monitored = !monitors.is_empty();
        // The shards are all held if the caller was a monitor, or is to be one.
        if is_monitored != self.status().is_monitored {
            self.global().change_status(|status| status.is_monitored = is_monitored);
        }
    }

    /// Shows a call to the monitors, if there are any.
    #[inline]
    pub fn show_to_monitors(&mut self, command: &Command, args: Args) {
        // With no shard held, effects have no place in the order.
        if self.status().is_monitored && self.shards().next().is_some() {
            self.show(command, args);
        }
    }

    #[cold]
    fn show(&mut self, command: &Command, args: Args) {
        let client = self.server().clients.get(self.caller().address.id);
        self.show_call_of(client.as_deref(), command, args);
    }

    /// As [`show_to_monitors`](Self::show_to_monitors), for a `client` that may have left since.
    #[cold]
    pub fn show_call_of(&mut self, client: Option<&Client>, command: &Command, args: Args) {
        // Redis flags scripts `SKIP_MONITOR` only in order to show them ahead of their calls.
        if command.flags.contains(Flags::ADMIN)
            || command.flags & (Flags::SKIP_MONITOR | Flags::SCRIPT) == Flags::SKIP_MONITOR
        {
            return;
        }
        let (caller, micros) = (self.caller(), self.start_micros());
        let (scheme, source) = match client.map(|client| &*client.endpoints.peer) {
            _ if caller.in_script() => ("", "lua"),
            Some(peer) => match peer.strip_suffix(":0") {
                Some(path) => ("unix:", path),
                None => ("", peer),
            },
            None => ("", "?:0"),
        };
        let (seconds, fraction, db) = (micros / 1_000_000, micros % 1_000_000, caller.db);
        let mut line = format!("+{seconds}.{fraction:06} [{db} {scheme}{source}]").into_bytes();
        for arg in command.redacted(args) {
            quote(arg, &mut line);
        }
        line.extend(b"\r\n");
        let mut to = self.server().statistics.monitors.read().clone();
        // After RESET or QUIT it expects no more lines.
        to.retain(|monitor| command.role != TransactionRole::Abandon || *monitor != caller.address);
        let to = to.into_iter().collect();
        self.emit(EffectKind::Message { to, frame: slotwise_buffers::Buffer::from(line).into() });
    }
}

/// In the form that redis-cli reads back.
fn quote(arg: &[u8], line: &mut Vec<u8>) {
    line.extend(b" \"");
    for &byte in arg {
        match byte {
            b'\'' => line.push(byte),
            0x07 => line.extend(br"\a"),
            0x08 => line.extend(br"\b"),
            _ => line.extend(byte.escape_ascii()),
        }
    }
    line.push(b'"');
}
