//! Commands called with arguments that follow their syntax loosely and are full of extremes.
//!
//! A debug build aborts on an overflow, and on a key that its command did not declare, so it is
//! enough that the server goes on giving one well-formed reply to each call. `SEEDS=100` tries more.

use std::collections::VecDeque;

use fastrand::Rng;
use slotwise_testing::{Client, Reply, encode};

const CALLS_PER_COMMAND: usize = 40;
/// How many blocked or subscribed clients are kept, for later calls to wake.
const BYSTANDERS: usize = 16;

const SMALL: &str = "0 1 1 2 2 3 -1 -2 10";
const EXTREME: &str = "9223372036854775807 9223372036854775806 -9223372036854775808 \
    -9223372036854775807 18446744073709551615 4611686018427387904 4294967296 2147483648 \
    -2147483649 9223372036854775 70368744177663 1e308 -1e308 5e-324 inf -inf nan -0 0.5 180";
const IDS: &str = "* $ > + - 0 0-0 1-1 2-0 (1-1 5-* 18446744073709551615-* \
    18446744073709551615-18446744073709551615 (18446744073709551615-18446744073709551615";
const WORDS: &str = "a b group ( [ (1 [a (b - + ~ = # #1 * a* [^ \\ *->a STREAMS STORE GET";
const PATHS: &str = "$ . a ..a $..* $.a[0] $.a[-1,0,0] $.a[::-1] $.b.c $..[?(@>1)]";

/// For each group of commands, the start of a command that fills a key, and one item's arguments.
/// A module's commands are grouped by the part of their names before the dot, or else by module.
const FILLERS: &[(&str, &str, &str)] = &[
    ("string", "APPEND", "%"),
    ("bitmap", "SETBIT", "% 1"),
    ("hyperloglog", "PFADD", "%"),
    ("list", "RPUSH", "%"),
    ("array", "ARSET", "% %"),
    ("set", "SADD", "%"),
    ("hash", "HSET", "% %"),
    ("sorted-set", "ZADD", "% %"),
    ("geo", "GEOADD", "% % %"),
    ("stream", "XADD", "%-1 a b"),
    ("json", "JSON.SET", r#"$ {"a":[%,1.5,[true],"s"],"b":{"a":[]}}"#),
    ("bf", "BF.ADD", "%"),
    ("cf", "CF.ADD", "%"),
    ("cms", "CMS.INITBYDIM", "% %"),
    ("topk", "TOPK.RESERVE", "%"),
    ("tdigest", "TDIGEST.CREATE", "COMPRESSION %"),
    ("ts", "TS.ADD", "% %"),
    ("ft", "FT.SUGADD", "a% %"),
    ("vectorset", "VADD", r#"VALUES 2 % 1 % SETATTR {"a":%}"#),
];

/// Limits so low that a key's few items already need the large form of its type.
const SETTINGS: &str = "--proto-max-bulk-len 1mb --notify-keyspace-events KEA \
    --list-max-listpack-size 2 --set-max-intset-entries 2 --set-max-listpack-entries 2 \
    --hash-max-listpack-entries 2 --zset-max-listpack-entries 2 --stream-node-max-entries 2";

type Call = Vec<String>;

fn words(text: &str) -> Call {
    text.split_whitespace().map(str::to_owned).collect()
}

fn pairs(reply: &Reply) -> &[(Reply, Reply)] {
    match reply {
        Reply::Map(pairs) => pairs,
        _ => panic!("expected a map, got {reply}"),
    }
}

fn field<'a>(map: &'a Reply, name: &str) -> Option<&'a Reply> {
    let (_, value) = pairs(map).iter().find(|(key, _)| key.text() == name)?;
    Some(value)
}

fn list<'a>(map: &'a Reply, name: &str) -> &'a [Reply] {
    field(map, name).map_or(&[], Reply::items)
}

fn fixtures() -> Vec<Call> {
    let mut calls = vec![words("FLUSHALL")];
    for (group, command, item) in FILLERS {
        for (key, len) in [(0, 1), (1, 5)] {
            let items = (1..=len).map(|number| item.replace('%', &number.to_string()));
            calls.extend(items.map(|item| words(&format!("{command} {group}:{key} {item}"))));
        }
    }
    let finish = [
        "XGROUP CREATE stream:0 group 0",
        "XGROUP CREATE stream:1 group 0",
        "XREADGROUP GROUP group a COUNT 3 STREAMS stream:1 >",
        "XDEL stream:1 2-1",
        "HEXPIRE hash:1 100 FIELDS 1 1",
        "FT.CREATE index SCHEMA 1 AS a TEXT SORTABLE 2 AS b TAG 3 NUMERIC",
    ];
    calls.extend(finish.map(words));
    calls
}

/// Builds one call from the syntax that COMMAND DOCS gives.
struct Draw<'a> {
    rng: &'a mut Rng,
    group: &'a str,
    /// Every repeated argument is repeated this often, so that counts such as `numkeys` fit.
    repeats: usize,
    args: Call,
}

