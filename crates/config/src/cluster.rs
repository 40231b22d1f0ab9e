//! What a node in cluster mode says about itself.

use std::net::IpAddr;

use super::Settings;
use super::syntax::Choice;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EndpointType {
    Ip,
    Hostname,
    Unknown,
}

pub(super) const ENDPOINT_TYPES: Choice<EndpointType> = Choice(&[
    ("ip", EndpointType::Ip),
    ("hostname", EndpointType::Hostname),
    ("unknown-endpoint", EndpointType::Unknown),
]);

impl Settings {
    /// The server's mode, as INFO and HELLO name it.
    pub fn mode(&self) -> &'static str {
        if self.cluster_enabled { "cluster" } else { "standalone" }
    }
}

pub(super) fn check_ip(settings: &Settings) -> Result<(), String> {
    match &settings.cluster_announce_ip {
        ip if ip.parse::<IpAddr>().is_ok() => Ok(()),
        name => check_name(name, "Hostnames for cluster-announce-ip", 46),
    }
}

pub(super) fn check_hostname(settings: &Settings) -> Result<(), String> {
    check_name(&settings.cluster_announce_hostname, "Hostnames", 256)
}

/// Other characters could break up the line of CLUSTER NODES.
fn check_name(name: &str, what: &str, too_long: usize) -> Result<(), String> {
    if name.len() >= too_long {
        return Err(format!("{what} must be less than {too_long} characters"));
    }
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)) {
        return Err("Hostnames may only contain alphanumeric characters, hyphens or dots".into());
    }
    Ok(())
}
