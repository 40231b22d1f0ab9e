//! Random writes of every kind. Some fail, as for a key of the wrong type, which is part of the test.

use fastrand::Rng;
use slotwise_testing::{Client, Reply};

use super::{Command, FIELDS, TAGS, WORDS, command, keys, pick};

/// The longest of the expiries that are meant to pass, in milliseconds.
pub(super) const BRIEF: u64 = 4;

/// A value for one of the [`FIELDS`], as a hash and as JSON hold it.
fn value(rng: &mut Rng, field: &str) -> [String; 2] {
    let mut some = |words, most, separator| {
        let text =
            Vec::from_iter((0..rng.usize(1..=most)).map(|_| pick(rng, words))).join(separator);
        [text.clone(), format!("\"{text}\"")]
    };
    match field {
        "text" => some(WORDS, 5, " "),
        "tags" => some(TAGS, 2, ","),
        "point" => {
            let point = [(); 2].map(|()| rng.u8(b'a'..=b'f'));
            [point.escape_ascii().to_string(), format!("{point:?}")]
        }
        // This keeps the whole document out of the index.
        _ if rng.u8(..12) == 0 => ["many".into(), "\"many\"".into()],
        _ => [(); 2].map({
            let number = rng.u8(..10);
            move |()| number.to_string()
        }),
    }
}

pub(super) fn draw(rng: &mut Rng, client: &mut Client) -> Command {
    let [key, other] = [(); 2].map(|()| rng.choice(keys()).unwrap());
    let (field, millis) =
        (pick(rng, FIELDS), if rng.bool() { rng.u64(1..=BRIEF) } else { 1_000_000 });
    let [plain, json] = value(rng, field);
    let with = |line: String, last: &str| [command(&line), vec![last.into()]].concat();
    let mut all: Vec<_> = FIELDS.iter().map(|&field| (field, value(rng, field))).collect();
    all.retain(|_| rng.u8(..5) > 0);
    command(&match rng.u8(..30) {
        0..=4 => {
            let pairs =
                all.into_iter().flat_map(|(field, [plain, _])| [field.into(), plain.into_bytes()]);
            return command(&format!("HSET {key} unindexed 1")).into_iter().chain(pairs).collect();
        }
        5..=9 => {
            let members =
                Vec::from_iter(all.iter().map(|(field, [_, json])| format!("\"{field}\":{json}")));
            return with(format!("JSON.SET {key} $"), &format!("{{{}}}", members.join(",")));
        }
        10 => return with(format!("HSET {key} {field}"), &plain),
        11 => return with(format!("HSETEX {key} PX {millis} FIELDS 1 {field}"), &plain),
        12 => return with(format!("JSON.SET {key} $.{field}"), &json),
        13 => return with(format!("JSON.MERGE {key} $"), &format!("{{\"{field}\":{json}}}")),
        14 => match client.call(&["DUMP", &other]) {
            Reply::Bulk(payload) => {
                return [
                    command(&format!("RESTORE {key} {millis}")),
                    vec![payload],
                    command("REPLACE"),
                ]
                .concat();
            }
            _ => format!("UNLINK {key}"),
        },
        15 => format!("HDEL {key} {field}"),
        16 => format!("HINCRBY {key} number 1"),
        17 | 18 => format!("HPEXPIRE {key} {millis} FIELDS 1 {field}"),
        19 => format!("HPERSIST {key} FIELDS 1 {field}"),
        20 => format!("JSON.DEL {key} $.{field}"),
        21 => format!("JSON.NUMINCRBY {key} $.number 1"),
        22 | 23 => format!("PEXPIRE {key} {millis}"),
        24 => format!("PERSIST {key}"),
        25 => format!("RENAME {key} {other}"),
        26 => format!("COPY {key} {other} REPLACE"),
        27 => format!("MOVE {key} 1"),
        28 => format!("SET {key} string PX {BRIEF}"),
        _ => format!("DEL {key} {other}"),
    })
}
