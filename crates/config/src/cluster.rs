//! The cluster modes, and what a node says about itself.

use std::net::IpAddr;

use super::Settings;
use super::syntax::Choice;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClusterMode {
    Off,
    /// A node of a Redis Cluster.
    Member,
    /// A lone server that owns every slot, and allows commands across slots.
    Emulated,
}

pub(super) const MODES: Choice<ClusterMode> = Choice(&[
    ("yes", ClusterMode::Member),
    ("no", ClusterMode::Off),
    ("emulated", ClusterMode::Emulated),
]);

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
    /// Whether clients see a cluster, real or emulated.
    #[inline]
    pub fn in_cluster_mode(&self) -> bool {
        self.cluster_mode != ClusterMode::Off
    }

    #[inline]
    pub fn is_cluster_member(&self) -> bool {
        self.cluster_mode == ClusterMode::Member
    }

    /// The server's mode, as INFO and HELLO name it.
    pub fn mode(&self) -> &'static str {
        if self.in_cluster_mode() { "cluster" } else { "standalone" }
    }
}

/// Checks the settings that matter only to a member.
pub(super) fn check_member(settings: &Settings) -> Result<(), String> {
    // Other characters could break up the node's line in `cluster-config-file`.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-./_".contains(c);
    if !settings.is_cluster_member() {
        Ok(())
    } else if !settings.cluster_slot_stats.eq_ignore_ascii_case("no") {
        Err("cluster-slot-stats-enabled must be 'no' on a node of a cluster".into())
    } else if !settings.cluster_announce_human_nodename.chars().all(is_plain) {
        Err("Announced human node name contained invalid character".into())
    } else {
        Ok(())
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
