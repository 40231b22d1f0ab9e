//! A member of a cluster, with a bus port of its own.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use slotwise_testing::{Client, PATIENCE, Reply, Server, claim_port, wait_until};

use crate::monitoring::admin::Watched;

/// The length of a frame that has no body.
pub(super) const HEADER_LEN: usize = 2256;

pub(super) struct Node {
    pub(super) watched: Watched,
    pub(super) bus_port: u16,
    _port_lock: File,
}

#[track_caller]
pub(super) fn run(client: &mut Client, command: &str) -> Reply {
    client.call(&command.split(' ').collect::<Vec<_>>())
}

impl Node {
    pub(super) fn start(args: &[&str]) -> Self {
        let (bus_port, _port_lock) = claim_port().unwrap();
        let own = format!(
            "--cluster-enabled yes --cluster-port {bus_port} --bind 127.0.0.1 --repl-diskless-sync-delay 0"
        );
        let args: Vec<_> = own.split(' ').chain(args.iter().copied()).collect();
        Self { watched: Watched::start(&args), bus_port, _port_lock }
    }

    /// A primary that owns every slot, and its replica.
    pub(super) fn pair(args: &[&str]) -> [Self; 2] {
        let [primary, replica] = [Self::start(args), Self::start(args)];
        primary.ok("CLUSTER ADDSLOTSRANGE 0 16383");
        replica.meet(&primary);
        replica.ok(&format!("CLUSTER REPLICATE {}", primary.id()));
        replica.wait_for("INFO replication", "master_link_status:up");
        primary.wait_for("CLUSTER NODES", "slave");
        [&primary, &replica].into_iter().for_each(Self::wait_until_up);
        [primary, replica]
    }

    pub(super) fn server(&self) -> &Server {
        &self.watched.server
    }

    #[track_caller]
    pub(super) fn run(&self, command: &str) -> Reply {
        run(&mut self.server().client(), command)
    }

    #[track_caller]
    pub(super) fn ok(&self, command: &str) {
        assert_eq!(self.run(command), Reply::ok(), "{command}");
    }

    pub(super) fn id(&self) -> String {
        self.run("CLUSTER MYID").text().into()
    }

    #[track_caller]
    pub(super) fn wait_for(&self, command: &str, part: &str) {
        let client = &mut self.server().client();
        wait_until(&format!("{command} says {part}"), || {
            run(client, command).to_string().contains(part)
        });
    }

    pub(super) fn wait_until_up(&self) {
        self.wait_for("CLUSTER INFO", "cluster_state:ok");
    }

    pub(super) fn meet(&self, other: &Self) {
        self.ok(&format!("CLUSTER MEET 127.0.0.1 {} {}", other.server().port(), other.bus_port));
        self.wait_for("CLUSTER NODES", &other.id());
        other.wait_for("CLUSTER NODES", &self.id());
    }

    /// Connects to the bus, and sends `bytes`.
    pub(super) fn send_on_bus(&self, bytes: &[u8]) -> TcpStream {
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.bus_port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(bytes).unwrap();
        socket
    }
}

/// The PING of a node that nobody knows.
pub(super) fn ping() -> Vec<u8> {
    let mut frame = vec![0; HEADER_LEN];
    frame[..4].copy_from_slice(b"RCmb");
    frame[4..8].copy_from_slice(&(HEADER_LEN as u32).to_be_bytes());
    frame[9] = 1;
    frame[40..80].fill(b'a');
    frame[2251] = 1;
    frame
}

/// Reads a PONG's header, and gives its sender's config epoch.
#[track_caller]
pub(super) fn read_pong(socket: &mut TcpStream) -> u64 {
    let mut header = [0; HEADER_LEN];
    socket.read_exact(&mut header).unwrap();
    assert_eq!((&header[..4], header[13]), (&b"RCmb"[..], 1));
    u64::from_be_bytes(header[24..32].try_into().unwrap())
}
