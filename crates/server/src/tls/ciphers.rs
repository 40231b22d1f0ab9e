//! `tls-ciphers` and `tls-ciphersuites`, in OpenSSL's syntax.
//!
//! As in OpenSSL, a name that stands for no available suite selects nothing and is no error.

use rustls::SupportedCipherSuite;
use rustls::crypto::aws_lc_rs::cipher_suite as suites;

struct Cipher {
    suite: SupportedCipherSuite,
    bits: u16,
    /// OpenSSL's name for the suite, and for the groups that it is in besides [`COMMON_GROUPS`].
    names: &'static str,
}

const COMMON_GROUPS: &str =
    "ALL DEFAULT PROFILE=SYSTEM HIGH TLSv1.2 ECDH ECDHE EECDH kECDHE kEECDH";

/// The suites of TLS 1.2, in OpenSSL's default order.
#[rustfmt::skip]
static CIPHERS: [Cipher; 6] = [
    Cipher { suite: suites::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, bits: 256,
        names: "ECDHE-ECDSA-AES256-GCM-SHA384 ECDSA aECDSA AES AES256 AESGCM FIPS" },
    Cipher { suite: suites::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, bits: 256,
        names: "ECDHE-RSA-AES256-GCM-SHA384 aRSA AES AES256 AESGCM FIPS" },
    Cipher { suite: suites::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, bits: 256,
        names: "ECDHE-ECDSA-CHACHA20-POLY1305 ECDSA aECDSA CHACHA20" },
    Cipher { suite: suites::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256, bits: 256,
        names: "ECDHE-RSA-CHACHA20-POLY1305 aRSA CHACHA20" },
    Cipher { suite: suites::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, bits: 128,
        names: "ECDHE-ECDSA-AES128-GCM-SHA256 ECDSA aECDSA AES AES128 AESGCM FIPS" },
    Cipher { suite: suites::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, bits: 128,
        names: "ECDHE-RSA-AES128-GCM-SHA256 aRSA AES AES128 AESGCM FIPS" },
];

static TLS13_SUITES: [(&str, SupportedCipherSuite); 3] = [
    ("TLS_AES_256_GCM_SHA384", suites::TLS13_AES_256_GCM_SHA384),
    ("TLS_AES_128_GCM_SHA256", suites::TLS13_AES_128_GCM_SHA256),
    ("TLS_CHACHA20_POLY1305_SHA256", suites::TLS13_CHACHA20_POLY1305_SHA256),
];

impl Cipher {
    /// Whether the cipher is in each of the groups that `selector` joins with `+`.
    fn matches(&self, selector: &str) -> bool {
        let names = || self.names.split(' ').chain(COMMON_GROUPS.split(' '));
        selector.split('+').all(|group| names().any(|name| name == group))
    }
}

/// The TLS 1.2 suites that a cipher list leaves, best first.
pub(super) fn tls12(list: &str) -> Vec<SupportedCipherSuite> {
    let list = if list.is_empty() { "DEFAULT" } else { list };
    // An `@` begins a rule of its own, as in `DEFAULT@SECLEVEL=2`.
    let list = list.replace('@', ":@");
    let (mut unchosen, mut chosen): (Vec<_>, Vec<&Cipher>) = (CIPHERS.iter().collect(), Vec::new());
    for rule in list.split([':', ',', ';', ' ']) {
        match rule.split_at_checked(1) {
            Some(("!", selector)) => {
                unchosen.retain(|cipher| !cipher.matches(selector));
                chosen.retain(|cipher| !cipher.matches(selector));
            }
            Some(("-", selector)) => unchosen = [take(&mut chosen, selector), unchosen].concat(),
            Some(("+", selector)) => {
                let demoted = take(&mut chosen, selector);
                chosen.extend(demoted);
            }
            Some(("@", "STRENGTH")) => chosen.sort_by_key(|cipher| std::cmp::Reverse(cipher.bits)),
            _ => chosen.extend(take(&mut unchosen, rule)),
        }
    }
    chosen.iter().map(|cipher| cipher.suite).collect()
}

fn take<'a>(ciphers: &mut Vec<&'a Cipher>, selector: &str) -> Vec<&'a Cipher> {
    ciphers.extract_if(.., |cipher| cipher.matches(selector)).collect()
}

/// The TLS 1.3 suites that `list` names between colons, or all for an empty list.
pub(super) fn tls13(list: &str) -> Vec<SupportedCipherSuite> {
    if list.is_empty() {
        return TLS13_SUITES.map(|(_, suite)| suite).into();
    }
    let named = |name: &str| TLS13_SUITES.iter().find(|(known, _)| *known == name.trim());
    list.split(':').filter_map(named).map(|&(_, suite)| suite).collect()
}
