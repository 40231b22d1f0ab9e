//! The text of `--help`.

use super::Mode;
use crate::coordination::BULLMQ;

pub(crate) fn usage() -> String {
    format!(
        "\
Usage: slotwise-bench [MODE [NAME...]] [OPTIONS] [-- ARGUMENTS FOR SLOTWISE]

Modes (without one: speed, calls, memory, pauses, growth, snapshot, load and replica):
  speed [WORKLOAD...]  CPU time per operation, against the peers
  sweep [NAME...]      the same for every data command, worst first. A name is a family (hashes),
                       a command (hget) or a case (lrange-all), and may end in /small or /large
  throughput [WORKLOAD...]
                       operations per second on all cores, against the peers' io-threads
  latency              percentiles at half of Redis's capacity
  jobs                 jobs per second through BullMQ; needs Node.js
  calls                EVAL and EVALSHA against FCALL, on each server
  memory [SHAPE...]    resident memory per item, against the peers
  pauses [EVENT...]    the longest pause while keys are added, expire or are unlinked
  growth [TYPE...]     memory per item and CPU time per operation, at ten times the size
  snapshot [values|leaderboard]
                       extra memory and the slowest reply during BGSAVE, under writes
  load                 the time to start from a snapshot
  replica              lag and CPU time as a replica of Redis, under writes
  coordination [WORKLOAD...]
                       locks, messages and wake-ups per operation, or per job of `{BULLMQ}`
  scaling [WORKLOAD...]
                       operations per second of several threads over one's, without sockets
  hits [POLICY...]     the hit rate of a cache under maxmemory, against Redis
  backlog              memory and speed of a stream that is mostly on disk
  vectors [128|768]    CPU time, recall and memory of a vector set, against Redis
  search [documents|knn]
                       indexing and queries against RediSearch 1.2.2, and KNN against hnswlib
  cluster [cost|resharding|failover]
                       what cluster mode costs, and resharding and failover against Redis
  drive WORKLOAD|CASE  only send load, to a server already running on 127.0.0.1. A case of the sweep,
                       such as hget/large, first empties that server
  train                a little of everything, on an instrumented Slotwise: see deploy/optimize

Options:
  --shards N,...       shard counts [1,2]; calls, memory, snapshot, pauses and growth use the first
                       [memory, snapshot, jobs, scaling, backlog, resharding, failover: 2;
                       throughput: half the cores;
                       coordination: 2,8,64; hits: 8; search: 1]
  --rounds N           rounds for each server [15; sweep: 5]
  --round-ms N         length of the slowest server's round [150; sweep: 7]
  --keys N             keys for snapshot, load, pauses and growth [4 or 5, 10, 20 and 10 million]
                       hits: the keys that the cache holds [50000]
                       backlog: the entries [40 million]
                       vectors: the vectors in the set [100000]
                       search: the documents [1 million]
                       cluster: the keys [1 million, which is also the most]
  --cases PATH         sweep and drive: a table of cases in place of the usual one
  --plot PATH          speed: also draw the ratios, as SVG
  --server PATH        the Slotwise binary [`slotwise` beside this program]
  --baseline PATH      speed and sweep: also compare with this other Slotwise binary
  --no-peers           speed and sweep: leave out Redis and Valkey
  --port N             drive: the server's port (required, since its data is overwritten)
  --seconds N          drive and replica: for how long [10]
  --no-preload         drive: the data is there from an earlier run
  --piped              drive: send as many operations as standard input asks for

REDIS_SERVER and VALKEY_SERVER give the peers' binaries. search also needs REDISEARCH, the module's library,
and HNSWLIB_PYTHON, a Python that has hnswlib.

Workloads: {}
Shapes:    {}
Events:    {}
Types:     {}
Policies:  {}
",
        Mode::Speed.names().join(" "),
        Mode::Memory.names().join(" "),
        Mode::Pauses.names().join(" "),
        Mode::Growth.names().join(" "),
        Mode::Hits.names().join(" "),
    )
}
