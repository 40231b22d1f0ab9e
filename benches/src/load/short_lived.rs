//! Clients that connect, send one command and close, as web requests without a pool do.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};

use anyhow::Result;
use fastrand::Rng;

use super::{Traffic, connection};
use crate::template::Template;
use crate::wire;

pub struct ShortLived {
    pub address: SocketAddr,
    /// Has one command.
    pub template: Template,
    pub at_once: usize,
}

impl Traffic for ShortLived {
    fn window(&self) -> u64 {
        self.at_once as u64
    }

    fn run(&mut self, operations: u64, seed: u64) -> Result<()> {
        let (mut request, mut rng) = (self.template.bytes.clone(), Rng::with_seed(seed));
        let mut send = |sequence| -> Result<TcpStream> {
            let mut socket = connection::open(self.address)?;
            self.template.fill(&mut request, sequence, &mut rng);
            socket.write_all(&request)?;
            Ok(socket)
        };
        for first in (0..operations).step_by(self.at_once) {
            let sockets = (first..operations).take(self.at_once).map(&mut send);
            for mut socket in sockets.collect::<Result<Vec<_>>>()? {
                wire::await_reply(&mut socket)?;
            }
        }
        Ok(())
    }
}
