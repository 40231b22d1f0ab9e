//! A client that closes its sending side still gets every reply, on every executor.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use super::transports::backends;
use crate::start;

#[test]
fn replies_outlive_the_end_of_input() {
    for backend in backends() {
        let server = start(&["--shards", "4", "--io-backend", backend]);
        server.client().call(&["SETRANGE", "big", "99999", "x"]);
        let mut socket = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
        socket.write_all("GET big\r\n".repeat(300).as_bytes()).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
        let received = socket.read_to_end(&mut Vec::new()).unwrap();
        assert_eq!(received, 300 * ("$100000\r\n\r\n".len() + 100_000), "{backend}");
    }
}
