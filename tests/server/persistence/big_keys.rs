//! A big key is saved and loaded in steps: commands go on meanwhile, and it takes little memory.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use slotwise_testing::{Client, PATIENCE, Reply, Server, cmd, wait_until};

use super::append_only::wait_for_rewrite;
use crate::helpers::files::{assert_no_temporary_file, dump, wait_for_info};
use crate::memory::usage::{data_size, fill, number, servers, set_limit};
use crate::start;

const MB: usize = 1 << 20;
/// Compressing and summing would be most of the work, and would hide a copy of a value.
const PLAIN: &[&str] = &["--rdbcompression", "no", "--rdbchecksum", "no"];
const ELEMENT_SIZE: usize = 2000;

fn element(number: usize) -> String {
    format!("element:{number:08}{}", ".".repeat(ELEMENT_SIZE - 16))
}

/// Adds so many megabytes of elements, each after its number if `is_scored`.
fn add(client: &mut Client, command: [&str; 2], megabytes: usize, is_scored: bool) -> usize {
    let count = megabytes * MB / ELEMENT_SIZE;
    for first in (0..count).step_by(100) {
        let mut words = Vec::from(command.map(str::to_owned));
        for number in first..count.min(first + 100) {
            words
                .extend(is_scored.then(|| number.to_string()).into_iter().chain([element(number)]));
        }
        assert!(client.call(&words).integer() > 0);
    }
    count
}

/// A replica that reads only when it is told to.
struct Replica {
    socket: TcpStream,
    received: Vec<u8>,
}

impl Replica {
    fn of(primary: &Server) -> Self {
        let mut socket = TcpStream::connect(("127.0.0.1", primary.port())).unwrap();
        // Left to itself, the system may let the buffer grow to hold most of a big key.
        socket2::SockRef::from(&socket).set_recv_buffer_size(MB).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(b"REPLCONF capa eof\r\n").unwrap();
        socket.read_exact(&mut [0; 5]).unwrap();
        socket.write_all(b"PSYNC ? -1\r\n").unwrap();
        let mut replica = Self { socket, received: Vec::new() };
        replica.read_until(|received| {
            find(received, b"$EOF:").is_some_and(|at| received.len() > at + 47)
        });
        replica
    }

    fn read_until(&mut self, is_enough: impl Fn(&[u8]) -> bool) {
        let mut bytes = vec![0; 256 * 1024];
        while !is_enough(&self.received) {
            let len = self.socket.read(&mut bytes).unwrap();
            assert!(len > 0, "the primary has closed the link");
            self.received.extend_from_slice(&bytes[..len]);
        }
    }

    fn into_rdb(mut self) -> Vec<u8> {
        let start = find(&self.received, b"$EOF:").unwrap() + 5;
        let marker = self.received[start..][..40].to_vec();
        self.read_until(|received| received.ends_with(&marker));
        self.received[start + 42..self.received.len() - 40].to_vec()
    }
}

fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}

#[test]
fn a_leaderboard_is_written_to_and_moved_in_the_middle_of_its_record() {
    const SMALL_KEYS: usize = 2000;
    let args = ["--repl-diskless-sync-delay", "0", "--repl-timeout", "1000"];
    for (mut server, shards) in servers(&[PLAIN, &args].concat()) {
        let client = &mut server.client();
        let members = add(client, ["ZADD", "board"], 40, true);
        fill(client, "key", SMALL_KEYS, 8000);
        let before = number(client, "used_memory");

        let mut replica = Replica::of(&server);
        client.call(cmd!["ZINCRBY", "board", 1, element(0)]);
        // Of any 4 KB of the record, one is the start of a member.
        let tail = |received: &[u8]| received[received.len().saturating_sub(4096)..].to_vec();
        replica.read_until(|received| find(&tail(received), b"element:").is_some());

        // Each name is on another shard.
        for (from, to) in [("board", "a"), ("a", "b"), ("b", "board")] {
            assert_eq!(client.call(&["RENAME", from, to]), Reply::ok());
            for number in (0..members).step_by(200) {
                client.call(cmd!["ZINCRBY", to, -7, element(number)]);
                client.call(cmd!["ZREM", to, element(number + 1)]);
            }
        }
        client.call(&["RENAME", "board", "c"]);
        let keys = (0..SMALL_KEYS).map(|number| format!("key:{number}"));
        client.call(&Vec::from_iter(["DEL".to_owned()].into_iter().chain(keys)));
        // The deleted keys make up for every buffer.
        wait_until("the small keys have left memory", || number(client, "used_memory") < before);
        assert!(number(client, "current_save_keys_processed") <= SMALL_KEYS, "at {shards} shards");
        assert_eq!(number(client, "current_save_keys_total"), SMALL_KEYS + 1);

        let rdb = replica.into_rdb();
        wait_for_info(client, "current_save_keys_total", "0");
        assert_no_temporary_file(&server);
        fs::write(dump(&server), rdb).unwrap();
        server.restart(PLAIN).unwrap();
        let client = &mut server.client();
        assert_eq!(client.call(&["DBSIZE"]).integer() as usize, SMALL_KEYS + 1);
        let board = client.call(&["ZRANGE", "board", "0", "-1", "WITHSCORES"]);
        let expected = (0..members).flat_map(|number| [element(number), number.to_string()]);
        assert!(board.items().iter().map(Reply::text).eq(expected), "at {shards} shards");
    }
}

