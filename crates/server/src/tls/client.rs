//! A replica's connection to its primary.
//!
//! As in Redis, the primary's certificate must come from a trusted authority, but may be for any
//! name: Sentinel points replicas at addresses that no certificate could foresee.

use std::net::TcpStream;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    StreamOwned,
};
use slotwise_config::Settings;
use slotwise_replication::Socket;

use super::{authorities, certificates, private_key, provider, versions};

/// The files are read for each connection, so a renewed certificate needs no further step.
pub(crate) fn connect(mut socket: TcpStream, settings: &Settings) -> Result<Box<dyn Socket>> {
    // The name is only for proxies that route by it.
    let host = settings.replicaof.as_ref().map(|primary| primary.host.clone());
    let name =
        ServerName::try_from(host.unwrap_or_default()).unwrap_or(socket.peer_addr()?.ip().into());
    let mut connection = ClientConnection::new(Arc::new(config(settings)?), name)?;
    connection.complete_io(&mut socket)?;
    Ok(Box::new(StreamOwned::new(connection, socket)))
}

fn config(settings: &Settings) -> Result<ClientConfig> {
    let provider = provider(&settings.tls_ciphersuites)?;
    let verifier = AnyName {
        roots: authorities("tls-replication", settings)?,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&versions(&settings.tls_protocols)?)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let (prefix, chain, key) = match settings.tls_client_cert_file.is_empty() {
        true if settings.tls_cert_file.is_empty() => return Ok(builder.with_no_client_auth()),
        true => ("tls", &settings.tls_cert_file, &settings.tls_key_file),
        false => ("tls-client", &settings.tls_client_cert_file, &settings.tls_client_key_file),
    };
    ensure!(!key.is_empty(), "{prefix}-cert-file needs {prefix}-key-file");
    let chain = certificates(&format!("{prefix}-cert-file"), chain)?;
    Ok(builder.with_client_auth_cert(chain, private_key(&format!("{prefix}-key-file"), key)?)?)
}

#[derive(Debug)]
struct AnyName {
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let certificate = ParsedCertificate::try_from(certificate)?;
        verify_server_cert_signed_by_trust_anchor(
            &certificate,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        )?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
