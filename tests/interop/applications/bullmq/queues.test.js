// BullMQ with its default settings and no hash tags, against the server on PORT.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";

const connection = { host: "127.0.0.1", port: Number(process.env.PORT) };
const options = { timeout: 60_000 };
const WORKERS = 3;

const range = (length) => Array.from({ length }, (_, index) => index);

/** Closes `resource` after the test, and fails the test if it reported an error. */
function owned(t, resource) {
  const errors = [];
  resource.on("error", (error) => errors.push(error));
  t.after(async () => {
    await resource.close();
    assert.deepEqual(errors, []);
  });
  return resource;
}

/** Starts workers on a queue, and returns the names of the jobs they run, in order. */
function work(t, queue, processor = () => {}) {
  const runs = [];
  const run = async (job) => {
    runs.push(job.name);
    return processor(job);
  };
  for (const _ of range(WORKERS)) {
    owned(t, new Worker(queue.name, run, { connection, concurrency: 4 }));
  }
  return runs;
}

/** Waits until so many jobs have ended, and checks that none is left in any other state. */
async function settled(t, queue, expected) {
  const { completed, failed = 0 } = expected;
  while ((await queue.getJobCountByTypes("completed", "failed")) < completed + failed) {
    await sleep(20, undefined, { signal: t.signal });
  }
  const counts = Object.entries(await queue.getJobCounts()).filter(([, count]) => count > 0);
  assert.deepEqual(Object.fromEntries(counts), expected);
}

function assertSameItems(actual, expected) {
  assert.deepEqual(actual.toSorted(), expected.toSorted());
}

test("plain and prioritised jobs run once each", options, async (t) => {
  const queue = owned(t, new Queue("plain", { connection }));
  const runs = work(t, queue);
  const jobs = range(300).map((n) => ({ name: `job ${n}`, data: { n }, opts: { priority: n % 3 } }));
  await queue.addBulk(jobs);

  await settled(t, queue, { completed: jobs.length });
  assertSameItems(runs, jobs.map((job) => job.name));
});

test("a job's result reaches its producer, and a repeated ID is ignored", options, async (t) => {
  const queue = owned(t, new Queue("results", { connection }));
  const events = owned(t, new QueueEvents(queue.name, { connection }));
  await events.waitUntilReady();
  const job = await queue.add("first", { n: 7 }, { jobId: "only" });
  await queue.add("second", { n: 8 }, { jobId: "only" });
  const runs = work(t, queue, ({ data }) => data.n ** 2);

  assert.equal(await job.waitUntilFinished(events), 49);
  await settled(t, queue, { completed: 1 });
  assert.deepEqual(runs, ["first"]);
});

test("delayed jobs run once each, and not early", options, async (t) => {
  const queue = owned(t, new Queue("delayed", { connection }));
  const runs = work(t, queue, ({ data }) => assert.ok(Date.now() >= data.due));
  const names = range(40).map((n) => `job ${n}`);
  for (const [n, name] of names.entries()) {
    const delay = 100 + 10 * n;
    await queue.add(name, { due: Date.now() + delay }, { delay });
  }

  await settled(t, queue, { completed: names.length });
  assertSameItems(runs, names);
});

test("failing jobs run once for each attempt", options, async (t) => {
  const queue = owned(t, new Queue("retried", { connection }));
  const runs = work(t, queue, (job) => assert.ok(job.attemptsMade >= job.data.failures));
  const attempts = 3;
  const expected = [];
  for (const n of range(40)) {
    const failures = n % (attempts + 1);
    const backoff = n < 20 ? undefined : { type: "exponential", delay: 20 };
    await queue.add(`job ${n}`, { failures }, { attempts, backoff });
    expected.push(...Array(Math.min(failures + 1, attempts)).fill(`job ${n}`));
  }

  await settled(t, queue, { completed: 30, failed: 10 });
  assertSameItems(runs, expected);
});

test("a flow's jobs run once each, children before parents", options, async (t) => {
  const [sums, leaves] = ["sums", "leaves"].map((name) => owned(t, new Queue(name, { connection })));
  const leafRuns = work(t, leaves, ({ data }) => data.value);
  const sumRuns = work(t, sums, async (job) =>
    Object.values(await job.getChildrenValues()).reduce((sum, value) => sum + value, 0),
  );
  const leaf = (value) => ({ name: `leaf ${value}`, queueName: leaves.name, data: { value } });
  const sum = (name, children) => ({ name, queueName: sums.name, children });
  const rows = range(5).map((row) => sum(`row ${row}`, range(10).map((n) => leaf(row * 10 + n))));
  const flow = await owned(t, new FlowProducer({ connection })).add(sum("root", rows));

  await settled(t, sums, { completed: 6 });
  await settled(t, leaves, { completed: 50 });
  assertSameItems(leafRuns, range(50).map((value) => `leaf ${value}`));
  assertSameItems(sumRuns, [...rows.map((row) => row.name), "root"]);
  assert.equal((await sums.getJob(flow.job.id)).returnvalue, (49 * 50) / 2);
});
