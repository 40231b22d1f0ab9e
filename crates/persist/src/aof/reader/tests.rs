use slotwise_resp::Reply;

use super::*;
use crate::ReplicationPosition;
use crate::aof::annotation;

fn encode(lines: &[&str]) -> Vec<u8> {
    let mut out = Reply::default();
    for line in lines {
        out.bulks(line.split(' ').collect::<Vec<_>>());
    }
    out.into_bytes()
}

/// The commands of a file, and where it is torn.
fn read(file: &[u8]) -> Result<(Vec<u8>, Option<u64>), Damage> {
    let (mut reader, mut commands) = (Reader::new(file, 0), Vec::new());
    reader.drop_short_group();
    let admit = |args: &[&[u8]]| match args[0] {
        b"NOPE" => Err("unknown".to_owned()),
        _ => Ok(()),
    };
    while let Some(batch) = reader.next_batch(admit)? {
        commands.extend(batch.commands);
    }
    let len = reader.offset();
    match reader.tail()? {
        Tail::Whole | Tail::Shortened => Ok((commands, None)),
        Tail::Torn | Tail::Zeros(_) => Ok((commands, Some(len))),
        Tail::Corrupt(damage) => Err(damage),
    }
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_transactions() {
    let units = [
        encode(&["SELECT 0"]),
        encode(&["MULTI", "SET a 1", "SET b ", "exec"]),
        encode(&["DEL a"]),
    ];
    let file = units.concat();
    for len in 0..=file.len() {
        let whole = (0..=units.len())
            .map(|count| units[..count].concat())
            .rfind(|whole| whole.len() <= len)
            .unwrap();
        let torn = (whole.len() < len).then_some(whole.len() as u64);
        assert_eq!(read(&file[..len]), Ok((whole, torn)), "cut at {len}");
    }
}

#[test]
fn annotations_are_left_out() {
    let (multi, rest) = (encode(&["MULTI"]), encode(&["SET a 1", "EXEC"]));
    let file = [b"#TS:1\r\n", &multi[..], b"#TS:2\r\n", &rest, b"#TS"].concat();
    let torn = Some(file.len() as u64 - 3);
    assert_eq!(read(&file), Ok(([multi, rest].concat(), torn)));
}

#[test]
fn a_transaction_may_be_larger_than_many_reads() {
    let set = format!("SET a {}", "x".repeat(CHUNK));
    let file = encode(&["DEL a", "MULTI", &set, &set, &set, "EXEC", "DEL b"]);
    assert_eq!(read(&file), Ok((file.clone(), None)));
}

#[test]
fn damage_is_reported_at_the_start_of_its_command() {
    let good = encode(&["SET a 1"]);
    for (bad, reason) in [
        ("PING\r\n", "expected a command"),
        ("\0\0\0\0", "expected a command"),
        ("*0\r\n", "an empty command"),
        ("*-1\r\n", "an invalid length"),
        ("*1\r\n$99999999999\r\n", "an invalid length"),
        ("*2\r\n$3\r\nDEL\r\n", "expected an argument"),
        ("*1\r\n$3\r\nPING\r\n", "an argument does not end where its length says"),
        ("*1\r\n$4000000000\r\nPING\r\n", "a length runs over the commands that follow"),
        ("*1\r\n$4\r\nEXEC\r\n", "EXEC without MULTI"),
        ("*1\r\n$4\r\nNOPE\r\n", "unknown"),
    ] {
        let damage = Damage { offset: good.len() as u64, reason: reason.into() };
        assert_eq!(read(&[&good, bad.as_bytes(), &good].concat()), Err(damage));
    }
}

#[test]
fn zeros_may_follow_any_part_of_a_write() {
    let (whole, last) = (encode(&["SET a 1"]), encode(&["MULTI", "SET b 1", "EXEC"]));
    for (kept, zeros) in (0..last.len()).map(|kept| (kept, 40)).chain([(9, 3 * CHUNK)]) {
        let mut file = [&whole, &last[..kept], &vec![0; zeros]].concat();
        assert_eq!(read(&file), Ok((whole.clone(), Some(whole.len() as u64))), "{kept} kept");
        file.push(b'x');
        assert!(read(&file).is_err(), "{kept} kept");
    }
}

fn repl_position(offset: usize) -> ReplicationPosition {
    ReplicationPosition::parse(&"a".repeat(40), &offset.to_string(), "3").unwrap()
}

/// A file whose groups lead to the offsets 1, 2 and so on, and where each group ends.
fn annotated(groups: &[Vec<u8>]) -> (Vec<u8>, Vec<usize>) {
    let (mut file, mut ends) = (Vec::new(), Vec::new());
    for (index, group) in groups.iter().enumerate() {
        let [last, position] = [index, index + 1].map(|offset| match offset {
            0 => StoredPosition::None,
            _ => StoredPosition::At(repl_position(offset)),
        });
        let line = annotation::for_group(&position, &last, file.len() as u64, group.len());
        file.extend(line.bytes().chain(group.iter().copied()));
        ends.push(file.len());
    }
    (file, ends)
}

fn position(file: &[u8]) -> Option<StoredPosition> {
    let mut reader = Reader::new(file, 0);
    reader.drop_short_group();
    while reader.next_batch(|_| Ok(())).unwrap().is_some() {}
    reader.position()
}

#[test]
fn an_annotated_file_cut_anywhere_ends_at_a_known_position() {
    let groups = [
        encode(&["SELECT 0", "SET a 1"]),
        encode(&["SET b *1\r\n$4\r\nPING\r\n", "MULTI", "DEL a", "DEL b", "EXEC"]),
        Vec::new(),
        encode(&["DEL c"]),
    ];
    let (file, ends) = annotated(&groups);
    for len in 0..=file.len() {
        let count = ends.partition_point(|&end| end <= len);
        assert_eq!(read(&file[..len]).unwrap().0, groups[..count].concat(), "cut at {len}");
        let expected = (count > 0).then(|| StoredPosition::At(repl_position(count)));
        assert_eq!(position(&file[..len]), expected, "cut at {len}");
    }
}

#[test]
fn a_group_may_be_larger_than_many_reads() {
    let set = format!("SET a {}", "x".repeat(CHUNK));
    let (file, _) = annotated(&[encode(&["DEL a"]), encode(&[&set, &set, &set])]);
    assert_eq!(position(&file), Some(StoredPosition::At(repl_position(2))));
    assert_eq!(position(&file[..file.len() - 1]), Some(StoredPosition::At(repl_position(1))));
}

#[test]
fn no_position_survives_an_edit_and_no_other_write_is_lost_by_it() {
    let [set, flush] = [encode(&["SET a 1"]), encode(&["FLUSHALL"])];
    let (file, ends) = annotated(&[set.clone(), [&set[..], &flush].concat(), set.clone()]);
    let shortened = [&file[..ends[1] - flush.len()], &file[ends[1]..]].concat();
    assert_eq!(read(&shortened), Ok((set.repeat(3), None)));
    assert_eq!(position(&shortened), Some(StoredPosition::After(repl_position(1))));
    assert_eq!(position(&[file, set].concat()), Some(StoredPosition::After(repl_position(3))));
}

#[test]
fn a_base_file_ends_with_its_position() {
    use StoredPosition::{After, At, Diverged};
    for stored in [At, After, Diverged].map(|kind| kind(repl_position(7))) {
        let file = [encode(&["SET a 1"]), annotation::for_base(&stored).into_bytes()].concat();
        assert_eq!(position(&file), Some(stored));
    }
}

#[test]
fn a_primary_keeps_what_is_left_of_a_shortened_last_group() {
    let [set, flush] = [encode(&["SET a 1"]), encode(&["FLUSHALL"])];
    let (file, _) = annotated(&[set.clone(), [&set[..], &flush].concat()]);
    let shortened = &file[..file.len() - flush.len()];
    let (mut reader, mut commands) = (Reader::new(shortened, 0), Vec::new());
    while let Some(batch) = reader.next_batch(|_| Ok(())).unwrap() {
        commands.extend(batch.commands);
    }
    assert_eq!((commands, reader.tail()), (set.repeat(2), Ok(Tail::Shortened)));

    let padding = encode(&["DEL a"]);
    for later in (0..3).map(|count| padding.repeat(count)) {
        let continued = [shortened, annotation::GROUP_END.as_bytes(), &later].concat();
        assert_eq!(position(&continued), Some(StoredPosition::After(repl_position(1))));
    }
}

#[test]
fn a_damaged_length_in_a_whole_group_is_no_torn_tail() {
    let (file, _) = annotated(&[encode(&["SET a 0123456789"]), Vec::new()]);
    let damaged = String::from_utf8(file).unwrap().replace("$10", "$90");
    let reason = read(damaged.as_bytes()).unwrap_err().reason;
    assert_eq!(reason, "a length runs over the commands that follow");
}
