//! TLS, with certificates that each test makes for itself.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::version::{TLS12, TLS13};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion,
};
use slotwise_testing::{PATIENCE, Reply, Server, StartError, claim_port, encode, wait_until};
use tempfile::TempDir;

use super::transports::{ask, backends};
use crate::binary;

type Stream = StreamOwned<ClientConnection, TcpStream>;

/// An authority, and a folder with its `ca.pem` and a server's `cert.pem` and `key.pem`.
struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    dir: TempDir,
}

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "authority");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let this = Self { issuer, dir: TempDir::new().unwrap() };
        let (certificate, key) = this.issue();
        fs::write(this.path("ca.pem"), this.issuer.pem()).unwrap();
        fs::write(this.path("cert.pem"), certificate.pem()).unwrap();
        fs::write(this.path("key.pem"), key.serialize_pem()).unwrap();
        this
    }

    fn issue(&self) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(["localhost".to_owned()]).unwrap();
        (params.signed_by(&key, &self.issuer).unwrap(), key)
    }

    fn path(&self, name: &str) -> String {
        self.dir.path().join(name).display().to_string()
    }

    fn serve(&self, args: &[&str]) -> Result<Secured, StartError> {
        let (port, _lock) = claim_port()?;
        let tls = [
            format!("--tls-port {port}"),
            format!("--tls-cert-file {}", self.path("cert.pem")),
            format!("--tls-key-file {}", self.path("key.pem")),
            format!("--tls-ca-cert-file {}", self.path("ca.pem")),
        ];
        let server =
            Server::start(binary(), &[&tls.each_ref().map(String::as_str), args].concat())?;
        Ok(Secured { server, port, _lock })
    }
}

struct Secured {
    server: Server,
    port: u16,
    _lock: File,
}

impl Secured {
    fn socket(&self) -> TcpStream {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    fn connect(
        &self,
        trusted: &Authority,
        signer: Option<&Authority>,
        version: &'static SupportedProtocolVersion,
    ) -> Stream {
        self.connect_as(trusted, signer.map(Authority::issue), version)
    }

    fn connect_as(
        &self,
        trusted: &Authority,
        identity: Option<(rcgen::Certificate, KeyPair)>,
        version: &'static SupportedProtocolVersion,
    ) -> Stream {
        let mut roots = RootCertStore::empty();
        roots.add(trusted.issuer.der().clone()).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[version])
            .unwrap()
            .with_root_certificates(roots);
        let config = match identity {
            Some((certificate, key)) => builder
                .with_client_auth_cert(
                    vec![certificate.der().clone()],
                    key.serialize_der().try_into().unwrap(),
                )
                .unwrap(),
            None => builder.with_no_client_auth(),
        };
        let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap());
        StreamOwned::new(session.unwrap(), self.socket())
    }

    fn set(&self, pairs: &[&str]) -> Reply {
        self.server.client().call(&[&["CONFIG", "SET"], pairs].concat())
    }
}

fn works(mut stream: Stream) -> bool {
    ask(&mut stream, &["PING"]).is_ok_and(|reply| reply.text() == "PONG")
}

#[test]
fn large_replies_arrive_whole_before_the_close() {
    let ca = Authority::new();
    let value = "0123456789".repeat(100_000);
    for backend in backends() {
        let tls = ca.serve(&["--io-backend", backend]).unwrap();
        for (version, quits) in [(&TLS12, true), (&TLS13, true), (&TLS13, false)] {
            let mut stream = tls.connect(&ca, Some(&ca), version);
            assert_eq!(ask(&mut stream, &["SET", "a", &value]).unwrap(), Reply::ok());
            // More than the kernel's buffers hold.
            let mut requests = Vec::new();
            (0..8).for_each(|_| encode(&["GET", "a"], &mut requests));
            stream.write_all(&requests).unwrap();
            let mut expected = format!("${}\r\n{value}\r\n", value.len()).repeat(8);
            if quits {
                stream.write_all(b"QUIT\r\n").unwrap();
                expected += "+OK\r\n";
            } else {
                stream.conn.send_close_notify();
                stream.flush().unwrap();
            }
            let mut replies = String::new();
            stream.read_to_string(&mut replies).unwrap();
            assert!(replies == expected, "{backend}: {} bytes", replies.len());
        }
    }
}

