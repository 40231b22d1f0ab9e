//! Connections to other servers: a replica's to its primary, and those within a cluster.

use std::net::TcpStream;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use slotwise_config::Settings;
use slotwise_replication::Socket;

use super::{Trust, files, protocols, version1};

/// The files are read for each connection, so a renewed certificate needs no further step.
pub(crate) fn connect(
    mut socket: TcpStream,
    host: &str,
    settings: &Settings,
) -> Result<Box<dyn Socket>> {
    // The name is only for proxies that route by it.
    let name = ServerName::try_from(host.to_owned()).unwrap_or(socket.peer_addr()?.ip().into());
    let mut connection = ClientConnection::new(Arc::new(config(settings)?), name)?;
    connection.complete_io(&mut socket)?;
    Ok(Box::new(StreamOwned::new(connection, socket)))
}

pub(super) fn config(settings: &Settings) -> Result<ClientConfig> {
    let (provider, versions) = protocols(settings)?;
    let trust = Trust::new("tls-replication", settings, &provider)?;
    let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
        .with_protocol_versions(&versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust));
    let (prefix, chain, key, password) = match settings.tls_client_cert_file.is_empty() {
        true if settings.tls_cert_file.is_empty() => return Ok(builder.with_no_client_auth()),
        true => {
            ("tls", &settings.tls_cert_file, &settings.tls_key_file, &settings.tls_key_file_pass)
        }
        false => (
            "tls-client",
            &settings.tls_client_cert_file,
            &settings.tls_client_key_file,
            &settings.tls_client_key_file_pass,
        ),
    };
    ensure!(!key.is_empty(), "{prefix}-cert-file needs {prefix}-key-file");
    let chain = files::certificates(&format!("{prefix}-cert-file"), chain)?;
    let key = files::private_key(&format!("{prefix}-key-file"), key, password)?;
    Ok(builder.with_client_cert_resolver(version1::identity(chain, key, &provider)?))
}
