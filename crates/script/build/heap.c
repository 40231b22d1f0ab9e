/* A state's memory limit, and two ways to keep a typical script within a few kilobytes that are in
   the processor's cache already: small blocks are recycled, and what a script has made is freed as
   soon as the script ends. */

void lua_setlimit(lua_State *L, size_t limit) {
  G(L)->heap.limit = limit < EXT_MAXLIMIT ? limit : EXT_MAXLIMIT;
}

size_t lua_usedmemory(lua_State *L) {
  return G(L)->totalbytes;
}

/* Frees the spare blocks, and sets how many bytes of them are kept from now on. */
void lua_keepspares(lua_State *L, size_t bytes) {
  global_State *g = G(L);
  for (size_t size = EXT_STEP; size <= EXT_MAXSMALL; size += EXT_STEP) {
    void **first = &g->heap.spare[size / EXT_STEP];
    while (*first != NULL) {
      void *block = *first;
      memcpy(first, block, sizeof *first);
      g->frealloc(g->ud, block, size, 0);
    }
  }
  g->heap.spareroom = bytes;
}

static inline size_t rounded(size_t size) {
  return (size + EXT_STEP - 1) / EXT_STEP * EXT_STEP;
}

static ext_inline void *takeblock(global_State *g, size_t size) {
  void *block = size <= EXT_MAXSMALL ? g->heap.spare[size / EXT_STEP] : NULL;
  if (ext_rarely(block == NULL))
    return g->frealloc(g->ud, NULL, 0, size);
  memcpy(&g->heap.spare[size / EXT_STEP], block, sizeof block);
  g->heap.spareroom += size;
  return block;
}

static ext_inline void giveblock(global_State *g, void *block, size_t size) {
  if (ext_rarely(size > EXT_MAXSMALL || size > g->heap.spareroom)) {
    g->frealloc(g->ud, block, size, 0);
    return;
  }
  memcpy(block, &g->heap.spare[size / EXT_STEP], sizeof block);
  g->heap.spare[size / EXT_STEP] = block;
  g->heap.spareroom -= size;
}

static __attribute__((noinline)) void *moveblock(global_State *g, void *block, size_t old, size_t size) {
  if (size > EXT_MAXSMALL)
    return g->frealloc(g->ud, block, old, size);
  void *moved = takeblock(g, size);
  if (moved != NULL) {
    memcpy(moved, block, old < size ? old : size);
    giveblock(g, block, old);
  }
  return moved;
}

/* Follows the contract of lua_Alloc. */
static ext_inline void *ext_resize(global_State *g, void *block, size_t old, size_t size) {
  size_t limit = g->heap.limit;
  if (size > old && ext_rarely(size - old > limit || g->totalbytes > limit - (size - old)))
    return NULL;
  if (size == 0) {
    if (old != 0)
      giveblock(g, block, rounded(old));
    return NULL;
  }
  return old == 0 ? takeblock(g, rounded(size)) : moveblock(g, block, rounded(old), rounded(size));
}

/* What is made from now on is young, until the collector begins a cycle and so may refer to it.
   In the middle of a cycle this does nothing. */
void lua_beginyoung(lua_State *L) {
  global_State *g = G(L);
  g->heap.firstold = g->gcstate == GCSpause ? g->rootgc : NULL;
  g->heap.firstolduserdata = g->mainthread->next;
  g->heap.youngcount = 0;
}

static inline void ext_notestring(ext_Heap *heap, GCObject *string) {
  if (heap->youngcount < EXT_MAXYOUNGSTRINGS)
    heap->youngstrings[heap->youngcount++] = string;
}

/* Only closed upvalues are in the list. Freeing a coroutine closes its own, which adds them to the front. */
static inline void freeuntil(lua_State *L, GCObject **list, const GCObject *end) {
  while (*list != end) {
    GCObject *object = *list;
    *list = object->gch.next;
    if (object->gch.tt == LUA_TFUNCTION)
      luaF_freeclosure(L, gco2cl(object));
    else if (object->gch.tt == LUA_TUPVAL)
      luaM_free(L, gco2uv(object));
    else
      freeobj(L, object);
  }
}

/* Frees all that is young. Nothing older may refer to any of it, and no call may be in progress. */
void lua_freeyoung(lua_State *L) {
  global_State *g = G(L);
  if (g->heap.firstold == NULL)
    return;
  freeuntil(L, &g->rootgc, g->heap.firstold);
  freeuntil(L, &g->mainthread->next, g->heap.firstolduserdata);
  g->heap.firstold = NULL;
  for (int count = g->heap.youngcount; count > 0; count--) {
    GCObject *string = g->heap.youngstrings[count - 1];
    GCObject **link = &g->strt.hash[lmod(gco2ts(string)->hash, g->strt.size)];
    while (*link != string)
      link = &(*link)->gch.next;
    *link = string->gch.next;
    g->strt.nuse--;
    if (g->heap.youngcount < EXT_MAXYOUNGSTRINGS)
      removefromfilter(g, rawgco2ts(string));
    luaM_freemem(L, string, sizestring(gco2ts(string)));
  }
}
