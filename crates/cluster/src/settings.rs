//! The settings, as the bus needs them.

use anyhow::{Context, Result, ensure};
use slotwise_cluster_bus::{BUS_PORT_OFFSET, Config};
use slotwise_config::Settings;
use slotwise_engine::slots::Endpoint;

/// The port on which a member listens for other nodes.
pub fn bus_port(settings: &Settings) -> Result<u16> {
    let (name, port) = match settings.tls_cluster {
        true => ("tls-port", settings.tls_port),
        false => ("port", settings.port),
    };
    ensure!(
        port != 0,
        "a node of a cluster needs `{name}` while tls-cluster is {}",
        if settings.tls_cluster { "yes" } else { "no" }
    );
    match settings.cluster_port {
        0 => port.checked_add(BUS_PORT_OFFSET).with_context(|| {
            format!(
                "{name} {port} leaves no room for the cluster bus 10000 above it; set cluster-port"
            )
        }),
        chosen => Ok(chosen),
    }
}

/// Where clients are told to reach this node. The address is empty unless one is announced.
pub(crate) fn announced_endpoint(settings: &Settings) -> Endpoint {
    Endpoint {
        ip: settings.cluster_announce_ip.clone(),
        hostname: settings.cluster_announce_hostname.clone(),
        port: announced_or(settings.cluster_announce_port, settings.port),
        tls_port: announced_or(settings.cluster_announce_tls_port, settings.tls_port),
    }
}

fn announced_or(announced: u16, actual: u16) -> u16 {
    if announced == 0 { actual } else { announced }
}

pub(crate) fn bus_config(settings: &Settings, is_data_partial: bool) -> Config {
    let Endpoint { ip, hostname, port, tls_port } = announced_endpoint(settings);
    let listening = bus_port(settings).expect("the start and CONFIG SET refuse such ports");
    Config {
        port,
        tls_port,
        bus_port: announced_or(settings.cluster_announce_bus_port, listening),
        uses_tls: settings.tls_cluster,
        announced_ip: ip,
        hostname,
        name: settings.cluster_announce_human_nodename.clone(),
        node_timeout: settings.cluster_node_timeout,
        require_full_coverage: settings.cluster_require_full_coverage,
        allow_replica_migration: settings.cluster_allow_replica_migration,
        migration_barrier: settings.cluster_migration_barrier,
        replica_no_failover: settings.cluster_replica_no_failover,
        // 0 admits a copy of any age, but half a copy must never take over.
        replica_validity_factor: settings
            .cluster_replica_validity_factor
            .max(is_data_partial.into()),
        replica_ping_period: settings.repl_ping_replica_period.saturating_mul(1000),
        max_bulk_len: settings.max_string_len(),
    }
}
