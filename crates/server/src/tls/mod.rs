//! TLS: the certificates and rules that the settings describe, and the streams that follow them.

mod ciphers;
mod client;
mod extensions;
mod files;
mod keys;
mod stream;
mod trust;
mod version1;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
pub(crate) use client::connect;
use files::Stamp;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::NoServerSessionStorage;
use rustls::version::{TLS12, TLS13};
use rustls::{DEFAULT_VERSIONS, ServerConfig, SupportedProtocolVersion};
use slotwise_cluster::BusTls;
use slotwise_config::{ClientCertificates, Settings};
pub(crate) use stream::Encrypted;
use trust::Trust;

use crate::problems::Problems;

/// How often the files are looked at, to see whether a certificate has been renewed.
const RENEWAL_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The configuration of a new connection's handshake.
#[derive(Clone)]
pub(crate) struct TlsConfig {
    config: Arc<ServerConfig>,
    handshake_timeout: Duration,
    /// Only on a member of a cluster, under `tls-cluster`.
    bus: Option<BusTls>,
}

impl TlsConfig {
    fn read(settings: &Settings) -> Result<Self> {
        let config = Arc::new(server_config(settings, "tls-auth-clients")?);
        let handshake_timeout = Duration::from_millis(settings.tls_handshake_timeout);
        let bus = (settings.is_cluster_member() && settings.tls_cluster).then(|| {
            // A certificate is all that authenticates a node.
            let mut strict = settings.clone();
            strict.tls_auth_clients = ClientCertificates::Required;
            let server = server_config(&strict, "tls-cluster")?.into();
            anyhow::Ok(BusTls {
                server,
                client: client::config(settings)?.into(),
                handshake_timeout,
            })
        });
        Ok(Self { config, handshake_timeout, bus: bus.transpose()? })
    }
}

/// A configuration, and what it was made from.
pub(crate) struct LoadedTlsConfig {
    tls_config: TlsConfig,
    settings: Settings,
    /// The files as they were before the latest attempt to read them.
    stamp: Stamp,
}

impl LoadedTlsConfig {
    /// `None` if there is no TLS port.
    pub(crate) fn read(settings: &Settings) -> Result<Option<Self>> {
        if settings.tls_port == 0 {
            return Ok(None);
        }
        let stamp = Stamp::of(settings);
        Ok(Some(Self { tls_config: TlsConfig::read(settings)?, settings: settings.clone(), stamp }))
    }

    /// A renewal that is only half written fails, and is tried again at the next change.
    fn renew(&mut self) {
        let stamp = Stamp::of(&self.settings);
        if stamp == self.stamp {
            return;
        }
        self.stamp = stamp;
        match TlsConfig::read(&self.settings) {
            Ok(tls_config) => {
                self.tls_config = tls_config;
                tracing::info!("Reloaded the TLS certificates");
            }
            Err(error) => tracing::warn!("Keeping the TLS certificates in use: {error:#}"),
        }
    }
}

/// The TLS configuration in force, if there is a TLS port. Connections keep the configuration that
/// they began with.
#[derive(Clone, Default)]
pub(crate) struct CurrentTlsConfig {
    loaded: Arc<Mutex<Option<LoadedTlsConfig>>>,
    /// A copy for the cluster bus, which must not wait while the files are read.
    bus: Arc<parking_lot::Mutex<Option<BusTls>>>,
}

impl CurrentTlsConfig {
    /// Reads the files again. An error leaves the configuration as it was.
    pub(crate) fn load(&self, settings: &Settings) -> Result<()> {
        self.replace(LoadedTlsConfig::read(settings)?);
        Ok(())
    }

    pub(crate) fn replace(&self, loaded: Option<LoadedTlsConfig>) {
        let mut current = self.lock();
        *self.bus.lock() = loaded.as_ref().and_then(|loaded| loaded.tls_config.bus.clone());
        *current = loaded;
    }

    pub(crate) fn for_bus(&self) -> Option<BusTls> {
        self.bus.lock().clone()
    }

    pub(crate) fn get(&self) -> Option<TlsConfig> {
        self.lock().as_ref().map(|loaded| loaded.tls_config.clone())
    }

