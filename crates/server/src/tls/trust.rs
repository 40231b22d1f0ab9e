//! Which peers' certificates are trusted.
//!
//! As in Redis, a certificate must come from an authority, or be that authority's own. It may be
//! for any name: Sentinel points replicas at addresses that no certificate could foresee.

use std::sync::Arc;

use anyhow::{Result, ensure};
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

use super::files;

#[derive(Debug)]
pub(super) struct Trust {
    authorities: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
    clients: Arc<dyn ClientCertVerifier>,
    requires_certificate: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    pub(super) fn new(
        needed_by: &str,
        settings: &Settings,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self> {
        let (authorities, mut roots) = (files::authorities(settings)?, RootCertStore::empty());
        roots.add_parsable_certificates(authorities.iter().cloned());
        ensure!(
            !roots.is_empty(),
            "{needed_by} needs an authority's certificate, from tls-ca-cert-file or tls-ca-cert-dir"
        );
        let roots = Arc::new(roots);
        let clients =
            WebPkiClientVerifier::builder_with_provider(Arc::clone(&roots), Arc::clone(provider));
        Ok(Self {
            authorities,
            roots,
            clients: clients.build()?,
            requires_certificate: settings.tls_auth_clients == ClientCertificates::Required,
            algorithms: provider.signature_verification_algorithms,
        })
    }

    /// Overrules the refusal of a trusted authority's own certificate. webpki gives this reason
    /// only after it has checked the dates, and the handshake proves that the peer has the key.
    fn admit_authority(&self, certificate: &CertificateDer, refusal: Error) -> Result<(), Error> {
        match &refusal {
            Error::InvalidCertificate(CertificateError::Other(OtherError(reason)))
                if reason.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
                    && self.authorities.contains(certificate) =>
            {
                Ok(())
            }
            _ => Err(refusal),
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
        let (parsed, algorithms) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
        verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            algorithms,
        )
        .or_else(|refusal| self.admit_authority(certificate, refusal))?;
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!();
}

impl ClientCertVerifier for Trust {
    fn client_auth_mandatory(&self) -> bool {
        self.requires_certificate
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.clients.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.clients.verify_client_cert(certificate, intermediates, now).or_else(|refusal| {
            self.admit_authority(certificate, refusal).map(|()| ClientCertVerified::assertion())
        })
    }

    verify_signatures!();
}
