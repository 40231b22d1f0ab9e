//! Certificates of X.509 version 1, which OpenSSL before 3.2 makes unless it is given extensions.
//!
//! webpki reads only version 3. A certificate of version 1 means the same as one of version 3 with
//! no extensions, so webpki is given that copy and does all the checking. The issuer has signed the
//! original, so the original's bytes take the place of the copy's when that signature is verified.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, PrivateKeyDer,
    SignatureVerificationAlgorithm, TrustAnchor, UnixTime,
};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, Error, OtherError};
use webpki::{EndEntityCert, KeyUsage};
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, Version};

use super::extensions::Role;

/// A version 1 certificate, restated as version 3.
pub(super) struct Upgraded {
    copy: CertificateDer<'static>,
    /// The part of each that a signature covers.
    signed_original: Vec<u8>,
    signed_copy: Vec<u8>,
}

impl Upgraded {
    /// `None` for anything but a well-formed certificate of version 1.
    pub(super) fn of(der: &[u8]) -> Option<Self> {
        let mut certificate = Certificate::from_der(der).ok()?;
        let signed = &mut certificate.tbs_certificate;
        if signed.version != Version::V1 || signed.extensions.is_some() {
            return None;
        }
        let signed_original = signed.to_der().ok()?;
        signed.version = Version::V3;
        let signed_copy = signed.to_der().ok()?;
        Some(Self { copy: certificate.to_der().ok()?.into(), signed_original, signed_copy })
    }

    pub(super) fn verify(
        &self,
        role: Role,
        anchors: &[TrustAnchor],
        intermediates: &[CertificateDer],
        now: UnixTime,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> Result<(), Error> {
        let algorithms: Vec<_> = algorithms
            .iter()
            .map(|&algorithm| OverOriginal { algorithm, upgraded: self })
            .collect();
        let algorithms: Vec<_> = algorithms.iter().map(|algorithm| algorithm as _).collect();
        let usage = match role {
            Role::Client => KeyUsage::client_auth(),
            Role::Server => KeyUsage::server_auth(),
        };
        let outcome = EndEntityCert::try_from(&self.copy).and_then(|copy| {
            copy.verify_for_usage(&algorithms, anchors, intermediates, now, usage, None, None)
                .map(drop)
        });
        outcome.map_err(|reason| CertificateError::Other(OtherError(Arc::new(reason))).into())
    }
}

/// The certificate in a form from which rustls can take the public key.
pub(super) fn readable<'a>(certificate: &CertificateDer<'a>) -> CertificateDer<'a> {
    Upgraded::of(certificate).map_or_else(|| certificate.clone(), |upgraded| upgraded.copy)
}

/// The chain and key to present. Fails unless the key is that of the chain's first certificate.
pub(super) fn identity(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    provider: &CryptoProvider,
) -> Result<Arc<SingleCertAndKey>, Error> {
    let matched = CertifiedKey::from_der(chain.iter().map(readable).collect(), key, provider)?;
    Ok(Arc::new(CertifiedKey::new(chain, matched.key).into()))
}

/// An algorithm that verifies the original when it is asked about the copy.
struct OverOriginal<'a> {
    algorithm: &'a dyn SignatureVerificationAlgorithm,
    upgraded: &'a Upgraded,
}

impl std::fmt::Debug for OverOriginal<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.algorithm.fmt(out)
    }
}

impl SignatureVerificationAlgorithm for OverOriginal<'_> {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let Upgraded { signed_original, signed_copy, .. } = self.upgraded;
        let message = if message == signed_copy { signed_original } else { message };
        self.algorithm.verify_signature(public_key, message, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}
