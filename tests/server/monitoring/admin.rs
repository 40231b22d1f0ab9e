//! What the tests of `metrics-port` share.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;

use slotwise_testing::{Client, PATIENCE, Server, claim_port, wait_until};

use crate::helpers::files::dump;

/// A server with four shards and a `metrics-port`.
pub(crate) struct Watched {
    pub(crate) server: Server,
    args: Vec<String>,
    port: u16,
    _port_lock: File,
}

impl Watched {
    pub(crate) fn start(args: &[&str]) -> Self {
        let (port, _port_lock) = claim_port().unwrap();
        let own = ["--shards", "4", "--metrics-port", &port.to_string()];
        let args: Vec<_> = own.iter().chain(args).map(|arg| arg.to_string()).collect();
        Self { server: Server::start(crate::binary(), &args).unwrap(), args, port, _port_lock }
    }

    pub(crate) fn restart(&mut self) {
        self.server.restart(&self.args).unwrap();
    }

    /// Starts again from a pipe in the snapshot's place, so that the test decides when loading ends.
    pub(crate) fn restart_loading(&mut self) -> File {
        self.server.kill();
        assert!(Command::new("mkfifo").arg(dump(&self.server)).status().unwrap().success());
        self.server.respawn(&self.args).unwrap();
        let pipe = File::options().write(true).open(dump(&self.server)).unwrap();
        fs::remove_file(dump(&self.server)).unwrap();
        pipe
    }

    /// Holds every shard until SCRIPT KILL.
    pub(crate) fn start_endless_script(&self) -> Client {
        let mut client = self.server.client();
        let script =
            "redis.call('DBSIZE') redis.log(redis.LOG_WARNING, 'spinning') while true do end";
        client.send(&["EVAL", script, "0"]);
        wait_until("the script runs", || self.server.output().contains("spinning"));
        client
    }

    pub(crate) fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    /// The status and body of the response.
    pub(crate) fn request(&self, request: &str) -> (u16, String) {
        let (mut socket, mut response) = (self.connect(), String::new());
        socket.write_all(request.as_bytes()).unwrap();
        socket.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
    }

    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        self.request(&format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
    }

    pub(crate) fn scrape(&self) -> Scrape {
        let (status, text) = self.get("/metrics");
        assert_eq!(status, 200);
        let mut series = BTreeMap::new();
        for line in text.lines().filter_map(|line| line.strip_prefix("slotwise_")) {
            let (name, value) = line.rsplit_once(' ').unwrap();
            assert!(series.insert(name.into(), value.parse().unwrap()).is_none(), "{name} twice");
        }
        Scrape(series)
    }

    /// On a loaded machine a scrape may give up on the shards, so one alone proves nothing.
    #[track_caller]
    pub(crate) fn scrape_until(&self, what: &str, holds: impl Fn(&Scrape) -> bool) -> Scrape {
        let mut scrape = Scrape::default();
        wait_until(what, || {
            scrape = self.scrape();
            holds(&scrape)
        });
        scrape
    }

    #[track_caller]
    pub(crate) fn expect(&self, series: &[(&str, u64)]) -> Scrape {
        self.scrape_until(&format!("{series:?}"), |scrape| {
            series.iter().all(|&(name, value)| scrape.0.get(name) == Some(&(value as f64)))
        })
    }

    #[track_caller]
    pub(crate) fn wait_for_readiness(&self, status: u16, text: &str) {
        let expected = (status, format!("{text}\n"));
        wait_until(&format!("/readyz says {text}"), || self.get("/readyz") == expected);
        assert_eq!(self.get("/healthz"), (200, "ok\n".into()));
    }
}

/// Each series' value, by its name without `slotwise_` and with its labels.
#[derive(Default)]
pub(crate) struct Scrape(pub(crate) BTreeMap<String, f64>);

impl Scrape {
    /// The series of one metric that has labels, by those labels.
    pub(crate) fn family(&self, metric: &str) -> BTreeMap<&str, f64> {
        let series = self.0.iter().filter_map(|(name, &value)| {
            Some((name.strip_prefix(metric)?.strip_prefix('{')?.strip_suffix('}')?, value))
        });
        series.collect()
    }

    pub(crate) fn sum(&self, metric: &str) -> f64 {
        self.family(metric).values().sum()
    }
}