#[test]
fn clients_are_admitted_by_their_certificates() {
    let (ca, stranger) = (Authority::new(), Authority::new());
    let tls = ca.serve(&[]).unwrap();
    let admitted = |version| {
        [Some(&ca), None, Some(&stranger)].map(|signer| works(tls.connect(&ca, signer, version)))
    };
    assert_eq!(admitted(&TLS13), [true, false, false]);
    for (mode, expected) in
        [("optional", [true, true, false]), ("no", [true; 3]), ("yes", [true, false, false])]
    {
        assert_eq!(tls.set(&["tls-auth-clients", mode]), Reply::ok());
        assert_eq!([admitted(&TLS12), admitted(&TLS13)], [expected; 2], "{mode}");
    }
    assert_eq!(
        tls.set(&["tls-ca-cert-file", "", "tls-ca-cert-dir", &stranger.path("")]),
        Reply::ok()
    );
    assert_eq!(admitted(&TLS13), [false, false, true]);
}

#[test]
fn only_the_chosen_protocols_and_suites_are_spoken() {
    let ca = Authority::new();
    let tls = ca
        .serve(&[
            "--tls-protocols",
            "TLSv1.1 TLSv1.3",
            "--tls-ciphersuites",
            "TLS_AES_128_CCM_SHA256:TLS_CHACHA20_POLY1305_SHA256",
        ])
        .unwrap();
    assert!(!works(tls.connect(&ca, Some(&ca), &TLS12)));
    let mut stream = tls.connect(&ca, Some(&ca), &TLS13);
    ask(&mut stream, &["PING"]).unwrap();
    let suite = stream.conn.negotiated_cipher_suite().unwrap().suite();
    assert_eq!(suite, rustls::CipherSuite::TLS13_CHACHA20_POLY1305_SHA256);
}

#[test]
fn certificates_are_reloaded_wholly_or_not_at_all() {
    let (old, new) = (Authority::new(), Authority::new());
    let tls = old.serve(&["--tls-auth-clients", "no"]).unwrap();
    let mut earlier = tls.connect(&old, None, &TLS13);
    ask(&mut earlier, &["PING"]).unwrap();

    let refusal =
        tls.set(&["loglevel", "warning", "tls-cert-file", &new.path("cert.pem")]).to_string();
    assert!(refusal.contains("'tls-cert-file') - Unable to update TLS"), "{refusal}");
    let level = tls.server.client().call(&["CONFIG", "GET", "loglevel"]);
    assert_eq!(level.items()[1].text(), "notice");
    assert!(works(tls.connect(&old, None, &TLS13)));

    // A renewal replaces the files, and sets a name that has not changed.
    for name in ["cert.pem", "key.pem"] {
        fs::copy(new.path(name), old.path(name)).unwrap();
    }
    assert_eq!(tls.set(&["tls-cert-file", &old.path("cert.pem")]), Reply::ok());
    assert!(works(tls.connect(&new, None, &TLS13)));
    assert!(!works(tls.connect(&old, None, &TLS13)));
    assert!(works(earlier));
}

#[test]
fn renewed_files_are_noticed_once_they_fit_together() {
    let (old, new) = (Authority::new(), Authority::new());
    let tls = old.serve(&[]).unwrap();
    let renew = |name| fs::rename(new.path(name), old.path(name)).unwrap();
    renew("cert.pem");
    wait_until("half a renewal is seen", || tls.server.output().contains("Keeping the TLS"));
    assert!(works(tls.connect(&old, Some(&old), &TLS13)));
    renew("key.pem");
    renew("ca.pem");
    wait_until("the renewal is in force", || works(tls.connect(&new, Some(&new), &TLS13)));
    assert!(!works(tls.connect(&new, Some(&old), &TLS13)));
}

