//! TLS between a load and its server, under a certificate that is made for the occasion.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use anyhow::Result;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use tempfile::TempDir;

use crate::wire;

const HOST: &str = "localhost";

/// A server's TLS port, and what a client needs to trust it.
pub struct TlsPort {
    pub(super) address: SocketAddr,
    config: Arc<ClientConfig>,
    /// The certificate and its key, which a server may read again at any time.
    _files: TempDir,
}

impl TlsPort {
    /// Has a running server, which must be on this machine, listen for TLS as well.
    pub fn open(server: SocketAddr) -> Result<Self> {
        let identity = rcgen::generate_simple_self_signed([HOST.to_owned()])?;
        let files = TempDir::new()?;
        let [certificate, key] = ["certificate.pem", "key.pem"]
            .map(|name| files.path().join(name).display().to_string());
        fs::write(&certificate, identity.cert.pem())?;
        fs::write(&key, identity.signing_key.serialize_pem())?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let port = address.port().to_string();
        let settings = [
            ["tls-cert-file", &certificate],
            ["tls-key-file", &key],
            ["tls-auth-clients", "no"],
            ["tls-port", &port],
        ];
        wire::call(server, &[&["CONFIG", "SET"], settings.as_flattened()].concat())?;

        let mut roots = RootCertStore::empty();
        roots.add(identity.cert.der().clone())?;
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(TlsPort { address, config: Arc::new(config), _files: files })
    }

    pub(super) fn shake_hands(&self, socket: &mut TcpStream) -> Result<ClientConnection> {
        let mut session = ClientConnection::new(Arc::clone(&self.config), HOST.try_into()?)?;
        session.complete_io(socket)?;
        Ok(session)
    }
}
