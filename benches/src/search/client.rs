//! A client that keeps its replies, so that they can be checked, and times the server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::server::Server;
use crate::wire;

const PIPELINE: usize = 20;

#[derive(Debug, PartialEq)]
pub(super) enum Value {
    Text(String),
    List(Vec<Value>),
}

impl Value {
    pub(super) fn items(&self) -> &[Self] {
        match self {
            Self::Text(_) => &[],
            Self::List(items) => items,
        }
    }
}

pub(super) fn request(args: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut request = format!("*{}\r\n", args.len()).into_bytes();
    for arg in args.iter().map(AsRef::as_ref) {
        request.extend([format!("${}\r\n", arg.len()).as_bytes(), arg, b"\r\n"].concat());
    }
    request
}

/// What some requests have cost.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub(super) cpu: Duration,
    pub(super) elapsed: Duration,
}

pub(super) struct Client<'a> {
    pub(super) server: &'a Server,
    socket: BufReader<TcpStream>,
}

impl<'a> Client<'a> {
    pub(super) fn connect(server: &'a Server) -> Result<Self> {
        let socket = TcpStream::connect(server.address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(wire::PATIENCE))?;
        Ok(Self { server, socket: BufReader::new(socket) })
    }

    /// Sends one command, whose words have spaces between them.
    pub(super) fn command(&mut self, line: &str) -> Result<()> {
        self.run(&[request(&Vec::from_iter(line.split_whitespace()))]).map(drop)
    }

    /// Sends the requests in pipelines. An error in any reply voids the run.
    pub(super) fn run(&mut self, requests: &[Vec<u8>]) -> Result<(Cost, Vec<Value>)> {
        let mut replies = Vec::with_capacity(requests.len());
        let (before, started) = (self.server.cpu_time()?, Instant::now());
        for pipeline in requests.chunks(PIPELINE) {
            self.socket.get_mut().write_all(&pipeline.concat())?;
            for _ in pipeline {
                replies.push(self.read().context(self.server.name)?);
            }
        }
        let elapsed = started.elapsed();
        Ok((Cost { cpu: self.server.cpu_time()? - before, elapsed }, replies))
    }

    fn read(&mut self) -> Result<Value> {
        let mut line = String::new();
        self.socket.read_line(&mut line)?;
        Ok(match line.trim_end().split_at_checked(1) {
            Some(("+" | ":", text)) => Value::Text(text.into()),
            Some(("$", len)) if len != "-1" => {
                let mut bytes = vec![0; len.parse::<usize>()? + 2];
                self.socket.read_exact(&mut bytes)?;
                bytes.truncate(bytes.len() - 2);
                Value::Text(String::from_utf8(bytes)?)
            }
            Some(("*", len)) => {
                Value::List((0..len.parse::<usize>()?).map(|_| self.read()).collect::<Result<_>>()?)
            }
            _ => bail!("the server replied {line:?}"),
        })
    }
}
