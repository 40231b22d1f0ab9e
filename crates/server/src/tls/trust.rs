//! Which peers' certificates are trusted.
//!
//! As in Redis, a certificate must come from an authority, or be that authority's own. It may be
//! for any name: Sentinel points replicas at addresses that no certificate could foresee.

use std::sync::Arc;

use anyhow::{Result, bail};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, OtherError, RootCertStore,
    SignatureScheme,
};
use slotwise_config::{ClientCertificates, Settings};

use super::extensions::{Role, can_stand_for_itself, may_vouch_for_others};
use super::files;
use super::version1::{Upgraded, readable};

#[derive(Debug)]
pub(super) struct Trust {
    trusted: Vec<CertificateDer<'static>>,
    all: Anchors,
    /// The trusted certificates that may vouch for others, if there are any.
    authorities: Option<Anchors>,
    requires_certificate: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Anchors {
    roots: Arc<RootCertStore>,
    clients: Arc<dyn ClientCertVerifier>,
}

impl Anchors {
    /// `None` without a certificate.
    fn new<'a>(
        certificates: impl Iterator<Item = &'a CertificateDer<'static>>,
        provider: &Arc<CryptoProvider>,
    ) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.cloned());
        let roots = Arc::new(roots);
        let clients =
            WebPkiClientVerifier::builder_with_provider(Arc::clone(&roots), Arc::clone(provider));
        Some(Self { roots, clients: clients.build().ok()? })
    }
}

impl Trust {
    pub(super) fn new(
        needed_by: &str,
        settings: &Settings,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self> {
        let trusted = files::authorities(settings)?;
        let Some(all) = Anchors::new(trusted.iter(), provider) else {
            bail!(
                "{needed_by} needs an authority's certificate, from tls-ca-cert-file or tls-ca-cert-dir"
            )
        };
        let authorities = trusted.iter().filter(|it| may_vouch_for_others(it));
        Ok(Self {
            all,
            authorities: Anchors::new(authorities, provider),
            trusted,
            requires_certificate: settings.tls_auth_clients == ClientCertificates::Required,
            algorithms: provider.signature_verification_algorithms,
        })
    }

    /// Verifies a peer's certificate against the anchors that may vouch for it.
    fn verify(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
        role: Role,
    ) -> Result<(), Error> {
        let algorithms = self.algorithms.all;
        let check = |Anchors { roots, clients }: &Anchors| match (Upgraded::of(certificate), role) {
            (Some(upgraded), _) => {
                upgraded.verify(role, &roots.roots, intermediates, now, algorithms)
            }
            (None, Role::Client) => {
                clients.verify_client_cert(certificate, intermediates, now).map(drop)
            }
            (None, Role::Server) => {
                let parsed = ParsedCertificate::try_from(certificate)?;
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    roots,
                    intermediates,
                    now,
                    algorithms,
                )
            }
        };
        if !self.trusted.contains(certificate) || !can_stand_for_itself(certificate, role) {
            return check(self.authorities.as_ref().ok_or(CertificateError::UnknownIssuer)?);
        }
        match check(&self.all) {
            // webpki gives this reason only after it has checked the dates, and the handshake proves
            // that the peer has the key.
            Err(Error::InvalidCertificate(CertificateError::Other(OtherError(reason))))
                if reason.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }
}

/// The methods that the verifiers of both ends have in common.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls12_signature(message, &readable(certificate), signature, &self.algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, &readable(certificate), signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify(certificate, intermediates, now, Role::Server)?;
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!();
}

impl ClientCertVerifier for Trust {
    fn client_auth_mandatory(&self) -> bool {
        self.requires_certificate
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.all.clients.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(certificate, intermediates, now, Role::Client)?;
        Ok(ClientCertVerified::assertion())
    }

    verify_signatures!();
}
