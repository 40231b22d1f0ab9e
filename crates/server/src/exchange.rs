//! MIGRATE's conversation with another server. The conversation blocks the thread, as in Redis.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};

use slotwise_engine::{Exchange, Interruption};

/// A longer reply ends the conversation.
const MAX_REPLY_LEN: u64 = 64 * 1024;

pub(crate) fn run(exchange: &Exchange, replies: &mut Vec<Vec<u8>>) -> Result<(), Interruption> {
    let stream = addresses(exchange)
        .ok_or(Interruption::Addressing)?
        .find_map(|address| TcpStream::connect_timeout(&address, exchange.timeout).ok())
        .ok_or(Interruption::Sending)?;
    send(&stream, exchange).map_err(|_| Interruption::Sending)?;
    let mut input = BufReader::new(stream);
    for _ in 0..exchange.replies {
        replies.push(read_line(&mut input).ok_or(Interruption::Receiving)?);
    }
    Ok(())
}

fn addresses(exchange: &Exchange) -> Option<impl Iterator<Item = SocketAddr>> {
    let port: u16 = str::from_utf8(exchange.port).ok()?.parse().ok()?;
    (str::from_utf8(exchange.host).ok()?, port).to_socket_addrs().ok()
}

fn send(mut stream: &TcpStream, exchange: &Exchange) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_write_timeout(Some(exchange.timeout))?;
    stream.set_read_timeout(Some(exchange.timeout))?;
    stream.write_all(exchange.request)
}

/// A whole line, with its CRLF.
fn read_line(input: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    input.take(MAX_REPLY_LEN).read_until(b'\n', &mut line).ok()?;
    line.ends_with(b"\r\n").then_some(line)
}
