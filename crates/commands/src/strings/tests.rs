#[test]
fn writes_are_propagated_in_forms_that_need_no_clock_or_floats() {
    let mut engine = crate::tests::engine();
    for (command, propagated) in [
        ("SET k a EX 10 NX GET", &["SET k a PXAT 1010000"][..]),
        ("SET k b IFEQ a KEEPTTL", &["SET k b KEEPTTL"]),
        ("SET k c IFEQ a", &[]),
        ("SET k c EXAT 1", &["DEL k"]),
        ("SET k c EXAT 1", &[]),
        ("SETEX k 5 a", &["SET k a PXAT 1005000"]),
        ("PSETEX k 5 a", &["SET k a PXAT 1000005"]),
        ("GETSET k b", &["SET k b"]),
        ("GETEX k PERSIST", &[]),
        ("GETEX k PX 7", &["PEXPIREAT k 1000007"]),
        ("GETEX k PERSIST", &["PERSIST k"]),
        ("GETEX k PXAT 1000000", &["DEL k"]),
        ("MSETEX 2 k a j b EX 1 NX", &["MSETEX 2 k a j b PXAT 1001000"]),
        ("MSETNX k c i c", &[]),
        ("DELEX k IFEQ a", &["DEL k"]),
        ("GETDEL j", &["DEL j"]),
        ("INCR n", &["INCR n"]),
        ("INCREX n EX 2 ENX", &["SET n 2 PXAT 1002000"]),
        ("INCREX n EX 9 ENX", &["SET n 3 KEEPTTL"]),
        ("INCREX n UBOUND 3", &[]),
        ("INCRBYFLOAT n 0.1", &["SET n 3.1 KEEPTTL"]),
        ("INCREX n BYFLOAT 0.1 PERSIST", &["SET n 3.2"]),
        ("INCREX n BYFLOAT 1 EXAT 1", &["DEL n"]),
    ] {
        engine.run(command);
        assert_eq!(engine.take_log(), propagated, "{command}");
    }
}

#[test]
fn an_expired_string_leaves_nothing_to_the_next_write() {
    for (command, reply, propagated) in [
        ("INCR k", ":1", "INCR k"),
        ("APPEND k a", ":1", "APPEND k a"),
        ("SETNX k a", ":1", "SETNX k a"),
        ("SET k a KEEPTTL GET", "$-1", "SET k a KEEPTTL"),
    ] {
        let mut engine = crate::tests::engine();
        engine.run("SET k 41 PX 10");
        engine.take_log();
        engine.now += 11;
        assert_eq!(engine.run(command), reply);
        assert_eq!(engine.take_log(), ["DEL k", propagated]);
        assert_eq!(engine.run("STRLEN k"), ":1", "{command}");
    }
}