    pub(crate) async fn follow_renewals(self) {
        loop {
            tokio::time::sleep(RENEWAL_CHECK_INTERVAL).await;
            if let Some(loaded) = &mut *self.lock() {
                loaded.renew();
                *self.bus.lock() = loaded.tls_config.bus.clone();
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<LoadedTlsConfig>> {
        self.loaded.lock().expect("a panic aborts")
    }
}

/// Notes all that keeps the server's configuration from loading.
pub(crate) fn check(settings: &Settings, problems: &mut Problems) {
    let Err(first) = LoadedTlsConfig::read(settings) else { return };
    // Loading ends at its first problem, so the files are also read one by one.
    let needs_authorities = settings.tls_auth_clients != ClientCertificates::Unused;
    let others = [
        certificate_chain(settings).err(),
        private_key(settings).err(),
        needs_authorities.then(|| files::authorities(settings).err()).flatten(),
    ];
    let reason = first.to_string();
    problems.extend([first]);
    problems.extend(others.into_iter().flatten().filter(|other| other.to_string() != reason));
}

fn certificate_chain(settings: &Settings) -> Result<Vec<CertificateDer<'static>>> {
    files::certificates("tls-cert-file", &settings.tls_cert_file)
}

fn private_key(settings: &Settings) -> Result<PrivateKeyDer<'static>> {
    files::private_key("tls-key-file", &settings.tls_key_file, &settings.tls_key_file_pass)
}

/// `checked_by` names the setting for which peers' certificates are checked, if they are.
fn server_config(settings: &Settings, checked_by: &str) -> Result<ServerConfig> {
    let (provider, versions) = protocols(settings)?;
    let (chain, key) = (certificate_chain(settings)?, private_key(settings)?);
    let builder = ServerConfig::builder_with_provider(Arc::clone(&provider))
        .with_protocol_versions(&versions)?;
    let builder = if settings.tls_auth_clients == ClientCertificates::Unused {
        builder.with_no_client_auth()
    } else {
        let trust = Trust::new(checked_by, settings, &provider)?;
        builder.with_client_cert_verifier(Arc::new(trust))
    };
    let identity = version1::identity(chain, key, &provider);
    let mut config =
        builder.with_cert_resolver(identity.context("cannot use tls-cert-file with tls-key-file")?);
    config.ignore_client_order = settings.tls_prefer_server_ciphers;
    // Without resumption, each connection's certificate is checked, and threads share no cache.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config)
}

type Versions = Vec<&'static SupportedProtocolVersion>;

/// The suites and versions that both ends of a connection may use.
fn protocols(settings: &Settings) -> Result<(Arc<CryptoProvider>, Versions)> {
    let versions = versions(&settings.tls_protocols)?;
    let (tls12, tls13) =
        (ciphers::tls12(&settings.tls_ciphers), ciphers::tls13(&settings.tls_ciphersuites));
    ensure!(
        !tls12.is_empty() || !versions.contains(&&TLS12),
        "tls-ciphers leaves no suite with ECDHE and AES-GCM or ChaCha20, as TLSv1.2 needs here"
    );
    ensure!(
        !tls13.is_empty() || !versions.contains(&&TLS13),
        "tls-ciphersuites leaves no suite with AES-GCM or ChaCha20, as TLSv1.3 needs here"
    );
    let cipher_suites = [tls13, tls12].concat();
    Ok((CryptoProvider { cipher_suites, ..aws_lc_rs::default_provider() }.into(), versions))
}

/// Older versions may be named too, but are never spoken.
fn versions(names: &str) -> Result<Versions> {
    if names.trim().is_empty() {
        return Ok(DEFAULT_VERSIONS.into());
    }
    let mut versions = Vec::new();
    for name in names.split_whitespace() {
        match &*name.to_ascii_lowercase() {
            "tlsv1" | "tlsv1.1" => {}
            "tlsv1.2" => versions.push(&TLS12),
            "tlsv1.3" => versions.push(&TLS13),
            _ => bail!("tls-protocols names {name:?}, which is no version of TLS"),
        }
    }
    ensure!(!versions.is_empty(), "tls-protocols must name TLSv1.2 or TLSv1.3");
    Ok(versions)
}
