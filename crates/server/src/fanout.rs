//! Gives a member of a cluster the commands that span all primaries, and the sockets that they need.

use std::time::Duration;

use slotwise_config::Settings;
use slotwise_engine::Server;
use slotwise_fanout::{Fanout, Socket, Span};
use slotwise_replication::Tcp;

use crate::tls;

pub(crate) fn establish(server: &mut Server) {
    let modules: &[(&str, &[(&str, Span)])] = &[
        #[cfg(feature = "search")]
        ("search", slotwise_search::SPANS),
        #[cfg(feature = "timeseries")]
        ("timeseries", slotwise_timeseries::SPANS),
    ];
    let built_in = modules.iter().filter(|(name, _)| server.has_module(name.as_bytes()));
    let fanout = Fanout::new(built_in.flat_map(|(_, spans)| *spans).copied(), connect);
    server.set_coordinator(Box::new(fanout));
}

fn connect(
    host: &str,
    port: u16,
    timeout: Duration,
    settings: &Settings,
) -> Result<Box<dyn Socket>, String> {
    match (Tcp { encrypt: tls::connect }).open(
        (host, port),
        settings.tls_cluster,
        timeout,
        settings,
    ) {
        Ok((socket, _)) => Ok(Box::new(socket)),
        Err(error) => Err(format!("{error:#}")),
    }
}
