/* Blocked clients, threads and timers. Callbacks note what they saw in the list `notes`. */

#include <poll.h>
#include <pthread.h>

#include "probe.h"

static Blocked *waiting;

static void note(Ctx *ctx, const char *what, long long detail) {
  RedisModule_FreeCallReply(RedisModule_Call(ctx, "RPUSH", "!MEccl", "notes", what, detail));
}

COMMAND(answer) {
  RedisModule_ReplyWithArray(ctx, 4);
  reply_string(ctx, args[count - 1]);
  reply_pair(ctx, RedisModule_IsBlockedReplyRequest(ctx), RedisModule_IsBlockedTimeoutRequest(ctx));
  RedisModule_ReplyWithBool(ctx, RedisModule_GetBlockedClientHandle(ctx) != NULL);
  const char *data = RedisModule_GetBlockedClientPrivateData(ctx);
  return RedisModule_ReplyWithCString(ctx, data ? data : "no data");
}

static void free_data(Ctx *ctx, void *data) {
  /* In Redis, this callback's own context may have no client to call with. */
  Ctx *detached = RedisModule_GetThreadSafeContext(NULL);
  note(detached, "freed", RedisModule_BlockedClientDisconnected(ctx));
  RedisModule_FreeThreadSafeContext(detached);
  RedisModule_Free(data);
}

static void on_disconnect(Ctx *ctx, Blocked *blocked) { note(ctx, "gone", blocked == waiting); }

/* milliseconds */
COMMAND(block) {
  waiting = RedisModule_BlockClient(ctx, answer, answer, free_data, number(args[1]));
  RedisModule_SetDisconnectCallback(waiting, on_disconnect);
  return OK;
}

/* data */
COMMAND(release) {
  return RedisModule_ReplyWithLongLong(ctx, RedisModule_UnblockClient(waiting, RedisModule_Strdup(text(args[1]))));
}

COMMAND(at_once) {
  return RedisModule_UnblockClient(RedisModule_BlockClient(ctx, answer, NULL, NULL, 0), "at once");
}

COMMAND(reconsider) {
  RedisModule_AbortBlock(RedisModule_BlockClient(ctx, answer, NULL, NULL, 0));
  return RedisModule_ReplyWithSimpleString(ctx, "aborted");
}

typedef struct {
  Blocked *blocked;
  long long rounds;
} Work;

/* Adds one to each of four keys in a round, by reading and writing, which only the lock makes safe. */
static void *work(void *given) {
  Work *job = given;
  Ctx *ctx = RedisModule_GetThreadSafeContext(job->blocked);
  RedisModule_AutoMemory(ctx);
  for (long long round = 0; round < job->rounds; round++) {
    if (round % 2 || RedisModule_ThreadSafeContextTryLock(ctx) != OK) RedisModule_ThreadSafeContextLock(ctx);
    for (char key[] = "a"; key[0] <= 'd'; key[0]++) {
      String *old = RedisModule_CreateStringFromCallReply(RedisModule_Call(ctx, "GET", "c", key));
      RedisModule_Call(ctx, "SET", "!cl", key, (old ? number(old) : 0) + 1);
    }
    RedisModule_ThreadSafeContextUnlock(ctx);
  }
  reply_pair(ctx, job->rounds, RedisModule_GetSelectedDb(ctx));
  RedisModule_FreeThreadSafeContext(ctx);
  RedisModule_UnblockClient(job->blocked, NULL);
  free(job);
  return NULL;
}

/* rounds */
COMMAND(in_thread) {
  Work *job = malloc(sizeof *job);
  *job = (Work){RedisModule_BlockClient(ctx, NULL, NULL, NULL, 0), number(args[1])};
  pthread_t thread;
  return pthread_create(&thread, NULL, work, job) || pthread_detach(thread);
}

static void dawdle(void) { poll(NULL, 0, 20); }

static void *dawdle_with_lock(void *blocked) {
  Ctx *ctx = RedisModule_GetThreadSafeContext(blocked);
  RedisModule_ThreadSafeContextLock(ctx);
  dawdle();
  RedisModule_ThreadSafeContextUnlock(ctx);
  RedisModule_FreeThreadSafeContext(ctx);
  RedisModule_UnblockClient(blocked, NULL);
  return NULL;
}

COMMAND(answer_slowly) {
  dawdle();
  return RedisModule_ReplyWithSimpleString(ctx, "done");
}

/* Holds up the server from a thread, and again while it answers. */
COMMAND(slow) {
  pthread_t thread;
  Blocked *blocked = RedisModule_BlockClient(ctx, answer_slowly, NULL, NULL, 0);
  return pthread_create(&thread, NULL, dawdle_with_lock, blocked) || pthread_detach(thread);
}

static void ring(Ctx *ctx, void *data) { note(ctx, "rang", (intptr_t)data); }

/* milliseconds data */
COMMAND(timer) {
  uint64_t id = RedisModule_CreateTimer(ctx, number(args[1]), ring, (void *)(intptr_t)number(args[2]));
  return reply_string(ctx, RedisModule_CreateStringFromULongLong(ctx, id));
}

/* id: gives the hours that were left, and the data. */
COMMAND(stop) {
  uint64_t id = strtoull(text(args[1]), NULL, 10), left;
  void *data;
  if (RedisModule_GetTimerInfo(ctx, id, &left, NULL) || RedisModule_StopTimer(ctx, id, &data))
    return RedisModule_ReplyWithNull(ctx);
  return reply_pair(ctx, (long long)left / 3600000, (double)(intptr_t)data);
}

static void *count_keys(void *ctx) {
  RedisModule_ThreadSafeContextLock(ctx);
  CallReply *size = RedisModule_Call(ctx, "DBSIZE", "");
  note(ctx, "keys", RedisModule_CallReplyInteger(size));
  RedisModule_FreeCallReply(size);
  RedisModule_ThreadSafeContextUnlock(ctx);
  RedisModule_FreeThreadSafeContext(ctx);
  return NULL;
}

/* With any argument, a thread notes how many keys there are as soon as it can. */
int RedisModule_OnLoad(Ctx *ctx, String **args, int count) {
  (void)args;
  pthread_t thread;
  return introduce(ctx, "waits", 1) ||
         (count && (pthread_create(&thread, NULL, count_keys, RedisModule_GetThreadSafeContext(NULL)) ||
                    pthread_detach(thread))) ||
         RedisModule_CreateCommand(ctx, "waits.block", block, "", 0, 0, 0) ||
         RedisModule_CreateCommand(ctx, "waits.release", release, "", 0, 0, 0) ||
         RedisModule_CreateCommand(ctx, "waits.at-once", at_once, "", 0, 0, 0) ||
         RedisModule_CreateCommand(ctx, "waits.abort", reconsider, "", 0, 0, 0) ||
         RedisModule_CreateCommand(ctx, "waits.thread", in_thread, "write", 0, 0, 0) ||
         RedisModule_CreateCommand(ctx, "waits.slow", slow, "", 0, 0, 0) ||
         RedisModule_CreateCommand(ctx, "waits.timer", timer, "", 0, 0, 0) ||
         RedisModule_CreateCommand(ctx, "waits.stop", stop, "", 0, 0, 0);
}
