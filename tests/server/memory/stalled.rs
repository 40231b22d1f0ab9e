//! A primary whose replicas have stopped reading.

use slotwise_testing::{Client, Reply, Server, cmd, wait_until};

use super::usage::{fill, number};
use crate::{binary, start};

pub(super) const MB: usize = 1 << 20;
/// The data is far more than a socket and a full sync's window hold.
pub(super) const KEYS: usize = 2500;
pub(super) const VALUE_SIZE: usize = 8000;

/// Where the replicas stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stall {
    BeforeSync,
    InDisklessSync,
    InDiskSync,
    Online,
}

pub(super) struct Stalled {
    pub(super) primary: Server,
    pub(super) client: Client,
    replicas: Vec<Server>,
    /// What the primary used with its data, before any replica came.
    pub(super) used_before: usize,
}

impl Stalled {
    /// A primary with [`KEYS`] keys that start with `key`, and one more in database 1.
    pub(super) fn new(shards: &str, replicas: usize, stall: Stall) -> Self {
        let args = "--rdbcompression no --rdbchecksum no --repl-diskless-sync-delay 1000 \
            --repl-timeout 1000 --client-output-buffer-limit replica 0 0 0 --shards";
        let primary = start_with_disk_to_fill(&args.split(' ').chain([shards]).collect::<Vec<_>>());
        let mut client = primary.client();
        client.pipeline(&[&["SELECT", "1"][..], &["SET", "lone", "1"], &["SELECT", "0"]]);
        fill(&mut client, "key", KEYS, VALUE_SIZE);
        let used_before = number(&mut client, "used_memory");

        let args = ["--shards", "1", "--rdbchecksum", "no", "--repl-timeout", "1000"];
        let replicas: Vec<_> = (0..replicas).map(|_| start(&args)).collect();
        for replica in &replicas {
            replica.client().call(cmd!["REPLICAOF", "127.0.0.1", primary.port()]);
        }
        wait_until("the requests", || number(&mut client, "connected_slaves") == replicas.len());
        let mut stalled = Self { primary, client, replicas, used_before };
        if stall == Stall::Online {
            stalled.resume();
        }
        stalled.replicas.iter().for_each(|replica| replica.signal("STOP"));
        match stall {
            Stall::BeforeSync => {}
            Stall::InDisklessSync => stalled.start_sync("repl-diskless-sync-delay", "0"),
            Stall::InDiskSync => stalled.start_sync("repl-diskless-sync", "no"),
            Stall::Online => stalled.fill_sockets(),
        }
        stalled
    }

    fn start_sync(&mut self, setting: &str, value: &str) {
        self.configure(setting, value);
        wait_until("the sync", || self.client.info("slave0").unwrap().contains("send_bulk"));
    }

    /// The buffer of a socket that has been read quickly can grow to any size.
    fn fill_sockets(&mut self) {
        while listed(&mut self.client, "omem").iter().any(|&unsent| unsent < 2 * MB) {
            fill(&mut self.client, "key", 100, VALUE_SIZE);
        }
    }

    #[track_caller]
    pub(super) fn configure(&mut self, name: &str, value: impl std::fmt::Display) {
        assert_eq!(self.client.call(cmd!["CONFIG", "SET", name, value]), Reply::ok());
    }

    #[track_caller]
    pub(super) fn number(&mut self, field: &str) -> usize {
        number(&mut self.client, field)
    }

    /// Lets the replicas go on, and checks that their first sync gives them the primary's data.
    pub(super) fn assert_replicas_catch_up(&mut self) {
        self.configure("maxmemory", 0);
        self.resume();
        assert_eq!(self.number("sync_full"), self.replicas.len());
        assert_eq!(self.number("sync_partial_ok"), 0);
        let expected = contents(&self.primary);
        assert!(self.replicas.iter().all(|replica| contents(replica) == expected));
    }

    fn resume(&mut self) {
        self.configure("repl-diskless-sync-delay", 0);
        self.replicas.iter().for_each(|replica| replica.signal("CONT"));
        let count = self.replicas.len();
        assert_eq!(self.client.call(cmd!["WAIT", count, 0]).integer() as usize, count);
    }
}

/// A figure of CLIENT LIST, for each replica.
pub(super) fn listed(client: &mut Client, field: &str) -> Vec<usize> {
    let list = client.call(&["CLIENT", "LIST", "TYPE", "replica"]);
    let pairs = list.text().split_whitespace().filter_map(|pair| pair.split_once('='));
    pairs.filter(|&(name, _)| name == field).map(|(_, value)| value.parse().unwrap()).collect()
}

/// Starts a server that survives [`fill_disk`].
pub(super) fn start_with_disk_to_fill(args: &[&str]) -> Server {
    let wrapper = ["-c", r#"trap '' XFSZ; exec "$0" "$@""#, binary().to_str().unwrap()];
    Server::start("/bin/sh".as_ref(), &[&wrapper, args].concat()).unwrap()
}

/// Makes writes fail beyond a file's first `room` bytes.
#[cfg(target_os = "linux")]
pub(super) fn fill_disk(server: &Server, room: u64) {
    let limits = Some((room, rlimit::INFINITY));
    rlimit::prlimit(server.pid() as i32, rlimit::Resource::FSIZE, limits, None).unwrap();
}

/// Each key of the first two databases, with its length.
fn contents(server: &Server) -> [Vec<(String, i64)>; 2] {
    let client = &mut server.client();
    [0, 1].map(|db| {
        client.call(cmd!["SELECT", db]);
        let keys = client.call(&["KEYS", "*"]);
        let mut keys: Vec<_> = keys.items().iter().map(Reply::text).collect();
        keys.sort_unstable();
        let requests: Vec<_> = keys.iter().map(|&key| ["STRLEN", key]).collect();
        let lengths = client.pipeline(&requests.iter().map(|r| &r[..]).collect::<Vec<_>>());
        keys.into_iter().map(str::to_owned).zip(lengths.iter().map(Reply::integer)).collect()
    })
}
