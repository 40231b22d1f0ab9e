"""The certificates, keys and cipher lists that OpenSSL makes and takes."""

import os
import socket
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.servers import claimed_port, running, wait_until
from support.wire import PATIENCE

KINDS = {
    "rsa": ["rsa:2048"],
    "p256": ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"],
    "p521": ["ec", "-pkeyopt", "ec_paramgen_curve:P-521"],
}
VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]


def openssl(*words):
    subprocess.run(["openssl", *words], capture_output=True, check=True)


def certify(stem, kind, *options):
    cert, key = f"{stem}.crt", f"{stem}.key"
    request = ["req", "-x509", "-newkey", *KINDS[kind], "-nodes", "-subj", f"/CN={stem.name}"]
    openssl(*request, "-keyout", key, "-out", cert, *options)
    return cert, key


def files(cert, key, ca=None):
    return ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", ca or cert]


@contextmanager
def secured(*command):
    with claimed_port() as port, running([*command, "--tls-port", str(port)]) as server:
        yield server, port


def ping(port, identity, ca=None, version=ssl.TLSVersion.TLSv1_3, ciphers="DEFAULT"):
    """The cipher of a connection that answers, or None."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.maximum_version = False, version
    context.load_verify_locations(ca or identity[0])
    context.load_cert_chain(*identity)
    context.set_ciphers(ciphers)
    try:
        plain = socket.create_connection(("127.0.0.1", port), PATIENCE)
        with plain, context.wrap_socket(plain) as stream:
            stream.sendall(b"PING\r\n")
            cipher = stream.cipher()
            return cipher[0] if cipher and stream.recv(7) == b"+PONG\r\n" else None
    except (ssl.SSLError, ConnectionError):
        return None


@pytest.mark.parametrize("kind", ["rsa", "p521"])
def test_one_self_signed_certificate_serves_everyone(slotwise_program, tmp_path, kind):
    identity = certify(tmp_path / "one", kind)
    program = [*slotwise_program, *files(*identity), "--repl-diskless-sync-delay", "0"]
    with secured(*program) as (primary, port):
        assert all(ping(port, identity, version=version) for version in VERSIONS)
        (tmp_path / "other").mkdir()
        assert not ping(port, certify(tmp_path / "other" / "one", kind), ca=identity[0])
        follow = ["--tls-replication", "yes", "--replicaof", "127.0.0.1", str(port)]
        primary.connect().call("SET", "a", "1")
        with running([*program, *follow]) as replica:
            reader = replica.connect()
            wait_until("it has the key", lambda: reader.call("GET", "a").value == b"1")


def test_a_trusted_certificate_is_good_only_for_what_it_says(
    slotwise_program, redis_program, tmp_path
):
    own = certify(tmp_path / "own", "p256")
    root, root_key = certify(tmp_path / "root", "p256")
    leaf = ["-addext", "basicConstraints=CA:FALSE"]
    trusted = {
        name: certify(tmp_path / name, "p256", *options)
        for name, options in [
            ("plain", []),
            ("leaf", leaf),
            ("client", ["-addext", "extendedKeyUsage=clientAuth"]),
            ("server", ["-addext", "extendedKeyUsage=serverAuth"]),
            ("signer", ["-addext", "keyUsage=critical,keyCertSign,cRLSign"]),
            ("intermediate", ["-CA", root, "-CAkey", root_key]),
        ]
    }
    bundle = tmp_path / "bundle.crt"
    bundle.write_text("".join(Path(cert).read_text() for cert, _ in trusted.values()))
    cert, key = trusted["leaf"]
    clients = trusted | {
        "child": certify(tmp_path / "child", "p256", *leaf, "-CA", cert, "-CAkey", key)
    }
    for program in (redis_program, slotwise_program):
        with secured(*program, *files(*own, str(bundle))) as (_, port):
            admitted = [name for name, identity in clients.items() if ping(port, identity, own[0])]
            assert admitted == ["plain", "leaf", "client"], program


def certify_version_1(stem, kind, issuer=None):
    """OpenSSL 3.2 and later need an option for what earlier versions do unasked."""
    cert, key = f"{stem}.crt", f"{stem}.key"
    request = ["req", "-new", "-newkey", *KINDS[kind], "-nodes", "-subj", f"/CN={stem.name}"]
    openssl(*request, "-keyout", key, "-out", f"{stem}.csr")
    signer = ["-CA", issuer[0], "-CAkey", issuer[1]] if issuer else ["-key", key]
    options = subprocess.run(["openssl", "req", "-help"], capture_output=True, check=True)
    has_option = b"-x509v1" in options.stdout + options.stderr
    tool = ["req", "-x509v1", "-config", os.devnull] if has_option else ["x509", "-req"]
    openssl(*tool, "-in", f"{stem}.csr", *signer, "-out", cert)
    text = subprocess.check_output(["openssl", "x509", "-in", cert, "-text"])
    assert b"Version: 1" in text
    return cert, key


@pytest.mark.parametrize("kind", ["rsa", "p256"])
def test_version_1_certificates_serve_servers_clients_and_replicas(
    slotwise_program, tmp_path, kind
):
    ca = certify(tmp_path / "ca", kind)
    identity = certify_version_1(tmp_path / "peer", kind, ca)
    program = [*slotwise_program, *files(*identity, ca[0])]
    with secured(*program) as (primary, port):
        assert all(ping(port, identity, ca[0], version) for version in VERSIONS)
        admin = primary.connect()
        assert b"KeyMismatch" in admin.call("CONFIG", "SET", "tls-key-file", ca[1]).value
        with running([*program, "--tls-replication", "yes", "--replicaof", "127.0.0.1", str(port)]):
            wait_until("it connects", lambda: b"slave0:" in admin.call("INFO").value)


def test_version_1_certificates_are_trusted_as_in_redis(slotwise_program, redis_program, tmp_path):
    ca = certify(tmp_path / "ca", "p256")
    (tmp_path / "other").mkdir()
    namesake = certify(tmp_path / "other" / "ca", "p256")
    intermediate = certify(tmp_path / "intermediate", "p256", "-CA", ca[0], "-CAkey", ca[1])
    clients = {"self-signed": certify_version_1(tmp_path / "self-signed", "p256")}
    clients["stranger"] = certify_version_1(tmp_path / "stranger", "p256")
    clients["direct"] = certify_version_1(tmp_path / "direct", "p256", ca)
    clients["forged"] = certify_version_1(tmp_path / "forged", "p256", namesake)
    for name, issuer in [("chained", intermediate), ("signed by a peer", clients["direct"])]:
        cert, _ = clients[name] = certify_version_1(tmp_path / name, "p256", issuer)
        Path(cert).write_text(Path(cert).read_text() + Path(issuer[0]).read_text())
    bundle = tmp_path / "bundle.crt"
    bundle.write_text(Path(ca[0]).read_text() + Path(clients["self-signed"][0]).read_text())
    for program in (redis_program, slotwise_program):
        with secured(*program, *files(*ca, str(bundle))) as (_, port):
            admitted = [name for name, identity in clients.items() if ping(port, identity, ca[0])]
            assert admitted == ["self-signed", "direct", "chained"], program


def test_of_trusted_version_1_certificates_only_roots_vouch_for_others(
    slotwise_program, redis_program, tmp_path
):
    root = certify_version_1(tmp_path / "root", "p256")
    peer = certify_version_1(tmp_path / "peer", "p256", root)
    child = certify_version_1(tmp_path / "child", "p256", peer)
    bundle = tmp_path / "bundle.crt"
    bundle.write_text(Path(root[0]).read_text() + Path(peer[0]).read_text())
    for program in (redis_program, slotwise_program):
        with secured(*program, *files(*peer, str(bundle))) as (_, port):
            assert ping(port, peer, root[0]) and not ping(port, child, root[0]), program


def test_relative_paths_outlast_a_change_of_dir(slotwise_program, tmp_path):
    identity = certify(tmp_path / "one", "p256")
    (tmp_path / "other").mkdir()
    replica = [*slotwise_program, *files("one.crt", "one.key"), "--tls-replication", "yes"]
    replica += ["--enable-protected-configs", "yes"]
    with (
        secured(*slotwise_program, *files(*identity)) as (primary, port),
        running(replica, tmp_path) as server,
    ):
        admin, upstream = server.connect(), primary.connect()
        admin.expect_success("CONFIG", "SET", "dir", "other")
        admin.expect_success("REPLICAOF", "127.0.0.1", port)
        wait_until("it connects", lambda: b"slave0:" in upstream.call("INFO").value)


@pytest.mark.parametrize("digest", ["-sha256", "-sha384", "-sha512"])
def test_an_authority_may_have_a_p521_key(slotwise_program, tmp_path, digest):
    ca, ca_key = certify(tmp_path / "ca", "p521")
    signed = [digest, "-addext", "basicConstraints=CA:FALSE", "-CA"]
    identity = certify(tmp_path / "peer", "p256", *signed, ca, "-CAkey", ca_key)
    (tmp_path / "other").mkdir()
    namesake, namesake_key = certify(tmp_path / "other" / "ca", "p521")
    stranger = certify(tmp_path / "stranger", "p256", *signed, namesake, "-CAkey", namesake_key)
    with secured(*slotwise_program, *files(*identity, ca)) as (_, port):
        assert all(ping(port, identity, ca, version) for version in VERSIONS)
        assert not ping(port, stranger, ca)


@pytest.mark.parametrize(
    ("kind", "conversion"),
    [
        ("rsa", "pkcs8 -topk8"),
        ("p256", "pkcs8 -topk8 -v2 des3 -v2prf hmacWithSHA1"),
        ("rsa", "rsa -traditional -des3"),
        ("p256", "ec -aes128"),
        ("p521", "ec -aes256"),
    ],
)
def test_a_key_may_be_encrypted(slotwise_program, tmp_path, kind, conversion):
    cert, key = certify(tmp_path / "one", kind)
    locked = str(tmp_path / "locked.key")
    openssl(*conversion.split(), "-in", key, "-out", locked, "-passout", "pass:hunter2")
    program = [*slotwise_program, *files(cert, locked), "--tls-key-file-pass", "hunter2"]
    with secured(*program) as (server, port):
        for password, reason in [("", b"no password is set"), ("hunter3", b"password is wrong")]:
            refusal = server.connect().call("CONFIG", "SET", "tls-key-file-pass", password)
            assert reason in refusal.value
        assert ping(port, (cert, key))
        client = ["--tls-client-cert-file", cert, "--tls-client-key-file", locked]
        client += ["--tls-client-key-file-pass", "hunter2", "--tls-ca-cert-file", cert]
        follow = ["--tls-replication", "yes", "--replicaof", "127.0.0.1", str(port)]
        with running([*slotwise_program, *client, *follow]):
            admin = server.connect()
            wait_until("it connects", lambda: b"slave0:" in admin.call("INFO").value)


CIPHER_LISTS = [
    "DEFAULT:!MEDIUM",
    "HIGH:!aNULL:!MD5:!RC4",
    "EECDH+AESGCM:EDH+AESGCM:AES256+EECDH",
    "ECDHE-RSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES128-GCM-SHA256,NONSENSE ECDHE+CHACHA20",
    "ALL:+AES256:-CHACHA20",
    "ALL:-AES128:-AES256:AES",
    "ALL:!AES256:AES256",
    "AES128:CHACHA20:AES256:@STRENGTH:@SECLEVEL=2",
    "DEFAULT@SECLEVEL=2",
    "kEECDH+aRSA+AES128:aECDSA+AES256:RSA:SHA256:SHA384",
]


@pytest.mark.parametrize(("kind", "prefix"), [("rsa", "ECDHE-RSA-"), ("p256", "ECDHE-ECDSA-")])
def test_cipher_lists_choose_what_openssl_chooses(slotwise_program, tmp_path, kind, prefix):
    identity = certify(tmp_path / "one", kind)
    program = [*slotwise_program, *files(*identity), "--tls-prefer-server-ciphers", "yes"]
    with secured(*program) as (server, port):
        for rules in CIPHER_LISTS:
            oracle = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            oracle.set_ciphers(rules)
            names = [cipher["name"] for cipher in oracle.get_ciphers() if cipher["aead"]]
            modern = [name for name in names if name.startswith(prefix)]
            expected = [name for name in modern if "ARIA" not in name and "CCM" not in name]
            assert server.connect().call("CONFIG", "SET", "tls-ciphers", rules).value == b"OK"
            order, offer = [], "DEFAULT"
            while chosen := ping(port, identity, version=ssl.TLSVersion.TLSv1_2, ciphers=offer):
                order.append(chosen)
                offer += f":!{chosen}"
            assert order == expected, rules


def test_the_files_may_begin_with_a_byte_order_mark(slotwise_program, tmp_path):
    identity = certify(tmp_path / "plain", "p256")
    marked = [tmp_path / "marked.crt", tmp_path / "marked.key"]
    for source, copy in zip(identity, marked, strict=True):
        copy.write_text(Path(source).read_text(), encoding="utf-8-sig")
    with secured(*slotwise_program, *files(*marked, marked[0])) as (_, port):
        assert ping(port, identity, identity[0])
