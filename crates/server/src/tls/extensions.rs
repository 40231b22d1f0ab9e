//! What a trusted certificate says that it is for. webpki reads this only from the certificates below one.

use x509_cert::der::Decode;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc5280::{ID_KP_CLIENT_AUTH, ID_KP_SERVER_AUTH};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage};
use x509_cert::{Certificate, TbsCertificate};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Client,
    Server,
}

impl Role {
    fn purpose(self) -> ObjectIdentifier {
        match self {
            Self::Client => ID_KP_CLIENT_AUTH,
            Self::Server => ID_KP_SERVER_AUTH,
        }
    }
}

fn parse(certificate: &[u8]) -> Option<TbsCertificate> {
    Certificate::from_der(certificate).ok().map(|it| it.tbs_certificate)
}

/// Whether the certificate says `CA:TRUE`, or is a root that says nothing, as in version 1.
pub(super) fn may_vouch_for_others(certificate: &[u8]) -> bool {
    // webpki takes some old roots that this parser finds malformed.
    parse(certificate).is_none_or(|it| match it.get::<BasicConstraints>() {
        Ok(Some((_, constraints))) => constraints.ca,
        _ => it.issuer == it.subject,
    })
}

/// Whether the certificate is its own issuer, and its key usages, if it has any, allow `role`.
pub(super) fn can_stand_for_itself(certificate: &[u8], role: Role) -> bool {
    let Some(certificate) = parse(certificate) else { return false };
    let (Ok(usage), Ok(purposes)) =
        (certificate.get::<KeyUsage>(), certificate.get::<ExtendedKeyUsage>())
    else {
        return false;
    };
    let can_shake_hands = |usage: KeyUsage| {
        usage.digital_signature()
            || usage.key_agreement()
            || (role == Role::Server && usage.key_encipherment())
    };
    certificate.issuer == certificate.subject
        && usage.is_none_or(|(_, usage)| can_shake_hands(usage))
        && purposes.is_none_or(|(_, purposes)| purposes.0.contains(&role.purpose()))
}
