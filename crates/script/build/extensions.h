/* What the edited Lua sources call in the C files of this folder. */

#include <stdint.h>

#include "lobject.h"
#include "lua.h"

#include "heap.h"

#define LUAI_MAXMATCHDEPTH 10000

/* No call begins deeper than this in a run. It is half of a script's stack, and the other half is
   for the deepest recursion within one library function. Only error handlers can get so deep. */
#define LUAI_MAXCSTACKBYTES (8 << 20)

/* What a call of a C function burns. */
#define EXT_CCALLFUEL 16

#define EXT_RECENTUPVALUES 64

/* Returns more fuel, or calls lua_abort. It must not grow the Lua stack. */
typedef ptrdiff_t (*lua_Refuel)(lua_State *L);

void lua_abort(lua_State *L);

static void ext_refuel(lua_State *L);
static int ext_formatinteger(char *text, lua_Number number);
static int ext_parseinteger(const char *text, lua_Number *number);
static int ext_tonumber(lua_State *L);
static inline unsigned int ext_quickhash(const char *text, size_t length);
static inline void ext_copy(char *to, const char *from, size_t length);
static inline int ext_mayexist(const struct global_State *g, unsigned int hash);
static inline void ext_addtofilter(struct global_State *g, TString *string);
static void ext_renewfilter(struct global_State *g);
static inline void ext_hashkey(const TValue *key);
static inline const TValue *ext_quickget(Table *table, const TValue *key);
static inline const TValue *ext_getconstant(Table *table, TValue *key);
static inline int ext_growsimply(lua_State *L, Table *table, const TValue *key);
static int luaB_tonumber(lua_State *L);

#define ext_inline inline __attribute__((always_inline))

#define ext_rarely(condition) __builtin_expect(!!(condition), 0)

#define ext_burn(L, amount) (ext_rarely((G(L)->fuel -= (amount)) < 0) ? ext_refuel(L) : (void)0)

#define ext_checkcstack(L) \
  (G(L)->refuel && G(L)->cstackbase - (char *)__builtin_frame_address(0) > LUAI_MAXCSTACKBYTES \
       ? luaD_throw(L, LUA_ERRERR) \
       : (void)0)

#define ext_checkthawed(L, table) \
  ((table)->frozen ? luaG_runerror(L, "Attempt to modify a readonly table") : (void)0)
