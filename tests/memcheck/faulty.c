/* A module that writes to memory which it has freed. `run` refuses to go on unless valgrind reports that. */

#include "../../examples/c-module/module_api.h"

int RedisModule_OnLoad(Ctx *ctx, String **args, int count) {
  (void)args, (void)count;
  if (introduce(ctx, "faulty", 1) == OK) {
    char *block = RedisModule_Calloc(1, 8);
    RedisModule_Free(block);
    *block = 1;
  }
  return ERR;
}
