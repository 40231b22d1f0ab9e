//! Sending the log's lines to the system's log daemon.

use std::io;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use slotwise_config::Settings;
use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

const SOCKET: &str = if cfg!(target_os = "macos") { "/var/run/syslog" } else { "/dev/log" };
/// How long a daemon that is behind may hold up the thread that logs.
const MAX_WAIT: Duration = Duration::from_millis(10);

pub(crate) struct Syslog {
    /// Not connected, so that the daemon may start later or start again.
    socket: UnixDatagram,
    facility: u8,
    tag: String,
}

impl Syslog {
    pub(crate) fn new(settings: &Settings) -> io::Result<Self> {
        let socket = UnixDatagram::unbound()?;
        socket.set_write_timeout(Some(MAX_WAIT))?;
        let tag = format!("{}[{}]", settings.syslog_ident, std::process::id());
        Ok(Self { socket, facility: settings.syslog_facility, tag })
    }

    fn line(&self, level: Level) -> Line<'_> {
        let severity = match level {
            Level::ERROR => 3,
            Level::WARN => 4,
            Level::INFO => 5,
            Level::DEBUG => 6,
            Level::TRACE => 7,
        };
        Line { syslog: self, priority: self.facility << 3 | severity }
    }
}

impl<'a> MakeWriter<'a> for Syslog {
    type Writer = Line<'a>;

    fn make_writer(&'a self) -> Line<'a> {
        self.line(Level::INFO)
    }

    fn make_writer_for(&'a self, event: &Metadata) -> Line<'a> {
        self.line(*event.level())
    }
}

/// Takes a whole line in one write.
pub(crate) struct Line<'a> {
    syslog: &'a Syslog,
    priority: u8,
}

impl io::Write for Line<'_> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let Syslog { socket, tag, .. } = self.syslog;
        let header = format!("<{}>{tag}: ", self.priority);
        // Without a daemon that takes the line, the line is still in the ordinary log.
        _ = socket.send_to(&[header.as_bytes(), text.trim_ascii()].concat(), SOCKET);
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
