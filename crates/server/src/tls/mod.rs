//! TLS: the certificates and rules that the settings describe, and the streams that follow them.

mod client;
mod stream;

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
pub(crate) use client::connect;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};
use slotwise_config::{ClientCertificates, Settings};
pub(crate) use stream::Encrypted;

/// The configuration of a new connection's handshake.
#[derive(Clone)]
pub(crate) struct TlsConfig {
    config: Arc<ServerConfig>,
    handshake_timeout: Duration,
}

/// The TLS configuration in force, if there is a TLS port. Connections keep the configuration that
/// they began with.
#[derive(Clone, Default)]
pub(crate) struct CurrentTlsConfig(Arc<Mutex<Option<TlsConfig>>>);

impl CurrentTlsConfig {
    /// Reads the files again. An error leaves the configuration as it was.
    pub(crate) fn load(&self, settings: &Settings) -> Result<()> {
        if settings.tls_port != 0 {
            let tls_config = TlsConfig {
                config: Arc::new(server_config(settings)?),
                handshake_timeout: Duration::from_millis(settings.tls_handshake_timeout),
            };
            *self.0.lock().expect("a panic aborts") = Some(tls_config);
        }
        Ok(())
    }

    pub(crate) fn get(&self) -> TlsConfig {
        let tls_config = self.0.lock().expect("a panic aborts").clone();
        tls_config.expect("the configuration is loaded before the TLS port opens")
    }
}

fn server_config(settings: &Settings) -> Result<ServerConfig> {
    let provider = Arc::new(provider(&settings.tls_ciphersuites)?);
    let chain = certificates("tls-cert-file", &settings.tls_cert_file)?;
    let key = private_key("tls-key-file", &settings.tls_key_file)?;
    let clients = || {
        authorities("tls-auth-clients", settings).map(|roots| {
            WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
        })
    };
    let verifier = match settings.tls_auth_clients {
        ClientCertificates::Required => clients()?.build()?,
        ClientCertificates::Optional => clients()?.allow_unauthenticated().build()?,
        ClientCertificates::Unused => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions(&settings.tls_protocols)?)?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .context("cannot use tls-cert-file with tls-key-file")?;
    config.ignore_client_order = settings.tls_prefer_server_ciphers;
    // Without resumption, each connection's certificate is checked, and threads share no cache.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config)
}

fn versions(names: &str) -> Result<Vec<&'static SupportedProtocolVersion>> {
    if names.trim().is_empty() {
        return Ok(vec![&TLS12, &TLS13]);
    }
    let version = |name: &str| match &*name.to_ascii_lowercase() {
        "tlsv1.2" => Ok(&TLS12),
        "tlsv1.3" => Ok(&TLS13),
        _ => bail!("tls-protocols may name only TLSv1.2 and TLSv1.3, not {name:?}"),
    };
    names.split_whitespace().map(version).collect()
}

/// The cryptography, with the TLS 1.3 suites that `names` lists between colons, or with all.
fn provider(names: &str) -> Result<CryptoProvider> {
    use ring::cipher_suite as suites;

    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is simple to build")]
    let mut provider = ring::default_provider();
    if !names.is_empty() {
        let suite = |name| match name {
            "TLS_AES_128_GCM_SHA256" => Ok(suites::TLS13_AES_128_GCM_SHA256),
            "TLS_AES_256_GCM_SHA384" => Ok(suites::TLS13_AES_256_GCM_SHA384),
            "TLS_CHACHA20_POLY1305_SHA256" => Ok(suites::TLS13_CHACHA20_POLY1305_SHA256),
            _ => bail!("tls-ciphersuites names {name:?}, which is not supported"),
        };
        let chosen: Vec<SupportedCipherSuite> =
            names.split(':').map(suite).collect::<Result<_>>()?;
        provider.cipher_suites.retain(|suite| suite.tls13().is_none());
        provider.cipher_suites.extend(chosen);
    }
    Ok(provider)
}

/// The authorities whose signature on a peer's certificate is trusted.
fn authorities(needed_by: &str, settings: &Settings) -> Result<RootCertStore> {
    let (file, folder) = (&settings.tls_ca_cert_file, &settings.tls_ca_cert_dir);
    let mut roots = RootCertStore::empty();
    if !file.is_empty() {
        roots.add_parsable_certificates(certificates("tls-ca-cert-file", file)?);
    }
    if !folder.is_empty() {
        let entries = fs::read_dir(folder)
            .with_context(|| format!("cannot read tls-ca-cert-dir {folder:?}"))?;
        for entry in entries {
            let path = entry?.path();
            // Such a folder often holds other things too.
            if path.is_file() {
                let text = read("tls-ca-cert-dir", &path)?;
                roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&text).flatten());
            }
        }
    }
    ensure!(
        !roots.is_empty(),
        "{needed_by} needs an authority's certificate, from tls-ca-cert-file or tls-ca-cert-dir"
    );
    Ok(roots)
}

fn certificates(setting: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(setting, path)?).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.with_context(|| format!("{setting} {path:?} holds no certificate in PEM form"))
}

fn private_key(setting: &str, path: &str) -> Result<PrivateKeyDer<'static>> {
    // The parser's own error could quote the key.
    PrivateKeyDer::from_pem_slice(&read(setting, path)?)
        .map_err(|_| anyhow!("{setting} holds no unencrypted private key in PEM form"))
}

fn read(setting: &str, path: impl AsRef<Path>) -> Result<Vec<u8>> {
    let path = path.as_ref();
    ensure!(!path.as_os_str().is_empty(), "tls-port needs {setting}");
    fs::read(path).with_context(|| format!("cannot read {setting} {path:?}"))
}
