//! The files that the TLS settings name.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use slotwise_config::Settings;

use super::keys;

/// Differs after any of the server's files has been written or replaced, even behind a link.
#[derive(PartialEq)]
pub(super) struct Stamp(Vec<Option<(u64, u64, i64, i64)>>);

impl Stamp {
    pub(super) fn of(settings: &Settings) -> Self {
        let named = [&settings.tls_cert_file, &settings.tls_key_file, &settings.tls_ca_cert_file];
        let for_peers = [&settings.tls_client_cert_file, &settings.tls_client_key_file];
        let paths = named.into_iter().chain(for_peers).map(PathBuf::from);
        let paths = paths.chain(in_authorities_folder(settings).unwrap_or_default());
        let stamp = |file: fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        Self(paths.map(|path| fs::metadata(path).ok().map(stamp)).collect())
    }
}

fn in_authorities_folder(settings: &Settings) -> Result<Vec<PathBuf>> {
    let folder = &settings.tls_ca_cert_dir;
    if folder.is_empty() {
        return Ok(Vec::new());
    }
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read tls-ca-cert-dir {folder:?}"))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.is_file());
    Ok(paths)
}

pub(super) fn authorities(settings: &Settings) -> Result<Vec<CertificateDer<'static>>> {
    let mut found = match settings.tls_ca_cert_file.as_str() {
        "" => Vec::new(),
        file => certificates("tls-ca-cert-file", file)?,
    };
    for path in in_authorities_folder(settings)? {
        // Such a folder often holds other things too.
        found.extend(CertificateDer::pem_slice_iter(&read("tls-ca-cert-dir", path)?).flatten());
    }
    Ok(found)
}

pub(super) fn certificates(setting: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(setting, path)?).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.with_context(|| format!("{setting} {path:?} holds no certificate in PEM form"))
}

pub(super) fn private_key(
    setting: &str,
    path: &str,
    password: &[u8],
) -> Result<PrivateKeyDer<'static>> {
    keys::parse(&read(setting, path)?, password).with_context(|| format!("cannot use {setting}"))
}

fn read(setting: &str, path: impl AsRef<Path>) -> Result<Vec<u8>> {
    let path = path.as_ref();
    ensure!(!path.as_os_str().is_empty(), "tls-port needs {setting}");
    let text = fs::read(path).with_context(|| format!("cannot read {setting} {path:?}"))?;
    Ok(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).into())
}
