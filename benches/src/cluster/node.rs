//! Servers in cluster mode, each with a connection that stays open.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use crate::server::{Lineup, Server};
use crate::wire;

pub(super) const SLOTS: usize = 16384;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Slotwise,
    Redis,
}

impl Kind {
    pub(super) const BOTH: [Kind; 2] = [Kind::Slotwise, Kind::Redis];
}

pub(super) struct Node {
    pub(super) server: Server,
    pub(super) id: String,
    pub(super) port: String,
    bus_port: String,
    connection: BufReader<TcpStream>,
}

impl Node {
    pub(super) fn start(
        lineup: &Lineup,
        kind: Kind,
        shards: usize,
        settings: &[&str],
    ) -> Result<Self> {
        let bus_port =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port().to_string();
        let settings =
            [&["--cluster-enabled", "yes", "--cluster-port", &bus_port], settings].concat();
        let server = match kind {
            Kind::Slotwise => lineup.start_slotwise(shards, &settings)?,
            Kind::Redis => lineup.start_redis(shards, &settings)?,
        };
        let socket = TcpStream::connect(server.address)?;
        socket.set_read_timeout(Some(wire::PATIENCE))?;
        socket.set_nodelay(true)?;
        Ok(Node {
            id: wire::call(server.address, &["CLUSTER", "MYID"])?,
            port: server.address.port().to_string(),
            server,
            bus_port,
            connection: BufReader::new(socket),
        })
    }

    /// Returns the reply's strings and numbers, without their nesting. An error reply fails.
    pub(super) fn call(&mut self, args: &[&str]) -> Result<Vec<String>> {
        self.connection.get_mut().write_all(wire::encode(args).as_bytes())?;
        let (mut values, mut awaited) = (Vec::new(), 1);
        while awaited > 0 {
            let mut line = String::new();
            ensure!(self.connection.read_line(&mut line)? > 0, "the server closed the connection");
            match line.trim_end().split_at_checked(1) {
                Some(("+" | ":", text)) => values.push(text.to_owned()),
                Some(("*", count)) => awaited += count.parse::<usize>()?,
                Some(("$", length)) => {
                    let mut bulk = vec![0; length.parse::<usize>()? + 2];
                    self.connection.read_exact(&mut bulk)?;
                    bulk.truncate(bulk.len() - 2);
                    values.push(String::from_utf8(bulk)?);
                }
                _ => bail!("{} got the reply {}", args[0], line.trim_end()),
            }
            awaited -= 1;
        }
        Ok(values)
    }

    pub(super) fn key_count(&mut self) -> Result<u64> {
        Ok(self.call(&["DBSIZE"])?.concat().parse()?)
    }

    /// The line of CLUSTER NODES on the node with this ID, or an empty one.
    pub(super) fn line_on(&mut self, id: &str) -> Result<String> {
        let text = self.call(&["CLUSTER", "NODES"])?.concat();
        Ok(text.lines().find(|line| line.starts_with(id)).unwrap_or_default().to_owned())
    }
}

/// Gives each node the slots from the end of the one before up to its own end, and introduces them all.
pub(super) fn form(nodes: &mut [Node], ends: &[usize]) -> Result<()> {
    let peers: Vec<_> =
        nodes.iter().map(|it| (it.id.clone(), it.port.clone(), it.bus_port.clone())).collect();
    let mut first = 0;
    for (index, (node, &end)) in nodes.iter_mut().zip(ends).enumerate() {
        if end > first {
            node.call(&["CLUSTER", "ADDSLOTSRANGE", &first.to_string(), &(end - 1).to_string()])?;
        }
        node.call(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()])?;
        first = end;
    }
    for (index, node) in nodes.iter_mut().enumerate() {
        for (_, port, bus_port) in &peers[..index] {
            node.call(&["CLUSTER", "MEET", "127.0.0.1", port, bus_port])?;
        }
    }
    for node in nodes {
        wait_until("the cluster is up", || {
            Ok(node.call(&["CLUSTER", "INFO"])?.concat().contains("cluster_state:ok"))
        })?;
        for (id, ..) in &peers {
            wait_until("the nodes have met", || Ok(node.line_on(id)?.contains(" connected")))?;
        }
    }
    Ok(())
}

pub(super) fn wait_until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !condition()? {
        ensure!(started.elapsed() < wire::PATIENCE, "gave up waiting until {what}");
        sleep(Duration::from_millis(2));
    }
    Ok(())
}
