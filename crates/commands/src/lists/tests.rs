#[test]
fn pops_and_moves_are_propagated_in_forms_that_cannot_wait() {
    let mut engine = crate::tests::engine();
    engine.run("RPUSH l 1 2 3 4 5 6 7 8 9");
    engine.take_log();
    for (command, propagated) in [
        ("BLPOP missing l 0", "lpop l"),
        ("BRPOP l 0", "rpop l"),
        ("LMPOP 2 missing l RIGHT COUNT 2", "rpop l 2"),
        ("BLMOVE l m left RIGHT 0", "lmove l m left RIGHT"),
        ("BRPOPLPUSH l m 0", "lmove l m RIGHT LEFT"),
        ("BLMPOP 0 1 l LEFT COUNT 100", "lpop l 3"),
    ] {
        engine.run(command);
        assert_eq!(engine.take_log(), [propagated], "{command}");
    }
}

#[test]
fn commands_that_find_nothing_to_do_are_not_propagated() {
    let mut engine = crate::tests::engine();
    engine.run("RPUSH l a");
    engine.take_log();
    for command in [
        "LPOP l 0",
        "LREM l 0 b",
        "LINSERT l AFTER b c",
        "LPUSHX m a",
        "BLPOP m 0",
        "LMOVE m l LEFT LEFT",
    ] {
        engine.run(command);
        assert_eq!(engine.take_log(), [""; 0], "{command}");
    }
}

#[test]
fn an_expired_destination_is_removed_before_the_move_is_propagated() {
    let mut engine = crate::tests::engine();
    engine.run("RPUSH l a");
    engine.run("SET m text PX 10");
    engine.take_log();
    engine.now += 11;
    assert_eq!(engine.run("RPOPLPUSH l m"), "$1 a");
    assert_eq!(engine.take_log(), ["DEL m", "lmove l m RIGHT LEFT"]);
}

#[test]
fn an_index_beyond_32_bits_is_out_of_range() {
    let mut engine = crate::tests::engine();
    engine.run("RPUSH l a");
    assert_eq!(engine.run("LSET l 4294967296 b"), "-ERR index out of range");
}
