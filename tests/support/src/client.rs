//! A blocking client that panics when the connection fails, which is what a test wants.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use crate::{Reply, patience, wait_until};

/// Appends a command's wire form to `out`.
pub fn encode(command: &[impl AsRef<[u8]>], out: &mut Vec<u8>) {
    out.extend(format!("*{}\r\n", command.len()).bytes());
    for arg in command {
        out.extend(format!("${}\r\n", arg.as_ref().len()).bytes());
        out.extend(arg.as_ref());
        out.extend(b"\r\n");
    }
}

pub struct Client {
    stream: BufReader<TcpStream>,
}

impl Client {
    pub fn connect(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(patience()))?;
        stream.set_write_timeout(Some(patience()))?;
        let stream = BufReader::new(stream);
        Ok(Self { stream })
    }

    /// Sends a command and reads its reply.
    #[track_caller]
    pub fn call(&mut self, command: &[impl AsRef<[u8]>]) -> Reply {
        self.send(command);
        self.read()
    }

    /// Sends a command without waiting for its reply.
    #[track_caller]
    pub fn send(&mut self, command: &[impl AsRef<[u8]>]) {
        let mut bytes = Vec::new();
        encode(command, &mut bytes);
        self.write(&bytes).expect("the server takes the command");
    }

    /// Sends all commands in one write, then reads their replies.
    #[track_caller]
    pub fn pipeline<A: AsRef<[u8]>>(&mut self, commands: &[&[A]]) -> Vec<Reply> {
        let mut bytes = Vec::new();
        for command in commands {
            encode(command, &mut bytes);
        }
        self.write(&bytes).expect("the server takes the pipeline");
        commands.iter().map(|_| self.read()).collect()
    }

    /// Sends raw bytes.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes)
    }

    #[track_caller]
    pub fn read(&mut self) -> Reply {
        self.try_read().expect("the server replies")
    }

    pub fn try_read(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.stream).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => io::Error::new(ErrorKind::TimedOut, "no reply in time"),
            _ => error,
        })
    }

    /// Whether the connection stays open, and nothing arrives, for `duration`.
    pub fn is_silent_for(&mut self, duration: Duration) -> bool {
        self.set_timeout(duration);
        let outcome = self.stream.fill_buf().map(drop);
        self.set_timeout(patience());
        outcome.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Whether the next thing that the server does is to close the connection.
    pub fn is_closed(&mut self) -> bool {
        match self.stream.fill_buf() {
            Ok(bytes) => bytes.is_empty(),
            Err(error) => error.kind() == ErrorKind::ConnectionReset,
        }
    }

    /// The value of a field of INFO.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> Option<String> {
        let info = self.call(&["INFO", "everything"]);
        let mut fields = info.text().lines().filter_map(|line| line.split_once(':'));
        let (_, value) = fields.find(|(name, _)| *name == field)?;
        Some(value.to_owned())
    }

    /// Waits until exactly `count` clients are blocked.
    #[track_caller]
    pub fn wait_for_blocked(&mut self, count: usize) {
        wait_until(&format!("{count} clients are blocked"), || {
            self.info("blocked_clients") == Some(count.to_string())
        });
    }

    fn set_timeout(&self, timeout: Duration) {
        let outcome = self.stream.get_ref().set_read_timeout(Some(timeout));
        outcome.expect("the timeout is not zero");
    }
}
