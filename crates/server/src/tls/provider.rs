//! The cryptography: ring's, and ECDSA on the curve P-521, which ring lacks.

use std::sync::{Arc, LazyLock};

use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{Signature, VerifyingKey};
use p521::pkcs8::{DecodePrivateKey, EncodePublicKey};
use p521::{FieldBytes, SecretKey};
use rustls::crypto::{CryptoProvider, KeyProvider, WebPkiSupportedAlgorithms, ring};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
    SubjectPublicKeyInfoDer, alg_id,
};
use rustls::sign::{Signer, SigningKey};
use rustls::{Error, SignatureAlgorithm, SignatureScheme, SupportedCipherSuite};
use sha2::{Digest, Sha256, Sha384, Sha512};

pub(super) fn with_suites(cipher_suites: Vec<SupportedCipherSuite>) -> CryptoProvider {
    CryptoProvider {
        cipher_suites,
        signature_verification_algorithms: *ALGORITHMS,
        key_provider: &Keys,
        ..ring_provider()
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
fn ring_provider() -> CryptoProvider {
    ring::default_provider()
}

static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
    let ring = ring_provider().signature_verification_algorithms;
    let (mut all, mut mapping) = (ring.all.to_vec(), ring.mapping.to_vec());
    mapping.push((SignatureScheme::ECDSA_NISTP521_SHA512, &[]));
    for p521 in &P521_VERIFIERS {
        all.push(p521);
        // TLS 1.3 uses only a scheme's first algorithm. In TLS 1.2 a scheme allows any curve.
        for (_, algorithms) in mapping.iter_mut().filter(|(scheme, _)| *scheme == p521.scheme) {
            *algorithms = [algorithms, &[p521 as _][..]].concat().leak();
        }
    }
    WebPkiSupportedAlgorithms { all: all.leak(), mapping: mapping.leak() }
});

#[derive(Debug)]
struct P521Verifier {
    scheme: SignatureScheme,
    id: AlgorithmIdentifier,
    digest: fn(&[u8]) -> FieldBytes,
}

static P521_VERIFIERS: [P521Verifier; 3] = [
    P521Verifier {
        scheme: SignatureScheme::ECDSA_NISTP256_SHA256,
        id: alg_id::ECDSA_SHA256,
        digest: padded_digest::<Sha256>,
    },
    P521Verifier {
        scheme: SignatureScheme::ECDSA_NISTP384_SHA384,
        id: alg_id::ECDSA_SHA384,
        digest: padded_digest::<Sha384>,
    },
    P521Verifier {
        scheme: SignatureScheme::ECDSA_NISTP521_SHA512,
        id: alg_id::ECDSA_SHA512,
        digest: padded_digest::<Sha512>,
    },
];

/// The same number at the curve's width. The p521 crate refuses SHA-256 as too short otherwise,
/// though OpenSSL signs certificates with SHA-256 by default.
fn padded_digest<D: Digest>(message: &[u8]) -> FieldBytes {
    let (digest, mut padded) = (D::digest(message), FieldBytes::default());
    let start = padded.len() - digest.len();
    padded[start..].copy_from_slice(&digest);
    padded
}

impl SignatureVerificationAlgorithm for P521Verifier {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let verify = || {
            VerifyingKey::from_sec1_bytes(public_key)?
                .verify_prehash(&(self.digest)(message), &Signature::from_der(signature)?)
        };
        verify().map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.id
    }
}

#[derive(Debug)]
struct Keys;

impl KeyProvider for Keys {
    fn load_private_key(&self, der: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        ring::sign::any_supported_type(&der).or_else(|error| {
            let key = match &der {
                PrivateKeyDer::Sec1(_) => SecretKey::from_sec1_der(der.secret_der()).ok(),
                _ => SecretKey::from_pkcs8_der(der.secret_der()).ok(),
            };
            Ok(Arc::new(P521Key(key.ok_or(error)?)) as _)
        })
    }
}

#[derive(Debug, Clone)]
struct P521Key(SecretKey);

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&self.scheme()).then(|| Box::new(self.clone()) as _)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(self.0.public_key().to_public_key_der().ok()?.into_vec().into())
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature = p521::ecdsa::SigningKey::from_bytes(&self.0.to_bytes())
            .and_then(|key| key.try_sign(message))
            .map_err(|error| Error::General(error.to_string()))?;
        Ok(Signature::to_der(&signature).as_bytes().into())
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ECDSA_NISTP521_SHA512
    }
}
