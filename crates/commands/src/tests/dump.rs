/// The string `v`, without a checksum, from a server of this RDB version.
fn payload(version: u8) -> String {
    format!("\"\\x00\\x01v\\x{version:02x}{}\"", "\\x00".repeat(9))
}

#[test]
fn a_time_to_live_is_propagated_as_a_time() {
    let (mut engine, payload) = (crate::tests::engine(), payload(14));
    engine.run(&format!("RESTORE k 500 {payload}"));
    engine.run(&format!("RESTORE k 2000000 {payload} ABSTTL REPLACE"));
    engine.run(&format!("RESTORE k 1 {payload} ABSTTL REPLACE"));
    engine.run(&format!("RESTORE k 1 {payload} ABSTTL"));
    let sent = "\0\x01v\x0e\0\0\0\0\0\0\0\0\0";
    assert_eq!(
        engine.take_log(),
        [
            format!("RESTORE k 1000500 {sent} ABSTTL"),
            format!("RESTORE k 2000000 {sent} ABSTTL REPLACE"),
            "DEL k".into()
        ]
    );
}

#[test]
fn a_payload_of_valkey_is_propagated_as_one_of_redis() {
    let mut engine = crate::tests::engine();
    assert_eq!(engine.run(&format!("RESTORE k 0 {}", payload(80))), "+OK");
    assert!(engine.take_log()[0].starts_with("RESTORE k 0 \0\x01v\x0e\0"));
}

#[test]
fn a_time_that_overflows_is_refused() {
    let reply = crate::tests::engine().run(&format!("RESTORE k {} {}", i64::MAX, payload(14)));
    assert_eq!(reply, "-ERR invalid expire time in 'restore' command");
}

#[test]
fn a_module_type_is_refused_by_name() {
    let payload = format!(r#""\x07\x81\xbd\xe7\x2d\xa2\xbb\x1e\xb4\x00\x0e{}""#, r"\x00".repeat(9));
    assert_eq!(
        crate::tests::engine().run(&format!("RESTORE k 0 {payload}")),
        "-ERR Bad data format: unsupported module type 'vectorset'"
    );
}
