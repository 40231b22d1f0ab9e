//! The settings that say which primary a server replicates, and how.

use std::fmt;

use super::syntax::Syntax;

/// The server that a replica replicates.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Primary {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Primary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

/// Whether a replica loads a full sync straight from its socket.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DisklessLoad {
    Disabled,
    OnEmptyDb,
    /// Keeps the old data if the transfer breaks. Slotwise does so by loading through a file.
    SwapDb,
    FlushDb,
}

/// A host and a port, or `no one`.
pub(super) struct HostAndPort;

impl Syntax<Option<Primary>> for HostAndPort {
    fn is_list(&self) -> bool {
        true
    }

    fn parse(&self, text: &str, value: &mut Option<Primary>) -> Result<(), String> {
        *value = match text.split_once(' ') {
            _ if text.eq_ignore_ascii_case("no one") => None,
            Some((host, port)) if !host.is_empty() => Some(Primary {
                host: host.into(),
                port: port.parse().map_err(|_| "Invalid master port")?,
            }),
            _ => return Err("it takes a host and a port, or \"no one\"".into()),
        };
        Ok(())
    }

    fn show(&self, value: &Option<Primary>) -> String {
        value.as_ref().map_or_else(String::new, |Primary { host, port }| format!("{host} {port}"))
    }

    fn show_exactly(&self, value: &Option<Primary>) -> String {
        if value.is_some() { self.show(value) } else { "no one".into() }
    }
}
