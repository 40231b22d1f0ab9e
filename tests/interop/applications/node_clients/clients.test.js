// ioredis and node-redis, in RESP2 and RESP3, against the server on PORT.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Redis } from "ioredis";
import { BasicClientSideCache, createClient } from "redis";

const address = { host: "127.0.0.1", port: Number(process.env.PORT) };
const options = { timeout: 30_000 };

function ioredis(t, settings) {
  const client = new Redis({ ...address, ...settings });
  t.after(() => client.disconnect());
  return client;
}

async function nodeRedis(t, settings) {
  const client = await createClient({ socket: address, ...settings }).connect();
  t.after(() => client.destroy());
  return client;
}

for (const protocol of [2, 3]) {
  test(`ioredis in RESP${protocol}`, options, async (t) => {
    const client = ioredis(t, { protocol, connectionName: "shop" });
    await client.flushall();
    assert.match(await client.client("INFO"), new RegExp(`name=shop .* resp=${protocol} lib-name=ioredis`));
    const results = await client.multi().set("a", 1).incr("b").mget("a", "b", "c").exec();
    assert.deepEqual(results.at(-1), [null, ["1", "1", null]]);
    await client.pipeline().hset("h", { x: 1 }).zadd("z", 1.5, "m").exec();
    assert.deepEqual(await client.hgetall("h"), { x: "1" });
    assert.deepEqual(await client.zrange("z", 0, -1, "WITHSCORES"), ["m", "1.5"]);
    assert.equal(await client.eval("return redis.call('GET', KEYS[1])", 1, "a"), "1");

    const subscriber = ioredis(t, { protocol });
    await subscriber.subscribe("news");
    const message = once(subscriber, "message");
    await client.publish("news", "hello");
    assert.deepEqual(await message, ["news", "hello"]);
  });

  test(`ioredis reconnects after CLIENT KILL in RESP${protocol}`, options, async (t) => {
    const client = ioredis(t, { protocol });
    const id = await client.client("ID");
    const ready = once(client, "ready");
    assert.equal(await ioredis(t).client("KILL", "ID", id), 1);
    await ready;
    assert.notEqual(await client.client("ID"), id);
  });

  test(`node-redis in RESP${protocol}`, options, async (t) => {
    const client = await nodeRedis(t, { RESP: protocol, name: "shop" });
    await client.flushAll();
    const { name, resp, db } = await client.clientInfo();
    assert.deepEqual({ name, resp, db }, { name: "shop", resp: protocol, db: 0 });
    const results = await client.multi().set("a", "1").incr("b").mGet(["a", "b", "c"]).exec();
    assert.deepEqual(results, ["OK", 1, ["1", "1", null]]);
    await Promise.all([client.hSet("h", { x: 1 }), client.zAdd("z", { score: 1.5, value: "m" })]);
    assert.deepEqual({ ...(await client.hGetAll("h")) }, { x: "1" });
    assert.deepEqual(await client.zRangeWithScores("z", 0, -1), [{ value: "m", score: 1.5 }]);

    const subscriber = await nodeRedis(t, { RESP: protocol });
    const messages = [];
    await subscriber.subscribe("news", (message) => messages.push(message));
    await client.publish("news", "hello");
    while (messages.length === 0) await sleep(1);
    assert.deepEqual(messages, ["hello"]);
  });
}

// It has no cache of its own, so applications redirect to a subscriber.
test("ioredis gets redirected invalidations", options, async (t) => {
  const [client, listener] = [ioredis(t, { protocol: 2 }), ioredis(t, { protocol: 2 })];
  await client.client("TRACKING", "ON", "REDIRECT", await listener.client("ID"));
  await listener.subscribe("__redis__:invalidate");
  const message = once(listener, "message");
  await client.get("price");
  await ioredis(t).set("price", 1);
  assert.deepEqual(await message, ["__redis__:invalidate", "price"]);
});

test("node-redis caches until a key changes", options, async (t) => {
  const cache = new BasicClientSideCache();
  const reader = await nodeRedis(t, { RESP: 3, clientSideCache: cache });
  const writer = await nodeRedis(t, {});
  for (const price of ["1", "2", "3"]) {
    await writer.set("price", price);
    while ((await reader.get("price")) !== price) await sleep(1);
    const { hitCount } = cache.stats();
    assert.equal(await reader.get("price"), price);
    assert.equal(cache.stats().hitCount, hitCount + 1);
  }
  await writer.flushAll();
  while ((await reader.get("price")) !== null) await sleep(1);
});
