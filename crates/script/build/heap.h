/* What heap.c adds to a state. */

/* Blocks are rounded up to a multiple of the step. Freed small ones are kept for reuse. */
#define EXT_STEP 16
#define EXT_MAXSMALL 1024

/* A run's further strings are left to the collector. */
#define EXT_MAXYOUNGSTRINGS 1024

/* The size of the filter in strings.c. */
#define EXT_LOGFILTERBITS 14

/* No limit is higher, so that rounding a size cannot overflow. */
#define EXT_MAXLIMIT ((size_t)PTRDIFF_MAX / 2)

typedef struct {
  size_t limit;
  /* How many more bytes of freed blocks may be kept. */
  size_t spareroom;
  /* By size, a list of free blocks, each of which begins with the address of the next. */
  void *spare[EXT_MAXSMALL / EXT_STEP + 1];
  /* The heads of the two lists of objects when the run began. `firstold` is null if nothing is young. */
  GCObject *firstold, *firstolduserdata;
  int youngcount;
  uint64_t filter[(1 << EXT_LOGFILTERBITS) / 64];
  GCObject *youngstrings[EXT_MAXYOUNGSTRINGS];
} ext_Heap;

struct global_State;

void lua_keepspares(lua_State *L, size_t bytes);

static inline void *ext_resize(struct global_State *g, void *block, size_t old, size_t size);
static inline void ext_notestring(ext_Heap *heap, GCObject *string);
