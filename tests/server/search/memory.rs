//! Queries under `maxmemory`.

use slotwise_testing::{Reply, Server, wait_until};

use crate::binary;

#[test]
fn a_query_that_needs_much_memory_evicts_nothing() {
    let args = ["--shards", "4", "--search-timeout", "0", "--maxmemory-policy", "allkeys-lru"];
    let server = Server::start(binary(), &args).unwrap();
    let mut client = server.client();
    client.call(&["FT.CREATE", "i", "SCHEMA", "n", "NUMERIC"]);
    let text = "x".repeat(2000);
    (0..2000).for_each(|key| _ = client.call(&["HSET", &key.to_string(), "n", "1", "t", &text]));
    let used: usize = client.info("used_memory").unwrap().parse().unwrap();
    client.call(&["CONFIG", "SET", "maxmemory", &(used + (4 << 20)).to_string()]);

    // Each holds eight copies of the data.
    let copies = Vec::from_iter((0..8).map(|name| format!("t AS {name}"))).join(" ");
    for query in [
        format!("FT.SEARCH i * RETURN 24 {copies} LIMIT 0 2000"),
        format!("FT.AGGREGATE i * LOAD 24 {copies} SORTBY 1 @n LIMIT 1999 1"),
    ] {
        let reply = client.call(&Vec::from_iter(query.split(' ')));
        assert_eq!(reply.items()[0].integer(), 2000, "{query}");
        assert_eq!(client.call(&["SET", "other", "1"]), Reply::ok());
        assert_eq!(client.info("evicted_keys").unwrap(), "0", "{query}");
    }
    let query = format!("FT.AGGREGATE i * LOAD 24 {copies} WITHCURSOR");
    let refusal = client.call(&Vec::from_iter(query.split(' '))).to_string();
    assert!(refusal.contains("The cursors would keep more than"), "{refusal}");
}

#[test]
fn a_deep_page_reads_only_its_own_documents() {
    let server = Server::start(binary(), &["--shards", "4", "--search-timeout", "0"]).unwrap();
    let mut client = server.client();
    client.call(&["FT.CREATE", "i", "SCHEMA", "n", "NUMERIC"]);
    let text = "x".repeat(2000);
    for key in (0..300).map(|key| key.to_string()) {
        client.call(&["HSET", &key, "n", &key, "t", &text]);
    }
    // All documents together would be past the limit on a search's results.
    let copies = Vec::from_iter((0..4000).map(|name| format!("t AS {name}"))).join(" ");
    let query = format!("FT.SEARCH i * RETURN 12000 {copies} SORTBY n LIMIT 299 1");
    let reply = client.call(&Vec::from_iter(query.split(' ')));
    assert_eq!((reply.items()[1].text(), reply.items()[2].items().len()), ("299", 8000));
}

#[test]
fn indexing_existing_keys_waits_for_room() {
    let server = Server::start(binary(), &["--shards", "4"]).unwrap();
    let mut client = server.client();
    for key in 0..4000 {
        let words = Vec::from_iter((0..20).map(|word| format!("w{key}x{word}"))).join(" ");
        client.call(&["HSET", &key.to_string(), "t", &words]);
    }
    let used: usize = client.info("used_memory").unwrap().parse().unwrap();
    client.call(&["CONFIG", "SET", "maxmemory", &used.to_string()]);
    assert_eq!(client.call(&["FT.CREATE", "i", "SCHEMA", "t", "TEXT"]), Reply::ok());
    wait_until("it waits", || client.call(&["FT.INFO", "i"]).to_string().contains("OOM failure"));
    let count = ["FT.SEARCH", "i", "*", "LIMIT", "0", "0"];
    assert!(client.call(&count).items()[0].integer() < 4000);

    client.call(&["CONFIG", "SET", "maxmemory", "0"]);
    wait_until("it ends", || client.call(&count).items()[0].integer() == 4000);
}
