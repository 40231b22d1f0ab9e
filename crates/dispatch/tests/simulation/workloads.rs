//! What the clients of a linearizability test send.

use fastrand::Rng;

use crate::oracle::HANG_UP;
use crate::scripts::script;

const STRINGS: [&str; 4] = ["a", "b", "c", "d"];
const LISTS: [&str; 3] = ["p", "q", "r"];

/// Steps that leave in one write. A step is a command, or a whole transaction.
pub(crate) type Pipeline = Vec<String>;

/// Draws all that one client sends.
pub(crate) type Workload = fn(&mut Rng, usize) -> Vec<Pipeline>;

fn pick<const N: usize>(rng: &mut Rng, names: &[&'static str]) -> [&'static str; N] {
    [(); N].map(|()| names[rng.usize(..names.len())])
}

/// Calls `draw` so many times, each with a tag that makes its values unique.
fn tagged<T>(client: usize, count: usize, mut draw: impl FnMut(&str) -> T) -> Vec<T> {
    (0..count).map(|index| draw(&format!("v{client}{index}"))).collect()
}

fn one_by_one(steps: impl IntoIterator<Item: Into<String>>) -> Vec<Pipeline> {
    steps.into_iter().map(|step| vec![step.into()]).collect()
}

/// A little of everything.
pub(crate) fn general(rng: &mut Rng, client: usize) -> Vec<Pipeline> {
    if client < 2 && rng.u8(..3) == 0 {
        return one_by_one([
            "HELLO 3",
            "SUBSCRIBE m n",
            "PSUBSCRIBE __key*",
            "PUBLISH m own",
            "GET a",
            "UNSUBSCRIBE m",
        ]);
    }
    one_by_one(tagged(client, 4, |tag| general_steps(rng, tag)).concat())
}

fn general_steps(rng: &mut Rng, tag: &str) -> Vec<String> {
    let mut pick = |names: &[&'static str]| names[rng.usize(..names.len())];
    let [key, other] = [(); 2].map(|()| pick(&["a", "b", "c", "d"]));
    let [list, other_list] = [(); 2].map(|()| pick(&["p", "q", "r"]));
    let (set, channel, timeout) = (pick(&["y", "z"]), pick(&["m", "n"]), pick(&["0.002", "0.02"]));
    let one = match rng.u8(..32) {
        0 => format!("SET {key} {tag}"),
        1 => format!("APPEND {key} {tag}"),
        2 => format!("GET {key}"),
        3 => format!("GETRANGE {key} 0 -1"),
        4 | 5 => format!("MSET {key} {tag} {other} {tag}"),
        6 | 7 => "MGET a b c d".to_owned(),
        8 => format!("DEL {key} {other} {list}"),
        9 => format!("RENAME {key} {other}"),
        10 => format!("MSETNX {key} {tag} {other} {tag}"),
        11 | 12 => format!("RPUSH {list} {tag}"),
        13 => format!("LMOVE {list} {other_list} LEFT RIGHT"),
        14 | 15 => format!("SLOWMOVE {list} {other_list}"),
        16 => format!("BLPOP {list} {timeout}"),
        17 => format!("BLMOVE p {{p}}2 LEFT LEFT {timeout}"),
        18 => format!("BZPOPMIN {set} {timeout}"),
        19 => format!("ZADD {set} 1 {tag}"),
        20 => "ZUNIONSTORE y 2 y z".to_owned(),
        21 => format!(
            "MULTI\nAPPEND {key} {tag}\nMGET a b c d\nRPUSH {list} {tag}\nLLEN {list}\nEXEC"
        ),
        22 => format!("MULTI\nRENAME {key} {other}\nPUBLISH {channel} {tag}\nEXEC"),
        23 | 24 => {
            return vec![
                format!("WATCH {key} {list}"),
                format!("MULTI\nAPPEND {other} {tag}\nEXEC"),
            ];
        }
        25 => return vec![format!("WATCH {key}"), "MULTI\nNOSUCH\nEXEC".to_owned()],
        26 | 27 => format!("PUBLISH {channel} {tag}"),
        28 => format!("CONFIG SET notify-keyspace-events {}", ["EA", "''"][rng.usize(..2)]),
        29 => {
            return vec!["SELECT 1".to_owned(), format!("SET {key} {tag}"), "SELECT 0".to_owned()];
        }
        30 => "SWAPDB 0 1".to_owned(),
        _ => "DBSIZE".to_owned(),
    };
    vec![one]
}

/// Scripts, among work that spans the same shards.
pub(crate) fn scripts(rng: &mut Rng, client: usize) -> Vec<Pipeline> {
    if client == 0 && rng.u8(..3) == 0 {
        return one_by_one(["HELLO 3", "SUBSCRIBE m", "GET a", "PING", "MGET b c"]);
    }
    tagged(client, 3, |tag| mixed(rng, tag, &[]))
}

/// As [`scripts`], with no subscriber, and the scripts make the server busy.
pub(crate) fn busy(rng: &mut Rng, client: usize) -> Vec<Pipeline> {
    tagged(client, 3, |tag| mixed(rng, tag, &["pause", "overrun", "pause"]))
}

/// As [`scripts`], with no subscriber.
pub(crate) fn writes(rng: &mut Rng, client: usize) -> Vec<Pipeline> {
    tagged(client, 3, |tag| mixed(rng, tag, &[]))
}

/// One client pauses the others' writes, and reads meanwhile.
pub(crate) fn client_pause(rng: &mut Rng, client: usize) -> Vec<Pipeline> {
    let read = "MGET a b c d";
    match client {
        0 => one_by_one(["CLIENT PAUSE 100000 WRITE", read, read, "CLIENT UNPAUSE"]),
        _ => writes(rng, client),
    }
}

/// Clients that block on several keys or move elements, and writes that take back what they gave.
pub(crate) fn waiters(rng: &mut Rng, client: usize) -> Vec<Pipeline> {
    if client == 0 || (client < 3 && rng.u8(..3) > 0) {
        one_by_one([wait(rng), wait(rng)])
    } else {
        tagged(client, 4, |tag| feed(rng, tag))
    }
}

/// Pipelines whose runs go on past pops, SELECT and gathers, and may be cut short or planned again.
pub(crate) fn long_runs(rng: &mut Rng, client: usize) -> Vec<Pipeline> {
    tagged(client, 3, |tag| {
        let ([key], [list]) = (pick(rng, &STRINGS), pick(rng, &LISTS));
        let (append, push) = (format!("APPEND {key} {tag}"), format!("RPUSH {list} {tag}"));
        match rng.u8(..5) {
            0 => vec![append.clone(), "SELECT 1".into(), append, "SELECT 0".into()],
            1 => vec![append, "DBSIZE".into(), push],
            2 => vec![format!("CONFIG SET notify-keyspace-events {}", ["EA", "''"][client % 2])],
            _ => vec![push, wait(rng), append],
        }
    })
}

/// Subscribers come and go while others publish and count them.
pub(crate) fn subscribers(rng: &mut Rng, client: usize) -> Vec<Pipeline> {
    if client >= 2 {
        return tagged(client, 4, |tag| {
            let ([key, other], [channel]) = (pick(rng, &STRINGS), pick(rng, &["m", "m", "n"]));
            let publish = format!("PUBLISH {channel} {tag}");
            match rng.u8(..8) {
                0 | 1 => vec![publish],
                2 => vec![format!("MULTI\nSET {key} {tag}\n{publish}\nEXEC")],
                3 => vec![format!("SLOWMOVE {{{key}}}1 {{{key}}}2"), publish],
                4 => vec![script("ROAM", &[key], &["pause", &format!("GET {other}"), &publish])],
                5 => vec!["PUBSUB NUMSUB m n".into()],
                6 => vec!["DBSIZE".into()],
                _ => vec![format!("GET {key}")],
            }
        });
    }
    let [hello, read] = [["HELLO 3", "GET a"], ["PING", "PING"]][rng.usize(..2)];
    let [leave] = pick(rng, &["UNSUBSCRIBE m", "UNSUBSCRIBE", "RESET"]);
    let [last] = pick(rng, &["SUBSCRIBE m", "PSUBSCRIBE m*"]);
    let steps = [hello, "SUBSCRIBE m n", read, leave, last];
    one_by_one(steps.into_iter().chain(rng.bool().then_some(HANG_UP)))
}

/// Each script ends with the `last_steps`.
fn mixed(rng: &mut Rng, tag: &str, last_steps: &[&str]) -> Pipeline {
    let script = |rng: &mut Rng| random_script(rng, tag, last_steps);
    match rng.u8(..12) {
        0..3 => vec![script(rng)],
        3 => vec![script(rng), plain(rng, tag)],
        4 => vec![format!("MULTI\n{}\n{}\nEXEC", script(rng), script(rng))],
        5 => vec![wait(rng)],
        6 => vec![plain(rng, tag), plain(rng, tag)],
        _ => vec![plain(rng, tag)],
    }
}

fn plain(rng: &mut Rng, tag: &str) -> String {
    let ([key, other], [list]) = (pick(rng, &STRINGS), pick(rng, &LISTS));
    match rng.u8(..11) {
        0 | 1 => format!("APPEND {key} {tag}"),
        2 => format!("GETRANGE {key} 0 -1"),
        3 => format!("MSET {key} {tag} {other} {tag}"),
        4 => "MGET a b c d".into(),
        5 => format!("RENAME {key} {other}"),
        6 => format!("MULTI\nAPPEND {key} {tag}\nAPPEND {other} {tag}\nEXEC"),
        7 => format!("RPUSH {list} {tag}"),
        8 => "DBSIZE".into(),
        9 => format!("PUBLISH m {tag}"),
        _ => "PING".into(),
    }
}

fn random_script(rng: &mut Rng, tag: &str, last_steps: &[&str]) -> String {
    let (roams, mut keys, mut steps) = (rng.u8(..3) > 0, Vec::new(), Vec::new());
    for _ in 0..rng.usize(1..=3) {
        let ([string], [list]) = (pick(rng, &STRINGS), pick(rng, &LISTS));
        let (key, call) = match rng.u8(..8) {
            0 => (string, format!("GET {string}")),
            1 => (list, format!("RPUSH {list} {tag}")),
            2 => (string, format!("PUBLISH m {tag}")),
            3 if roams => (string, "DBSIZE".into()),
            _ => (string, format!("APPEND {string} {tag}")),
        };
        keys.push(key);
        steps.push(call);
        steps.extend(["pause", "pause", "clock"].get(rng.usize(..5)).map(|&step| step.into()));
    }
    steps.extend(last_steps.iter().map(|&step| step.into()));
    if roams {
        script("ROAM", &keys[..rng.usize(..2)], &steps)
    } else {
        script("PROVEN", &keys, &steps)
    }
}

fn wait(rng: &mut Rng) -> String {
    let ([list, other], [timeout]) = (pick(rng, &LISTS), pick(rng, &["0.003", "0.5", "0.5"]));
    match rng.u8(..8) {
        0 => format!("BLPOP {list} {timeout}"),
        1..4 => format!("BRPOP {list} {other} {timeout}"),
        4..7 => format!("BLMOVE {list} {other} RIGHT LEFT {timeout}"),
        _ => "XREAD BLOCK 500 STREAMS s t $ $".into(),
    }
}

fn feed(rng: &mut Rng, tag: &str) -> Pipeline {
    let ([list, other], [stream]) = (pick(rng, &LISTS), pick(rng, &["s", "t"]));
    let push = format!("LPUSH {list} {tag}");
    match rng.u8(..9) {
        0 => vec![push, format!("LPUSH {list} {tag}x"), format!("LTRIM {list} 0 0")],
        1 => vec![push, format!("RPOP {list}")],
        2 => vec![push, format!("DEL {list}")],
        3 => vec![push, format!("LPUSH {other} {tag}x"), format!("RPOP {other}")],
        4 => ["x", "y"].map(|end| format!("XADD {stream} MAXLEN 1 0-* f {tag}{end}")).into(),
        5 => vec![script("ROAM", &[], &[&push, "pause"]), format!("RPOP {list}")],
        6 => vec![script("PROVEN", &[list], &["pause", &push, "pause"])],
        7 => vec![format!("MULTI\n{push}\nLPUSH {other} {tag}x\nEXEC")],
        _ => vec![push, format!("LLEN {other}")],
    }
}
