//! Just enough RESP2 for a client that must cost far less than the server: replies are counted
//! and checked, never built.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

/// A server that says nothing for this long voids the run.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn encode(args: &[impl AsRef<str>]) -> String {
    let bulks = args.iter().map(AsRef::as_ref).map(|arg| format!("${}\r\n{arg}\r\n", arg.len()));
    format!("*{}\r\n{}", args.len(), bulks.collect::<String>())
}

/// Sends one command whose reply is a status, an integer or a string, and returns that.
pub fn call(address: SocketAddr, args: &[&str]) -> Result<String> {
    Ok(String::from_utf8(call_for_bytes(address, args)?)?)
}

/// As [`call`], for a reply that need not be text.
pub fn call_for_bytes(address: SocketAddr, args: &[&str]) -> Result<Vec<u8>> {
    let mut socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.write_all(encode(args).as_bytes())?;
    let (mut input, mut first) = (BufReader::new(socket), String::new());
    ensure!(input.read_line(&mut first)? > 0, "the server closed the connection");
    let first = first.trim_end();
    match first.split_at_checked(1) {
        Some(("+" | ":", text)) => Ok(text.into()),
        Some(("$", length)) if length != "-1" => {
            let mut bytes = vec![0; length.parse()?];
            input.read_exact(&mut bytes)?;
            Ok(bytes)
        }
        _ => bail!("{} got the reply {first}", args[0]),
    }
}

/// Sends one encoded command on a blocking socket, and checks its reply.
pub fn exchange(socket: &mut TcpStream, command: &[u8]) -> Result<()> {
    socket.write_all(command)?;
    await_reply(socket)
}

/// Reads and checks one reply, on a blocking socket.
pub fn await_reply(socket: &mut TcpStream) -> Result<()> {
    let (mut input, mut chunk) = (Vec::new(), [0; 512]);
    let mut awaited = Awaited { values: 1, allows_misses: false };
    while awaited.values > 0 {
        let received = socket.read(&mut chunk)?;
        ensure!(received > 0, "the server closed a connection");
        input.extend(&chunk[..received]);
        input.drain(..awaited.consume(&input)?);
    }
    Ok(())
}

/// Counts down the values that a connection still awaits. An array stands for its elements, so
/// nesting needs no stack.
#[derive(Default)]
pub struct Awaited {
    pub values: usize,
    /// Whether a null string is a fair reply, as it is to a GET while keys are evicted.
    pub allows_misses: bool,
}

impl Awaited {
    /// Passes over the complete values at the start of `input`, and returns their length in bytes.
    ///
    /// An error at any depth fails. So does a null, unless misses are allowed: a miss is cheaper
    /// than the hit that was meant to be measured.
    pub fn consume(&mut self, input: &[u8]) -> Result<usize> {
        let mut rest = input;
        while let Some(newline) = rest.iter().position(|&byte| byte == b'\n') {
            let (line, after) = rest.split_at(newline + 1);
            ensure!(self.values > 0, "a reply to no request: {}", line.escape_ascii());
            rest = match line {
                [b'+' | b':', ..] => after,
                b"$-1\r\n" if self.allows_misses => after,
                [b'$', digits @ .., b'\r', b'\n'] => match after.get(length(digits)? + 2..) {
                    Some(after_bulk) => after_bulk,
                    None => break,
                },
                [b'*', digits @ .., b'\r', b'\n'] => {
                    self.values += length(digits)?;
                    after
                }
                _ => bail!("the server replied {}", line.trim_ascii_end().escape_ascii()),
            };
            self.values -= 1;
        }
        Ok(input.len() - rest.len())
    }
}

#[inline]
fn length(digits: &[u8]) -> Result<usize> {
    ensure!(digits != b"-1", "the server replied with a null");
    let length = digits.iter().try_fold(0u32, |length, &digit| {
        length.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?)
    });
    Ok(length.context("a reply has a malformed length")? as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_are_counted_however_they_are_split() {
        let input = b"+OK\r\n*2\r\n*0\r\n*2\r\n:1\r\n$6\r\n\r\n-x\r\n\r\n$0\r\n\r\n";
        for split in 0..input.len() {
            let mut awaited = Awaited { values: 3, allows_misses: false };
            let used = awaited.consume(&input[..split]).unwrap();
            assert!(awaited.values > 0, "done after only {split} bytes");
            assert_eq!(awaited.consume(&input[used..]).unwrap(), input.len() - used);
            assert_eq!(awaited.values, 0);
        }
    }

    #[test]
    fn errors_nulls_and_surplus_replies_void_the_run() {
        for (input, reason) in [
            ("-ERR no\r\n", "-ERR no"),
            ("*2\r\n+OK\r\n-OOM full\r\n", "-OOM full"),
            ("*1\r\n$-1\r\n", "null"),
            ("*-1\r\n", "null"),
            ("$99999999999\r\n", "malformed"),
            ("+OK\r\n+OK\r\n", "no request"),
        ] {
            let mut awaited = Awaited { values: 1, allows_misses: false };
            let error = awaited.consume(input.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(reason), "{input:?}: {error}");
        }
    }

    #[test]
    fn allowing_misses_lets_only_null_strings_pass() {
        let mut awaited = Awaited { values: 3, allows_misses: true };
        assert_eq!(awaited.consume(b"+OK\r\n$-1\r\n").unwrap(), 10);
        assert_eq!(awaited.values, 1);
        assert!(awaited.consume(b"-OOM full\r\n").is_err());
        assert!(awaited.consume(b"*-1\r\n").is_err());
    }
}
