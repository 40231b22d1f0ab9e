//! A blocked client is served in the same step as the write that makes its key ready, even if the
//! client waits on other shards too. The expected replies are those of Redis.

use slotwise_testing::{Client, Reply, Server, wait_until};

use super::{LOG, NO_LOG, run, send_all, start, start_replica, words};

/// An `@` begins a key. Each try puts another number there, which moves the keys to other shards.
struct Case {
    /// These block, in this order.
    waiters: &'static [&'static str],
    writes: &'static [&'static str],
    /// Follows the writes in their pipeline, but outside their transaction or script.
    read: &'static str,
    one_by_one: Outcome,
    atomically: Outcome,
}

struct Outcome {
    waiters: &'static [&'static str],
    writes: &'static str,
    read: &'static str,
}

const CAPPED_QUEUE: Case = Case {
    waiters: &["BRPOP @high @low 0"],
    writes: &["LPUSH @low a", "LPUSH @low b", "LTRIM @low 0 0"],
    read: "LRANGE @low 0 -1",
    one_by_one: Outcome { waiters: &[r#"["@low", "a"]"#], writes: "[1, 1, +OK]", read: r#"["b"]"# },
    atomically: Outcome { waiters: &[r#"["@low", "b"]"#], writes: "[1, 2, +OK]", read: "[]" },
};

const POP_AGAINST_MOVE: Case = Case {
    waiters: &["BLMOVE @jobs @taken RIGHT LEFT 0"],
    writes: &["LPUSH @jobs a", "RPOP @jobs", "LPUSH @jobs b"],
    read: "LRANGE @taken 0 -1",
    one_by_one: Outcome { waiters: &[r#""a""#], writes: "[1, nil, 1]", read: r#"["a"]"# },
    atomically: Outcome { waiters: &[r#""b""#], writes: r#"[1, "a", 1]"#, read: r#"["b"]"# },
};

const PUSH_THEN_DELETE: Case = Case {
    waiters: &["BLPOP @one @two 0"],
    writes: &["LPUSH @two a", "DEL @two", "LPUSH @one b"],
    read: "LLEN @one",
    one_by_one: Outcome { waiters: &[r#"["@two", "a"]"#], writes: "[1, 0, 1]", read: "1" },
    atomically: Outcome { waiters: &[r#"["@one", "b"]"#], writes: "[1, 1, 1]", read: "0" },
};

const CAPPED_STREAM: Case = Case {
    waiters: &["XREAD BLOCK 0 STREAMS @quiet @capped 0 0"],
    writes: &["XADD @capped MAXLEN 1 1-1 f a", "XADD @capped MAXLEN 1 2-1 f b"],
    read: "XLEN @capped",
    one_by_one: Outcome {
        waiters: &[r#"[["@capped", [["1-1", ["f", "a"]]]]]"#],
        writes: r#"["1-1", "2-1"]"#,
        read: "1",
    },
    atomically: Outcome {
        waiters: &[r#"[["@capped", [["2-1", ["f", "b"]]]]]"#],
        writes: r#"["1-1", "2-1"]"#,
        read: "1",
    },
};

const TURNS: Case = Case {
    waiters: &["BLPOP @a @b 0", "BLPOP @b @c 0", "BLPOP @b 0", "BLPOP @c @a 0"],
    writes: &["RPUSH @c 1", "RPUSH @b 2 3", "RPUSH @a 4", "RPUSH @c 5"],
    read: "LRANGE @c 0 -1",
    one_by_one: Outcome {
        waiters: &[r#"["@b", "2"]"#, r#"["@c", "1"]"#, r#"["@b", "3"]"#, r#"["@a", "4"]"#],
        writes: "[1, 2, 1, 1]",
        read: r#"["5"]"#,
    },
    atomically: Outcome {
        waiters: &[r#"["@a", "4"]"#, r#"["@b", "2"]"#, r#"["@b", "3"]"#, r#"["@c", "1"]"#],
        writes: "[1, 2, 1, 2]",
        read: r#"["5"]"#,
    },
};

const CHAIN_OF_MOVES: Case = Case {
    waiters: &["BLMOVE @b @c LEFT LEFT 0", "BLMOVE @a @b LEFT LEFT 0", "BLMOVE @c @d LEFT LEFT 0"],
    writes: &["RPUSH @a x", "LLEN @d"],
    read: "LRANGE @d 0 -1",
    one_by_one: Outcome { waiters: &[r#""x""#; 3], writes: "[1, 1]", read: r#"["x"]"# },
    atomically: Outcome { waiters: &[r#""x""#; 3], writes: "[1, 0]", read: r#"["x"]"# },
};

/// How the writes are sent.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Feed {
    Pipeline,
    Transaction,
    ProvenScript,
    UnprovenScript,
}

/// Each feed, and how often it is tried.
const TRIES: [(Feed, usize); 4] = [
    (Feed::Pipeline, 24),
    (Feed::Transaction, 8),
    (Feed::ProvenScript, 8),
    (Feed::UnprovenScript, 8),
];

impl Feed {
    /// Sends `writes` and `read` together. Returns an array of the writes' replies, and the read's.
    fn send(self, client: &mut Client, writes: &[String], read: &str) -> (Reply, Reply) {
        let mut commands: Vec<_> = writes.iter().map(|line| words(line)).collect();
        let (source, key_count);
        match self {
            Self::Pipeline => {}
            Self::Transaction => {
                commands = [vec![vec!["MULTI"]], commands, vec![vec!["EXEC"]]].concat()
            }
            Self::ProvenScript | Self::UnprovenScript => {
                let (table, declared) =
                    if self == Self::ProvenScript { ("KEYS", writes.len()) } else { ("ARGV", 0) };
                let calls = commands.iter().zip(1..).map(|(command, index)| {
                    let rest: String =
                        command[2..].iter().flat_map(|word| [", '", word, "'"]).collect();
                    format!("redis.call('{}', {table}[{index}]{rest})", command[0])
                });
                source = format!("return {{{}}}", calls.collect::<Vec<_>>().join(", "));
                key_count = declared.to_string();
                let keys = commands.iter().map(|command| command[1]);
                commands = vec![["EVAL", &source, &key_count].into_iter().chain(keys).collect()];
            }
        }
        let write_count = commands.len();
        commands.push(words(read));
        send_all(client, &commands);
        let mut replies: Vec<_> = (0..write_count).map(|_| client.read()).collect();
        let writes =
            if self == Self::Pipeline { Reply::Array(replies) } else { replies.pop().unwrap() };
        (writes, client.read())
    }
}

impl Case {
    /// Has the waiters block on `waited_on`, and the writes go to `written_to`. Returns each try's read
    /// with its reply.
    fn try_often(&self, written_to: &Server, waited_on: &Server) -> Vec<(String, Reply)> {
        let (mut writer, mut observer) = (written_to.client(), waited_on.client());
        let mut waiters: Vec<_> = self.waiters.iter().map(|_| waited_on.client()).collect();
        let feeds = TRIES.into_iter().flat_map(|(feed, tries)| [feed].repeat(tries));
        let try_once = |(number, feed): (usize, Feed)| {
            let named = |text: &&str| text.replace('@', &format!("{number}:"));
            for (count, (waiter, command)) in (1..).zip(waiters.iter_mut().zip(self.waiters)) {
                waiter.send(&words(&named(command)));
                let line = format!("\nblocked_clients:{count}\r");
                wait_until("the waiter blocks", || {
                    run(&mut observer, "INFO clients").text().contains(&line)
                });
            }
            let outcome = if feed == Feed::Pipeline { &self.one_by_one } else { &self.atomically };
            let (writes, read): (Vec<_>, _) =
                (self.writes.iter().map(named).collect(), named(&self.read));
            let (written, seen) = feed.send(&mut writer, &writes, &read);
            assert_eq!(written.to_string(), outcome.writes, "{feed:?}, try {number}");
            assert_eq!(seen.to_string(), outcome.read, "{feed:?}, try {number}");
            for (waiter, expected) in waiters.iter_mut().zip(outcome.waiters) {
                assert_eq!(waiter.read().to_string(), named(expected), "{feed:?}");
            }
            (read, seen)
        };
        feeds.enumerate().map(try_once).collect()
    }

    fn check(&self) {
        for (shards, log) in [(4, NO_LOG), (4, LOG), (16, NO_LOG), (16, LOG)] {
            let mut server = start(shards, &[log]);
            let reads = self.try_often(&server, &server);
            if log == LOG {
                server.restart(LOG).unwrap();
                let client = &mut server.client();
                for (read, seen) in reads {
                    assert_eq!(run(client, &read), seen, "{read} after a replay");
                }
            }
        }
    }
}

#[test]
fn a_trim_drops_no_job_that_a_waiter_is_due() {
    CAPPED_QUEUE.check();
}

#[test]
fn a_pop_does_not_steal_from_a_waiting_move() {
    POP_AGAINST_MOVE.check();
}

#[test]
fn a_deletion_does_not_undo_a_wake_up() {
    PUSH_THEN_DELETE.check();
}

#[test]
fn a_reader_of_two_streams_skips_no_entry_of_a_capped_one() {
    CAPPED_STREAM.check();
}

#[test]
fn a_reader_on_a_replica_skips_no_entry_either() {
    for shards in [4, 16] {
        let primary = start(4, &[]);
        CAPPED_STREAM.try_often(&primary, &start_replica(shards, &primary));
    }
}

#[test]
fn waiters_on_several_keys_are_served_in_turn() {
    TURNS.check();
}

#[test]
fn a_chain_of_moves_is_one_step() {
    CHAIN_OF_MOVES.check();
}
