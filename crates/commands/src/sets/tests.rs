#[test]
fn a_pop_is_propagated_as_the_removal_of_what_it_took() {
    let mut engine = crate::tests::engine();
    engine.run("SADD s a b c d e f");
    engine.take_log();
    for command in ["SPOP s", "SPOP s 3"] {
        let reply = engine.run(command);
        let taken: Vec<_> = reply.split(' ').filter(|word| !word.starts_with(['*', '$'])).collect();
        assert_eq!(engine.take_log(), [format!("SREM s {}", taken.join(" "))]);
        assert!(taken.iter().all(|member| engine.run(&format!("SISMEMBER s {member}")) == ":0"));
    }
    assert_eq!(engine.run("SCARD s"), ":2");
    for command in ["SPOP s 0", "SPOP s 2", "SPOP s"] {
        engine.run(command);
    }
    assert_eq!(engine.take_log(), ["DEL s"]);
}

#[test]
fn writes_that_change_nothing_are_not_propagated() {
    let mut engine = crate::tests::engine();
    for command in
        ["SADD s a", "SADD s a", "SREM s b", "SMOVE s s a", "SMOVE s t b", "SINTERSTORE t s nope"]
    {
        engine.run(command);
    }
    assert_eq!(engine.take_log(), ["SADD s a"]);
}

#[test]
fn repeated_picks_are_limited_in_number_and_in_bytes() {
    let mut engine = crate::tests::engine();
    engine.run("SADD small a");
    engine.run(&format!("SADD large {}", "x".repeat(1 << 20)));
    for command in ["SRANDMEMBER small -9223372036854775807", "SRANDMEMBER large -1000000"] {
        assert!(
            engine
                .run(command)
                .starts_with("-ERR value is out of range, a negative count is limited")
        );
    }
}

#[test]
fn a_scan_in_pages_meets_every_member_of_a_growing_set() {
    let mut engine = crate::tests::engine();
    (0..300).for_each(|index| _ = engine.run(&format!("SADD s m{index}")));
    let (mut cursor, mut seen) = ("0".to_owned(), Vec::new());
    for page in 1.. {
        let reply = engine.run(&format!("SSCAN s {cursor} MATCH m*"));
        seen.extend(reply.split(' ').filter(|word| word.starts_with('m')).map(str::to_owned));
        cursor = reply.split(' ').nth(2).unwrap().to_owned();
        if cursor == "0" {
            assert!(page > 10, "the set came in {page} pages");
            break;
        }
        engine.run(&format!("SADD s a{page} b{page} c{page}"));
    }
    assert!((0..300).all(|index| seen.contains(&format!("m{index}"))));
}
