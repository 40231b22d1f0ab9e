//! Queries under `maxmemory`.

use slotwise_testing::{Reply, Server};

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

    // Each holds eight copies of the data, and gives little of that.
    let copies = Vec::from_iter((0..8).map(|name| format!("t AS {name}"))).join(" ");
    for query in [
        format!("FT.SEARCH i * RETURN 24 {copies} LIMIT 1999 1"),
        format!("FT.AGGREGATE i * LOAD 24 {copies} SORTBY 1 @n LIMIT 1999 1"),
    ] {
        let reply = client.call(&Vec::from_iter(query.split(' ')));
        assert_eq!(reply.items()[0].integer(), 2000, "{query}");
        assert_eq!(client.call(&["SET", "other", "1"]), Reply::ok());
        assert_eq!(client.info("evicted_keys").unwrap(), "0", "{query}");
    }
}
