//! The shards look like one thread, yet work waits only for work that shares a shard with it.

mod busy;
mod deputies;
mod global_stops;
mod independence;
#[cfg(feature = "vectorset")]
mod searches;
mod waiters;

use slotwise_testing::{Client, Reply, Server, encode, wait_until};

use crate::binary;

const NO_LOG: &[&str] = &[];
const LOG: &[&str] = &["--appendonly", "yes"];

/// The start of a script that holds just the shard of `KEYS[1]`, and is proven to need no other.
const PROVEN: &str = "redis.call('GET', KEYS[1])";
/// As [`PROVEN`], but with a key that is known only as the script runs.
const UNPROVEN: &str = "redis.call('GET', KEYS[1] .. ':undeclared')";

fn start(shards: usize, args: &[&[&str]]) -> Server {
    let shards = ["--shards", &shards.to_string(), "--repl-diskless-sync-delay", "0"];
    Server::start(binary(), &[&shards[..], &args.concat()].concat()).unwrap()
}

fn start_replica(shards: usize, primary: &Server) -> Server {
    let replica = start(shards, &[&["--replicaof", "127.0.0.1", &primary.port().to_string()]]);
    let (mut upstream, mut downstream) = (primary.client(), replica.client());
    wait_until("the replica is online", || {
        upstream.info("slave0").is_some_and(|line| line.contains("state=online"))
            && downstream.info("master_link_status").unwrap() == "up"
    });
    replica
}

/// A hash tag that puts a key on `shard`, of 16 shards or any divisor of 16.
fn tag(shard: usize) -> String {
    let crc16 = |text: &str| {
        text.bytes().fold(0, |crc: u16, byte| {
            let shift = |crc: u16, _| (crc << 1) ^ ((crc >> 15) * 0x1021);
            (0..8).fold(crc ^ (u16::from(byte) << 8), shift)
        })
    };
    let mut tags = (0..u16::MAX).map(|number| number.to_string());
    format!("{{{}}}", tags.find(|tag| usize::from(crc16(tag)) % 16 == shard).unwrap())
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[track_caller]
fn run(client: &mut Client, line: &str) -> Reply {
    client.call(&words(line))
}

/// Sends the commands in one write.
fn send_all<A: AsRef<[u8]>>(client: &mut Client, commands: &[Vec<A>]) {
    let mut bytes = Vec::new();
    commands.iter().for_each(|command| encode(command, &mut bytes));
    client.write(&bytes).unwrap();
}

/// A new connection goes to the thread that has the fewest, so these are on every thread.
fn on_every_thread(server: &Server, shards: usize) -> Vec<Client> {
    let mut clients: Vec<_> = (0..2 * shards).map(|_| server.client()).collect();
    wait_for_threads(&mut clients);
    clients
}

/// Returns once the clients' threads have planned all that was sent to them before, on any connection.
fn wait_for_threads(clients: &mut [Client]) {
    // This command takes no shard, not even to be shown to a monitor.
    clients.iter_mut().for_each(|client| client.send(&words("CLIENT LIST TYPE master")));
    clients.iter_mut().for_each(|client| _ = client.read());
}

/// A script that runs until it is killed.
struct Spinner(Client);

impl Spinner {
    /// Runs `first` with a key on shard 0, and returns once the script has paused for the first time.
    /// `clients` must be [on every thread](on_every_thread).
    fn start(server: &Server, clients: &mut [Client], first: &str) -> Self {
        let source = format!("{first} redis.log(redis.LOG_WARNING, 'spinning') while true do end");
        let announced = || server.output().matches("spinning").count();
        let (mut client, before) = (server.client(), announced());
        let digest = client.call(&["SCRIPT", "LOAD", &source]);
        client.send(&["EVALSHA", digest.text(), "1", &format!("{}held", tag(0))]);
        wait_until("the script runs", || announced() > before);
        wait_for_threads(clients);
        Self(client)
    }

    /// Fails unless the script has been running until now.
    #[track_caller]
    fn kill(self, killer: &mut Client) {
        assert_eq!(run(killer, "SCRIPT KILL"), Reply::ok());
        self.assert_killed();
    }

    #[track_caller]
    fn assert_killed(mut self) {
        crate::helpers::files::assert_error(self.0.read(), "ERR Script killed");
    }
}