impl Draw<'_> {
    fn pick(&mut self, choices: &str) -> String {
        self.rng.choice(words(choices)).unwrap()
    }

    fn key(&mut self) -> String {
        let &(other, ..) = self.rng.choice(FILLERS).unwrap();
        let is_foreign = self.group == "generic" || self.rng.u8(..8) == 0;
        let group = if is_foreign { other } else { self.group };
        format!("{group}:{}", self.pick("0 1 1 2"))
    }

    fn anything(&mut self) -> String {
        match self.rng.u8(..12) {
            0 => String::new(),
            1 => self.key(),
            2 => self.pick(IDS),
            3 => self.pick(WORDS),
            4..8 => self.pick(EXTREME),
            _ => self.pick(SMALL),
        }
    }

    fn value(&mut self, name: &str) -> String {
        match name {
            _ if self.rng.u8(..8) == 0 => self.anything(),
            _ if name.starts_with("num") => self.repeats.to_string(),
            "group" => "group".into(),
            "index" if self.group == "ft" => "index".into(),
            "query" | "field" if self.group == "ft" => self.pick("* * a b 1 @b:{2} @a"),
            "path" if self.group == "json" => self.pick(PATHS),
            _ if self.group == "vectorset" && name == "blob" => "12345678".into(),
            "encoding" => self.pick("u1 u63 i1 i64"),
            _ if self.group == "stream" && self.rng.bool() => self.pick(IDS),
            "min" | "max" | "pattern" if self.rng.bool() => self.pick(WORDS),
            _ if self.rng.u8(..3) == 0 => self.pick(EXTREME),
            _ => self.pick(SMALL),
        }
    }

    fn argument(&mut self, docs: &Reply) {
        let text = |name| field(docs, name).map(Reply::text);
        let has = |flag| list(docs, "flags").contains(&Reply::status(flag));
        if has("optional") && self.rng.bool() {
            return;
        }
        let children = list(docs, "arguments");
        for round in 0..if has("multiple") { self.repeats } else { 1 } {
            let token = text("token").filter(|_| round == 0 || has("multiple_token"));
            self.args.extend(token.map(str::to_owned));
            let value = match text("type").unwrap() {
                "pure-token" => continue,
                "oneof" => {
                    let child = self.rng.choice(children).unwrap();
                    self.argument(child);
                    continue;
                }
                "block" => {
                    children.iter().for_each(|child| self.argument(child));
                    continue;
                }
                "key" => self.key(),
                _ => self.value(text("name").unwrap()),
            };
            self.args.push(value);
        }
    }

    fn mangle(&mut self) {
        let len = self.args.len();
        let (at, other) = (self.rng.usize(..len), self.rng.usize(..len));
        match self.rng.u8(..4) {
            0 => self.args.truncate(at),
            1 => self.args.swap(at, other),
            2 => self.args.extend_from_within(at..),
            _ => self.args[at] = self.anything(),
        }
    }
}

fn draw_call(rng: &mut Rng, name: &str, docs: &Reply) -> Call {
    let group = field(docs, "module").or(field(docs, "group"));
    let mut draw = Draw {
        group: name.split_once('.').map_or(group.unwrap().text(), |(group, _)| group),
        repeats: rng.usize(1..4),
        rng,
        args: Vec::new(),
    };
    for argument in list(docs, "arguments") {
        draw.argument(argument);
    }
    while !draw.args.is_empty() && draw.rng.u8(..4) == 0 {
        draw.mangle();
    }
    [words(&name.replace('|', " ")), draw.args].concat()
}

fn send(client: &mut Client, calls: &[Call]) {
    let mut bytes = Vec::new();
    calls.iter().for_each(|call| encode(call, &mut bytes));
    client.write(&bytes).expect("the server is running");
}

/// Makes the calls, and checks that each gets exactly one reply.
fn converse(client: &mut Client, calls: &[Call]) {
    send(client, calls);
    // A bystander may have redirected its invalidations to this client.
    let read = |client: &mut Client| loop {
        match client.try_read() {
            Ok(Reply::Push(_)) => {}
            Ok(reply) => break reply,
            Err(error) => panic!("{error}, after one of {calls:?}"),
        }
    };
    calls.iter().for_each(|_| _ = read(client));
    client.send(&["ECHO", "in step"]);
    let echo = read(client);
    assert_eq!(echo, Reply::bulk("in step"), "after {calls:?}");
}

#[test]
fn no_arguments_bring_the_server_down() {
    let server = crate::start(&SETTINGS.split_whitespace().collect::<Vec<_>>());
    let client = &mut server.client();
    client.call(&["HELLO", "3"]);
    let all_docs = client.call(&["COMMAND", "DOCS"]);
    let commands = pairs(&all_docs).iter().flat_map(|command| {
        let subcommands = field(&command.1, "subcommands").map_or(&[][..], pairs);
        subcommands.iter().chain([command])
    });
    let (fixtures, mut bystanders) = (fixtures(), VecDeque::new());
    let seeds = std::env::var("SEEDS").map_or(1, |count| count.parse().expect("SEEDS is a number"));
    for (name, docs) in commands {
        let info = client.call(&["COMMAND", "INFO", name.text()]);
        let has = |flag| (info.items()[0].items()[2].items()).contains(&Reply::status(flag));
        // These may stop the server, or point it at files and hosts.
        if has("admin") || name.text() == "migrate" {
            continue;
        }
        for seed in 0..seeds {
            let rng = &mut Rng::with_seed(seed);
            let calls = std::iter::repeat_with(|| draw_call(rng, name.text(), docs));
            let calls: Vec<_> = calls.take(CALLS_PER_COMMAND).collect();
            converse(client, &fixtures);
            // What scripts may not call changes the connection, and need not get one reply.
            if !has("noscript") && !has("blocking") {
                converse(client, &calls);
                continue;
            }
            for calls in calls.chunks(CALLS_PER_COMMAND / 8) {
                bystanders.truncate(BYSTANDERS);
                bystanders.push_front(server.client());
                send(&mut bystanders[0], calls);
            }
            if !has("noscript") {
                let transaction = [vec![words("MULTI")], calls, vec![words("EXEC")]];
                converse(client, &transaction.concat());
            }
        }
    }
    converse(client, &fixtures);
}
