//! Busy connections are served by few threads, and notice nothing of it.

use slotwise_testing::{Client, Reply, claim_port, wait_until};

use crate::start;

fn thread_of(client: &mut Client) -> String {
    let fields = client.call(&["CLIENT", "INFO"]);
    fields.text().split_once("io-thread=").unwrap().1[..1].to_owned()
}

/// The acknowledged writes must survive a crash, whichever thread has logged them.
#[test]
fn unpipelined_connections_come_together_and_lose_nothing() {
    let settings = ["--appendonly", "yes"];
    let mut server = start(&settings);
    let mut clients = [(); 4].map(|()| server.client());
    let mut homes = clients.each_mut().map(thread_of);
    homes.sort();
    assert_eq!(homes, ["0", "1", "2", "3"]);

    let mut count = 0;
    wait_until("a connection has moved", || {
        for client in &mut clients {
            for _ in 0..200 {
                count += 1;
                assert_eq!(client.call(&["INCR", "count"]), Reply::Integer(count));
            }
        }
        clients[0].info("dispatch_connection_moves").unwrap() != "0"
    });
    server.kill();
    server.restart(&settings).unwrap();
    assert_eq!(server.client().call(&["GET", "count"]).text(), count.to_string());
}

/// A quiet host must not send its guest straight back.
#[test]
fn a_connection_does_not_move_more_often_than_the_load_changes() {
    let server = start(&[]);
    let mut clients = [(); 2].map(|()| server.client());
    let guest = clients.iter_mut().find_map(|it| (thread_of(it) != "0").then_some(it)).unwrap();
    let mut moves = 0;
    wait_until("the connection has moved", || {
        (0..2000).for_each(|_| assert_eq!(guest.call(&["SET", "a", "1"]), Reply::ok()));
        moves = guest.info("dispatch_connection_moves").unwrap().parse().unwrap();
        moves > 0
    });
    assert!(moves < 10, "{moves} moves");
}

/// Opens and closes connections until the first thread gets them all, and so accepts them too.
fn churn(connect: impl Fn() -> Client) {
    wait_until("short-lived connections are packed", || {
        (0..100).filter(|_| thread_of(&mut connect()) == "0").count() == 100
    });
}

#[test]
fn short_lived_connections_keep_to_the_limit_and_follow_the_port() {
    let server = start(&[]);
    let mut admin = server.client();
    churn(|| server.client());
    assert_eq!(admin.call(&["CONFIG", "SET", "maxclients", "1"]), Reply::ok());
    assert_eq!(server.client().read(), Reply::Error(b"ERR max number of clients reached".into()));
    assert_eq!(admin.call(&["CONFIG", "SET", "maxclients", "1000"]), Reply::ok());

    let (other, _claim) = claim_port().unwrap();
    for (old, new) in [(server.port(), other), (other, server.port())] {
        churn(|| Client::connect(old).unwrap());
        assert_eq!(admin.call(&["CONFIG", "SET", "port", &new.to_string()]), Reply::ok());
        assert!(Client::connect(old).is_err());
        assert_eq!(Client::connect(new).unwrap().call(&["PING"]), Reply::status("PONG"));
    }

    // Connections that stay are spread again.
    churn(|| server.client());
    let mut clients: Vec<_> = (0..200).map(|_| server.client()).collect();
    assert!(clients.iter_mut().any(|client| thread_of(client) == "3"));
}