#[test]
fn an_authority_is_a_client_only_while_it_is_trusted_and_current() {
    let ca = Authority::new();
    let tls = ca.serve(&[]).unwrap();
    for (last_year, is_trusted, is_admitted) in
        [(4000, true, true), (2001, true, false), (4000, false, false)]
    {
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let certificate = params.self_signed(&key).unwrap();
        if is_trusted {
            fs::write(ca.path("ca.pem"), certificate.pem()).unwrap();
            assert_eq!(tls.set(&["tls-ca-cert-file", &ca.path("ca.pem")]), Reply::ok());
        }
        assert_eq!(works(tls.connect_as(&ca, Some((certificate, key)), &TLS13)), is_admitted);
    }
}

#[test]
fn a_silent_or_plain_client_is_dropped() {
    let ca = Authority::new();
    for backend in backends() {
        let tls = ca.serve(&["--io-backend", backend, "--tls-handshake-timeout", "50"]).unwrap();
        for request in ["", "SET a 1\r\n"] {
            let mut socket = tls.socket();
            socket.write_all(request.as_bytes()).unwrap();
            let outcome = socket.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
            assert!(matches!(outcome, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)));
        }
        assert_eq!(tls.server.client().call(&["DBSIZE"]).integer(), 0);
    }
}

#[test]
fn a_client_that_does_not_read_can_be_killed() {
    let ca = Authority::new();
    let tls = ca.serve(&[]).unwrap();
    let mut admin = tls.server.client();
    let mut stream = tls.connect(&ca, Some(&ca), &TLS13);
    admin.call(&["SETRANGE", "a", "20000000", "x"]);
    let id = ask(&mut stream, &["CLIENT", "ID"]).unwrap().integer().to_string();
    assert_eq!(admin.call(&["CONFIG", "SET", "maxclients", "2"]), Reply::ok());
    stream.write_all(b"GET a\r\n").unwrap();
    stream.read_exact(&mut [0]).unwrap();
    assert_eq!(admin.call(&["CLIENT", "KILL", "ID", &id]).integer(), 1);
    wait_until("its place is free", || works(tls.connect(&ca, Some(&ca), &TLS13)));
}

#[test]
fn unusable_tls_settings_stop_the_start() {
    let (ca, other) = (Authority::new(), Authority::new());
    for (name, value, reason) in [
        ("--tls-cert-file", "", "tls-port needs tls-cert-file"),
        ("--tls-cert-file", &ca.path("key.pem"), "holds no certificate"),
        ("--tls-key-file", &ca.path("cert.pem"), "no private key in PEM form"),
        ("--tls-key-file", &other.path("key.pem"), "cannot use tls-cert-file with tls-key-file"),
        ("--tls-ca-cert-file", "", "tls-auth-clients needs an authority"),
        ("--tls-protocols", "TLSv1 TLSv1.1", "must name TLSv1.2 or TLSv1.3"),
        ("--tls-protocols", "TLSv1.2 SSLv3", "no version of TLS"),
        ("--tls-ciphers", "AES256-SHA", "tls-ciphers leaves no suite"),
        ("--tls-ciphersuites", "TLS_AES_128_CCM_SHA256", "tls-ciphersuites leaves no suite"),
    ] {
        let refusal = ca.serve(&[name, value]).err().unwrap().0;
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn migrate_uses_tls_under_tls_cluster() {
    let (ca, other_ca) = (Authority::new(), Authority::new());
    let source = ca.serve(&["--tls-cluster", "yes"]).unwrap();
    let (target, stranger) = (ca.serve(&[]).unwrap(), other_ca.serve(&[]).unwrap());
    let client = &mut source.server.client();
    let mut migrate = |to: &Secured, value: &str| {
        client.call(&["SET", "a", value]);
        client.call(&["MIGRATE", "127.0.0.1", &to.port.to_string(), "a", "0", "20000", "REPLACE"])
    };
    assert!(migrate(&stranger, "secret").to_string().contains("IOERR"));
    assert_eq!(source.set(&["rdbcompression", "no"]), Reply::ok());
    // The second goes over the connection that was kept, and does not fit in its buffers.
    for value in ["small", &"0123456789".repeat(500_000), "last"] {
        assert_eq!(migrate(&target, value), Reply::ok());
        assert!(target.server.client().call(&["GET", "a"]).text() == value);
    }
    assert_eq!(client.info("migrate_cached_sockets").unwrap(), "1");
}
