//! MONITOR across threads. The form of its lines is compared with Redis's in the interop tests.

use slotwise_testing::{Client, Reply, Server, wait_until};

use crate::helpers::concurrency::concurrently;
use crate::{KEYS, start};

fn monitor(server: &Server) -> Client {
    let mut client = server.client();
    assert_eq!(client.call(&["MONITOR"]), Reply::ok());
    client
}

/// The arguments in the next line, which must need no escapes.
fn receive(monitor: &mut Client) -> Vec<String> {
    let line = monitor.read();
    let quoted = line.text().split('"').skip(1).step_by(2);
    quoted.map(str::to_owned).collect()
}

#[test]
fn replaying_the_lines_gives_the_same_data() {
    const ROUNDS: usize = 100;
    let server = start(&[]);
    let mut monitors = [monitor(&server), monitor(&server)];
    concurrently(&server, 4, |writer, client| {
        for round in 0..ROUNDS {
            let [from, to] = [round, round + 1 + writer].map(|index| KEYS[index % KEYS.len()]);
            client.pipeline(&[
                &["RPUSH", from, &format!("{writer}/{round}")][..],
                &["RPOPLPUSH", from, to],
            ]);
        }
    });
    let [lines, others] = monitors.each_mut().map(|monitor| {
        let lines = (0..4 * 2 * ROUNDS).map(|_| receive(monitor));
        lines.collect::<Vec<_>>()
    });
    assert!(lines == others, "the monitors saw different orders");

    let twin = start(&[]);
    let (mut original, mut copy) = (server.client(), twin.client());
    lines.iter().for_each(|line| _ = copy.call(line));
    for key in KEYS {
        let read = ["LRANGE", key, "0", "-1"];
        assert_eq!(copy.call(&read), original.call(&read));
    }
}

#[test]
fn a_monitor_may_reset_or_leave_without_disturbing_the_others() {
    let server = start(&[]);
    let [mut stays, mut resets, leaves] = [(); 3].map(|()| monitor(&server));
    assert_eq!(resets.call(&["RESET"]), Reply::status("RESET"));
    assert_eq!(receive(&mut stays), ["RESET"]);
    drop(leaves);
    let mut other = server.client();
    wait_until("one monitor is left", || {
        let list = other.call(&["CLIENT", "LIST"]);
        list.text().matches("flags=O").count() == 1
    });
    assert_eq!(resets.call(&["ECHO", "1"]), Reply::bulk("1"));
    assert_eq!(resets.call(&["ECHO", "2"]), Reply::bulk("2"));
    assert_eq!(receive(&mut stays), ["ECHO", "1"]);
}

#[test]
fn no_line_is_lost_while_the_configuration_changes() {
    const ROUNDS: usize = 500;
    let server = start(&[]);
    let mut monitor = monitor(&server);
    concurrently(&server, 4, |index, client| {
        for round in 0..ROUNDS {
            match index {
                0 => _ = client.pipeline(&[&["SELECT", "1"][..], &["ECHO", &round.to_string()]]),
                _ => _ = client.call(&["CONFIG", "SET", "slowlog-max-len", "100"]),
            }
        }
    });
    for round in 0..ROUNDS {
        assert_eq!(receive(&mut monitor), ["SELECT", "1"]);
        assert_eq!(receive(&mut monitor), ["ECHO", &round.to_string()]);
    }
}

#[test]
fn a_pipeline_is_shown_in_order_even_if_its_first_command_needs_no_shard() {
    let server = start(&[]);
    let mut monitor = monitor(&server);
    let mut client = server.client();
    for number in 0..32 {
        let (key, other) = (format!("key{number}"), format!("other{number}"));
        let batch: &[&[&str]] = &[&["SELECT", "1"], &["INCR", &key]];
        let loan: &[&[&str]] = &[&["MULTI"], &["RENAME", &key, &other], &["EXEC"]];
        for commands in [batch, loan] {
            client.pipeline(commands);
            for &command in commands {
                assert_eq!(receive(&mut monitor), command);
            }
        }
    }
}

#[test]
fn a_client_s_last_line_has_its_address() {
    let server = start(&[]);
    let mut monitor = monitor(&server);
    server.client().call(&["QUIT"]);
    let line = monitor.read();
    assert!(line.text().contains("[0 127.0.0.1:") && line.text().ends_with("\"QUIT\""), "{line}");
}
