//! What a comparison with Redis cannot show: what is propagated, this array's layout, and its own
//! limits.

#[test]
fn writes_are_propagated_as_called_unless_they_change_nothing() {
    let mut engine = crate::tests::engine();
    let writes = [
        "ARSET a 0 x y",
        "ARMSET a 5 x 9 y",
        "ARINSERT a z",
        "ARSEEK a 2",
        "ARRING a 3 w",
        "ARDEL a 0",
        "ARDELRANGE a 9 0",
    ];
    for write in writes {
        engine.run(write);
        assert_eq!(engine.run("ARDEL a 100"), ":0");
        assert_eq!(engine.run("ARSEEK missing 1"), ":0");
    }
    assert_eq!(engine.take_log(), writes);
}

#[test]
fn arinfo_shows_the_layout_that_the_settings_chose() {
    let mut engine = crate::tests::engine();
    engine.run("CONFIG SET array-slice-size 256 array-sparse-kmin 3 array-sparse-kmax 4");
    engine.run("ARSET a 252 a b c d e f g h i j");
    let info = engine.run("ARINFO a FULL");
    assert!(info.contains("slices :2 $14 directory-size :2"), "{info}");
    assert!(info.contains("dense-slices :1 $13 sparse-slices :1"), "{info}");
    assert!(info.contains("avg-dense-size $1 8 $14 avg-dense-fill $4 0.75"), "{info}");
    engine.run("ARDELRANGE a 256 259");
    assert!(engine.run("ARINFO a FULL").contains("dense-slices :0"));
}

#[test]
fn regular_expressions_are_bounded() {
    let mut engine = crate::tests::engine();
    engine.run(&format!("ARSET a 0 {}", "a".repeat(5000)));
    let mut grep = |pattern: &str| engine.run(&format!("ARGREP a - + RE {pattern}"));
    let nested = |depth| format!("{}a{}", "(".repeat(depth), ")*".repeat(depth));
    assert_eq!(grep("(a*)*b"), "*0");
    assert_eq!(grep(&nested(49)), "*1 :0");
    for pattern in [&nested(600), "((a{255}){255}){255}"] {
        assert!(grep(pattern).ends_with("Too large or too deeply nested"));
    }
    assert!(grep("a{~1}").ends_with("Approximate matching is not supported"));
}
