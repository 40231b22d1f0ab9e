use super::*;

const REDIS: &str = include_str!("../../../../tests/fixtures/cluster/redis-8.8.conf");

/// In the text, `<A>` and `<B>` stand for IDs.
fn expand(text: &str) -> String {
    text.replace("<A>", &"a".repeat(40)).replace("<B>", &"b".repeat(40))
}

fn parse(text: &str) -> NodesFile {
    NodesFile::parse(&expand(text)).unwrap().unwrap()
}

#[test]
fn the_files_of_redis_and_of_a_lone_node_are_written_back_the_same() {
    let lone = "<A> :0@0,,tls-port=0,shard-id=<B> myself,master - 0 0 0 connected 0-16383\n\
                vars currentEpoch 0 lastVoteEpoch 0\n";
    for text in [REDIS, lone] {
        assert_eq!(parse(text).to_string(), expand(text));
    }
    assert_eq!(parse(lone).myself().slots, SlotSet::ALL);
    assert!(parse(REDIS).open.migrating.keys().eq([&10001]));
    assert!(parse(REDIS).open.importing.keys().eq([&7]));
}

#[test]
fn crlf_a_byte_order_mark_and_blank_lines_change_nothing() {
    assert_eq!(parse(&format!("\u{feff}\r\n{}", REDIS.replace('\n', "\r\n \r\n"))), parse(REDIS));
    assert_eq!(NodesFile::parse("\u{feff}\r\n"), Ok(None));
}

#[test]
fn the_addresses_of_older_versions_are_read() {
    for (old, new) in [
        ("10.0.0.1:7000", "10.0.0.1:7000@17000,,tls-port=0,shard-id=<A>"),
        ("::1:7000@7001", "::1:7000@7001,,tls-port=0,shard-id=<A>"),
        ("10.0.0.1:7000@7001,host", "10.0.0.1:7000@7001,host,tls-port=0,shard-id=<A>"),
        (":7000@7001,,shard-id=<B>,tcp-port=5,other=1", ":5@7001,,tls-port=7000,shard-id=<B>"),
    ] {
        let file = parse(&format!("<A> {old} myself,master - 0 0 1 connected"));
        assert_eq!(file.to_string().split(' ').nth(1), Some(&*expand(new)));
    }
}

#[test]
fn a_bad_file_is_refused_with_the_line_and_the_reason() {
    let myself = "<A> :1@2 myself,master - 0 0 0 connected 5\n\n";
    for (line, fault) in [
        ("<B> :1@2 master - 0 0", "line 3: it does not describe a node"),
        ("b :1@2 master - 0 0 0 connected", "line 3: \"b\" is not an ID"),
        (
            "<B> :70000@2 master - 0 0 0 connected",
            "line 3: \"70000\" is not a number, or is too large",
        ),
        ("<B> :1@2 boss - 0 0 0 connected", "line 3: \"boss\" is not a flag"),
        ("<B> :1@2 slave <B> 0 0 0 connected", "line 3: the node's role contradicts itself"),
        ("<B> :1@2 master - 0 0 0 connected 16384", "line 3: \"16384\" is not a slot"),
        ("<B> :1@2 master - 0 0 0 connected 9-8", "line 3: \"9-8\" is not a range of slots"),
        ("<B> :1@2 master - 0 0 0 connected 0-9", "line 3: slot 5 is listed twice"),
        ("<A> :1@2 master - 0 0 0 connected", "line 3: node <A> is listed twice"),
        ("vars currentEpoch", "line 3: a variable has no value"),
        (
            "<B> :1@2 myself,master - 0 0 0 connected",
            "exactly one of its nodes must be marked \"myself\"",
        ),
    ] {
        let error = NodesFile::parse(&expand(&format!("{myself}{line}"))).unwrap_err();
        assert_eq!(error.to_string(), expand(fault));
    }
    assert!(NodesFile::parse(&expand("<A> :1@2 myself,slave <B> 0 0 0 connected")).is_err());
}
