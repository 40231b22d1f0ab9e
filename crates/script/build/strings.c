/* Interning strings. Most of a script's strings are short, and new to the state. */

static inline uint64_t load(const char *bytes, size_t width) {
  uint64_t word = 0;
  memcpy(&word, bytes, width);
  return word;
}

static inline uint64_t mix(uint64_t first, uint64_t second) {
  __uint128_t product = (__uint128_t)(first ^ 0x9e3779b97f4a7c15u) * (second ^ 0xc2b2ae3d27d4eb4fu);
  return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Takes 16 bytes a step. The last step overlaps the one before. */
static inline unsigned int ext_quickhash(const char *text, size_t length) {
  uint64_t hash = 0, first = 0, last = 0;
  if (length > 16) {
    for (size_t at = 0; at + 16 < length; at += 16)
      hash = mix(load(text + at, 8), load(text + at + 8, 8) ^ hash);
    first = load(text + length - 16, 8), last = load(text + length - 8, 8);
  } else if (length >= 8) {
    first = load(text, 8), last = load(text + length - 8, 8);
  } else if (length >= 4) {
    first = load(text, 4), last = load(text + length - 4, 4);
  } else if (length > 0) {
    first = load(text, 1) << 16 | load(text + length / 2, 1) << 8 | load(text + length - 1, 1);
  }
  return (unsigned int)mix(mix(first, last ^ hash), length);
}

static ext_inline void copyends(char *to, const char *from, size_t length, size_t width) {
  memcpy(to, from, width);
  memcpy(to + length - width, from + length - width, width);
}

/* Does what memcpy does, without a call for a short string. */
static ext_inline void ext_copy(char *to, const char *from, size_t length) {
  if (length > 32)
    memcpy(to, from, length);
  else if (length > 16)
    copyends(to, from, length, 16);
  else if (length >= 8)
    copyends(to, from, length, 8);
  else if (length >= 4)
    copyends(to, from, length, 4);
  else if (length > 0)
    to[0] = from[0], to[length / 2] = from[length / 2], to[length - 1] = from[length - 1];
}

/* The filter has a bit set for the hash of each string in the state, and perhaps others. A clear bit
   spares a new string the search of its chain, whose strings have mostly left the processor's cache. */
#define filterword(g, hash) ((g)->heap.filter[(hash) >> (32 - EXT_LOGFILTERBITS + 6)])
#define filterbit(hash) ((uint64_t)1 << ((hash) >> (32 - EXT_LOGFILTERBITS) & 63))

static inline int ext_mayexist(const global_State *g, unsigned int hash) {
  return (filterword(g, hash) & filterbit(hash)) != 0;
}

static inline void ext_addtofilter(global_State *g, TString *string) {
  string->tsv.ownsbit = !ext_mayexist(g, string->tsv.hash);
  filterword(g, string->tsv.hash) |= filterbit(string->tsv.hash);
}

/* A string owns its bit if no older string had set it. So all newer strings must be going too, and the
   filter must not have been renewed since this one was made: renewal takes no account of age. */
static inline void removefromfilter(global_State *g, const TString *string) {
  filterword(g, string->tsv.hash) &= ~(string->tsv.ownsbit ? filterbit(string->tsv.hash) : 0);
}

/* Follows the collector's sweep of the strings. Too many would set most bits, and take long to visit. */
static void ext_renewfilter(global_State *g) {
  int isfull = g->strt.nuse > 1 << EXT_LOGFILTERBITS;
  memset(g->heap.filter, isfull ? 0xff : 0, sizeof g->heap.filter);
  for (int chain = 0; !isfull && chain < g->strt.size; chain++) {
    for (GCObject *string = g->strt.hash[chain]; string != NULL; string = string->gch.next)
      ext_addtofilter(g, rawgco2ts(string));
  }
}

/* Lua's hash, over every byte as in Redis. The top bit, which no table is big enough to use,
   tells that it has been computed. */
static inline void ext_hashkey(const TValue *key) {
  if (!ttisstring(key) || tsvalue(key)->keyhash != 0)
    return;
  unsigned int hash = (unsigned int)tsvalue(key)->len;
  for (size_t at = tsvalue(key)->len; at > 0; at--)
    hash ^= (hash << 5) + (hash >> 2) + (unsigned char)svalue(key)[at - 1];
  tsvalue(key)->keyhash = hash | 1u << 31;
}
