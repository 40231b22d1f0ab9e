//! Unix sockets and IPv6.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv6Addr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use slotwise_testing::{Reply, Server, encode};

use crate::{binary, start};

/// The executors that this build and this machine have.
pub(crate) fn backends() -> impl Iterator<Item = &'static str> {
    let works = |backend: &&str| {
        let refusal = Server::start(binary(), &["--io-backend", backend]).err();
        refusal.is_none_or(|refusal| !refusal.0.contains("; use "))
    };
    ["tokio"].into_iter().chain(["epoll", "uring"].into_iter().filter(works))
}

/// Sends a command over any kind of stream, and reads its reply.
pub(crate) fn ask(stream: &mut (impl Read + Write), command: &[&str]) -> std::io::Result<Reply> {
    let mut request = Vec::new();
    encode(command, &mut request);
    stream.write_all(&request)?;
    Reply::read(&mut std::io::BufReader::new(stream))
}

#[test]
fn a_unix_socket_serves_with_its_permissions_and_goes_with_the_server() {
    for backend in backends() {
        let args = ["--unixsocket", "s.sock", "--unixsocketperm", "640", "--io-backend", backend];
        let mut server = start(&args);
        // A crash leaves the socket's file behind.
        server.restart(&args).unwrap();
        let path = server.dir().join("s.sock");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
        let mut stream = UnixStream::connect(&path).unwrap();
        let value = "x".repeat(1 << 20);
        assert_eq!(ask(&mut stream, &["SET", "a", &value]).unwrap(), Reply::ok());
        assert!(ask(&mut stream, &["GET", "a"]).unwrap().text() == value);
        let info = ask(&mut stream, &["CLIENT", "INFO"]).unwrap();
        assert!(info.text().contains(" addr=s.sock:0 "), "{info}");

        server.signal("TERM");
        assert!(server.wait_for_exit().success());
        assert!(!path.exists());
    }
}

#[test]
fn a_unix_socket_replaces_neither_a_live_one_nor_a_file() {
    let server = start(&["--unixsocket", "s.sock"]);
    fs::write(server.dir().join("file"), "data").unwrap();
    for name in ["s.sock", "file"] {
        let path = server.dir().join(name);
        let refusal = Server::start(binary(), &["--unixsocket", path.to_str().unwrap()]).err();
        assert!(refusal.unwrap().0.contains("Address already in use"));
    }
    assert_eq!(fs::read(server.dir().join("file")).unwrap(), b"data");
    let mut stream = UnixStream::connect(server.dir().join("s.sock")).unwrap();
    assert_eq!(ask(&mut stream, &["PING"]).unwrap().text(), "PONG");
}

#[test]
fn an_optional_ipv6_address_is_served_where_the_machine_has_it() {
    let server = start(&["--bind", "127.0.0.1", "-::1"]);
    if TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_err() {
        return assert!(server.output().contains("skipping an optional address"));
    }
    let mut stream = TcpStream::connect((Ipv6Addr::LOCALHOST, server.port())).unwrap();
    let info = ask(&mut stream, &["CLIENT", "INFO"]).unwrap();
    assert!(info.text().contains(&format!(" laddr=[::1]:{} ", server.port())), "{info}");
}
