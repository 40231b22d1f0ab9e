//! A slow command holds up only its shards, also while one thread serves all the connections.

use std::time::Duration;

use slotwise_testing::{Client, Reply, wait_until};

use super::{PROVEN, UNPROVEN, run, send_all, start, tag, wait_for_threads, words};

const MEMBERS: i64 = 40_000;
/// Adding these is too little work to make the connections spread.
const MEMBERS_AT_A_TIME: usize = 200;

fn is_on_first_thread(client: &mut Client) -> bool {
    run(client, "CLIENT INFO").text().contains(" io-thread=0")
}

fn add_members(client: &mut Client, key: &str) {
    for first in (0..MEMBERS).step_by(MEMBERS_AT_A_TIME) {
        let members = (first..).take(MEMBERS_AT_A_TIME).map(|number| format!(" m{number}"));
        run(client, &format!("SADD {key}{}", members.collect::<String>()));
    }
}

#[test]
fn packed_connections_are_answered_while_a_slow_command_runs() {
    let server = start(4, &[]);
    let mut clients = Vec::from([(); 4].map(|()| server.client()));
    let mut guests: Vec<_> = clients.extract_if(.., |it| !is_on_first_thread(it)).collect();
    let (slow, guest) = (&mut clients[0], &mut guests[..1]);
    let [first, second, out] = [0, 1, 2].map(|shard| format!("{}set", tag(shard)));
    let increment = format!("INCR {}count", tag(3));
    add_members(slow, &first);
    add_members(slow, &second);

    let line = |line: String| words(&line).into_iter().map(String::from).collect::<Vec<_>>();
    let sort = |key: &str| line(format!("SORT {key} ALPHA STORE {key}:sorted"));
    let script = |start: &str, key: &str| {
        let source = format!("{start} return redis.call('ZUNIONSTORE', KEYS[2], 1, KEYS[3])");
        let [absent, copy] = ["absent", "copy"].map(|name| format!("{key}:{name}"));
        ["EVAL", &source, "3", &absent, &copy, key].map(String::from).to_vec()
    };
    let all = Reply::Integer(MEMBERS);
    for commands in [
        vec![sort(&first)],
        vec![sort(&second)],
        vec![line(format!("ZUNIONSTORE {out} 2 {first} {second}"))],
        vec![line("MULTI".into()), sort(&second), line("EXEC".into())],
        vec![script(PROVEN, &first)],
        vec![script(UNPROVEN, &second)],
    ] {
        // On a busy machine, the command may end before the guest has had its turns.
        wait_until(&format!("a packed connection overtakes {commands:?}"), || {
            (0..200).for_each(|_| _ = run(&mut guest[0], &increment));
            if !is_on_first_thread(&mut guest[0]) {
                return false;
            }
            let (last, earlier) = commands.split_last().unwrap();
            earlier.iter().for_each(|command| _ = slow.call(command));
            send_all(slow, std::slice::from_ref(last));
            wait_for_threads(guest);
            (0..3).for_each(|_| _ = run(&mut guest[0], &increment).integer());
            let has_overtaken = slow.is_silent_for(Duration::from_micros(1));
            let reply = slow.read();
            assert_eq!(if earlier.is_empty() { &reply } else { &reply.items()[0] }, &all);
            has_overtaken
        });
    }

    // A key with an expiry has the deputy ask for the time, which a roaming script has not fixed yet.
    run(slow, &format!("EXPIRE {second} 1000"));
    assert_eq!(slow.call(&script(UNPROVEN, &second)), all);
}