#[test]
fn saving_a_big_list_evicts_nothing_from_a_cache_with_room() {
    for (mut server, shards) in servers(&[PLAIN, &["--maxmemory-policy", "allkeys-lru"]].concat()) {
        let client = &mut server.client();
        let len = add(client, ["RPUSH", "list"], 60, false);
        fill(client, "key", 2000, 8000);
        let (limit, before) = (data_size(client) * 4 / 3, number(client, "used_memory"));
        set_limit(client, limit);

        client.call(&["BGSAVE"]);
        let mut turns = 0..1000;
        wait_until("the save is over", || {
            if turns.next().is_some() {
                client.call(&["LMOVE", "list", "list", "RIGHT", "LEFT"]);
            }
            let used = number(client, "used_memory");
            assert!(used < before + 12 * MB, "{used} from {before} at {shards} shards");
            number(client, "rdb_bgsave_in_progress") == 0
        });
        assert_eq!(number(client, "evicted_keys"), 0);

        server.restart(PLAIN).unwrap();
        let client = &mut server.client();
        assert_eq!(client.call(&["DBSIZE"]).integer(), 2001);
        assert_eq!(client.call(&["LLEN", "list"]).integer() as usize, len);
        assert_eq!(client.call(&["LINDEX", "list", "-1"]).text(), element(len - 1));
    }
}

#[test]
fn a_full_cache_takes_writes_after_a_big_key_goes_during_a_stalled_sync() {
    let args = "--repl-diskless-sync-delay 0 --repl-timeout 1000 --maxmemory-policy allkeys-random";
    for (server, _) in servers(&[PLAIN, &Vec::from_iter(args.split(' '))].concat()) {
        let client = &mut server.client();
        let len = add(client, ["RPUSH", "list"], 20, false);
        let limit = data_size(client) + 2 * MB;
        set_limit(client, limit);
        let replica = Replica::of(&server);
        assert_eq!(client.call(&["DEL", "list"]).integer(), 1);
        fill(client, "key", 30 * MB / 8000, 8000);
        assert!(number(client, "evicted_keys") > 0);

        let mut copy = start(PLAIN);
        fs::write(dump(&copy), replica.into_rdb()).unwrap();
        copy.restart(PLAIN).unwrap();
        assert_eq!(copy.client().call(&["LLEN", "list"]).integer() as usize, len);
    }
}

#[test]
fn a_save_that_fails_or_is_cancelled_leaves_big_keys_fit_for_the_next() {
    let mut server = start(PLAIN);
    let client = &mut server.client();
    add(client, ["SADD", "set"], 3, false);
    client.pipeline(&[&["BGSAVE"][..], &["SPOP", "set"], &["FLUSHALL"]]);
    wait_for_info(client, "rdb_bgsave_in_progress", "0");

    let len = add(client, ["SADD", "set"], 3, false);
    // No file can be created where a folder is.
    let obstacle = server.dir().join(format!("temp-bgsave-{}.rdb", server.pid()));
    fs::create_dir(&obstacle).unwrap();
    client.pipeline(&[&["BGSAVE"][..], &["SPOP", "set"]]);
    wait_for_info(client, "rdb_last_bgsave_status", "err");
    fs::remove_dir(obstacle).unwrap();

    client.pipeline(&[&["BGSAVE"][..], &["SPOP", "set", "100"], &["SET", "set", "gone"]]);
    wait_for_info(client, "rdb_last_bgsave_status", "ok");
    server.restart(PLAIN).unwrap();
    assert_eq!(server.client().call(&["SCARD", "set"]).integer() as usize, len - 1);
}

#[test]
fn a_file_that_ends_or_is_damaged_inside_a_big_key_is_refused() {
    let mut server = start(PLAIN);
    add(&mut server.client(), ["SADD", "set"], 4, false);
    server.client().call(&["SAVE"]);
    let mut file = fs::read(dump(&server)).unwrap();
    let at = 3 * MB + find(&file[3 * MB..], b"element:").unwrap();
    let mut assert_refused = |file: &[u8], reason: String| {
        fs::write(dump(&server), file).unwrap();
        assert!(server.restart(PLAIN).is_err());
        assert!(server.output().contains(&reason), "{}", server.output());
    };
    assert_refused(&file[..at], "the file ends too early".to_owned());
    let before = at - ELEMENT_SIZE - 2;
    file.copy_within(before..before + ELEMENT_SIZE, at);
    assert_refused(&file, format!("a set has a member twice at offset {}", at + ELEMENT_SIZE));
}

/// The most memory that the process has ever had.
#[cfg(target_os = "linux")]
fn peak(server: &Server) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    1024 * line.split_whitespace().next().unwrap().parse::<usize>().unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn no_way_to_save_or_load_holds_a_big_key_twice() {
    const SIZE: usize = 64;
    let args = [PLAIN, &["--shards", "2", "--maxmemory", "200mb"]].concat();
    for is_string in [false, true] {
        let mut server = start(&args);
        let limit = peak(&server) + SIZE * MB * 3 / 2;
        let client = &mut server.client();
        match is_string {
            true => drop(client.call(cmd!["SETRANGE", "big", SIZE * MB, "x"])),
            false => drop(add(client, ["RPUSH", "big"], SIZE, false)),
        }
        assert_eq!(client.call(&["SAVE"]), Reply::ok());
        server.restart(&args).unwrap();
        let client = &mut server.client();
        assert!(data_size(client) > SIZE * MB);
        assert_eq!(client.call(&["SAVE"]), Reply::ok());
        for preamble in ["yes", "no"] {
            client.call(&["CONFIG", "SET", "aof-use-rdb-preamble", preamble]);
            client.call(&["BGREWRITEAOF"]);
            wait_for_info(client, "aof_rewrite_scheduled", "0");
            wait_for_rewrite(client);
        }
        assert!(peak(&server) < limit, "{} of {limit}, string: {is_string}", peak(&server));
    }
}
