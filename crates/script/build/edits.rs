//! What sets this Lua apart from stock 5.1.5. Each edit is a line or two; anything longer is a
//! function in one of the C files beside this one, or a case in `interpreter.h`.

/// Replaces the one occurrence of `find` in `file` with `put`, in which `$0` stands for `find`.
pub(crate) struct Edit {
    pub(crate) file: &'static str,
    pub(crate) find: &'static str,
    pub(crate) put: &'static str,
}

const fn edit(file: &'static str, find: &'static str, put: &'static str) -> Edit {
    Edit { file, find, put }
}

pub(crate) const EDITS: &[&[Edit]] = &[
    FROZEN_TABLES,
    FUEL,
    C_STACK,
    PARSER,
    PATTERNS,
    STRINGS,
    TABLES,
    HEAP,
    UPVALUES,
    INTERPRETER,
    SHORTCUTS,
];

/// A frozen table refuses every write, raw or not, and keeps its metatable.
#[rustfmt::skip]
const FROZEN_TABLES: &[Edit] = &[
    edit("lobject.h", "lu_byte lsizenode;", "lu_byte frozen; $0"),
    edit("ltable.c", "t->metatable = NULL;", "$0 t->frozen = 0;"),
    edit("lvm.c", "TValue *oldval = luaH_set(", "ext_checkthawed(L, h); $0"),
    edit("lapi.c", "setobj2t(L, luaH_set(L, hvalue(t),", "ext_checkthawed(L, hvalue(t)); $0"),
    edit("lapi.c", "setobj2t(L, luaH_setnum(L, hvalue(o),", "ext_checkthawed(L, hvalue(o)); $0"),
    edit("lapi.c", "hvalue(obj)->metatable = mt;", "ext_checkthawed(L, hvalue(obj)); $0"),
];

/// Work burns fuel, and the host is asked for more when it runs out. This stands in for Lua's
/// count hook, which taxes every instruction, starts afresh in each coroutine, and never fires
/// inside a library function.
#[rustfmt::skip]
const FUEL: &[Edit] = &[
    edit("lstate.h", "int gcstepmul;", "$0 l_mem fuel; lua_Refuel refuel; int aborting;"),
    edit("lstate.c", "g->gcstepmul = LUAI_GCMUL;", "$0 g->fuel = 0; g->refuel = NULL; g->aborting = 0;"),
    edit("lvm.c", "if ((L->hookmask & (LUA_MASKLINE | LUA_MASKCOUNT)) &&", "if (0 &&"),
    edit("lvm.c", "{(pc) += (i); luai_threadyield(L);}",
        "{if (--G(L)->fuel < 0) {L->savedpc = (pc); ext_refuel(L);} (pc) += (i);}"),
    edit("ldo.c", "L->ci->savedpc = L->savedpc;\n  if (!cl->isC)", "ext_burn(L, cl->isC ? EXT_CCALLFUEL : 2); $0"),
    edit("lstring.c", "size_t l1;", "G(L)->fuel -= l >> 5;"),
    edit("lstrlib.c", "while (n-- > 0)", "while (ext_burn(L, 1), l > 0 && n-- > 0)"),
    edit("ltablib.c", "lua_rawgeti(L, 1, i-1);", "ext_burn(L, 1); $0"),
    edit("ltablib.c", "lua_rawgeti(L, 1, pos+1);", "ext_burn(L, 1); $0"),
    edit("ltablib.c", "static int sort_comp (lua_State *L, int a, int b) {", "$0 ext_burn(L, 1);"),
    edit("ltablib.c", "static void addfield (lua_State *L, luaL_Buffer *b, int i) {", "$0 ext_burn(L, 1);"),
    // Compiling a long chain of conditions takes quadratic time.
    edit("lcode.c", "static int getjump (FuncState *fs, int pc) {", "$0 ext_burn(fs->L, 1);"),
    // Whatever catches errors is a C function, so this edit makes an abort impossible to catch.
    edit("ldo.c", "if (n < 0)  /* yielding? */", "if (G(L)->aborting) lua_abort(L); $0"),
];

/// An error handler runs on top of whatever raised the error, be it a pattern match or a decoder
/// at its greatest depth, and may do the same again. So counting calls does not bound the stack.
#[rustfmt::skip]
const C_STACK: &[Edit] = &[
    edit("lstate.h", "int gcpause;", "$0 char *cstackbase;"),
    edit("ldo.c", "if (++L->nCcalls >= LUAI_MAXCCALLS) {", "ext_checkcstack(L); $0"),
];

#[rustfmt::skip]
const PARSER: &[Edit] = &[
    // As in Redis, `[[` may appear inside a long string or comment.
    edit("luaconf.h", "#define LUA_COMPAT_LSTR", "// $0"),
    // Bytecode is not verified, so it is never loaded.
    edit("ldo.c", "((c == LUA_SIGNATURE[0]) ? luaU_undump : luaY_parser)", "luaY_parser"),
    // Keep the chunk's name from the collector while the parser uses it (CVE-2025-49844).
    edit("lparser.c", "luaX_setinput(L, &lexstate, z, luaS_new(L, name));",
        "setsvalue2s(L, L->top, luaS_new(L, name)); incr_top(L); \
         luaX_setinput(L, &lexstate, z, rawtsvalue(L->top - 1));"),
    edit("lparser.c", "return funcstate.f;", "L->top--; $0"),
    // The length of a long bracket must not overflow (CVE-2025-46819).
    edit("llex.c", "    count++;",
        "if (++count > (1 << 24)) luaX_lexerror(ls, \"invalid long string delimiter\", 0);"),
];

/// Matching recurses and backtracks, so it gets a bound on its depth and burns fuel.
#[rustfmt::skip]
const PATTERNS: &[Edit] = &[
    edit("lstrlib.c", "  int level;  /* total", "int depth; $0"),
    edit("lstrlib.c", "    ms.src_end = s+l1;", "$0 ms.depth = 0;"),
    edit("lstrlib.c", "  ms.src_end = s+ls;", "$0 ms.depth = 0;"),
    edit("lstrlib.c", "  ms.src_end = src+srcl;", "$0 ms.depth = 0;"),
    edit("lstrlib.c", "static const char *match (MatchState *ms, const char *s, const char *p) {",
        "static const char *matchstep (MatchState *ms, const char *s, const char *p);
         $0
           if (++ms->depth > LUAI_MAXMATCHDEPTH) luaL_error(ms->L, \"pattern too complex\");
           s = matchstep(ms, s, p);
           ms->depth--;
           return s;
         }
         static const char *matchstep (MatchState *ms, const char *s, const char *p) {"),
    edit("lstrlib.c", "init: /* using goto's", "init: ext_burn(ms->L, 1); /* using goto's"),
    edit("lstrlib.c", "singlematch(uchar(*(s+i)), p, ep))\n", "$0 ext_burn(ms->L, 1),"),
    edit("lstrlib.c", "if (*s == e) {", "ext_burn(ms->L, 1); $0"),
    // Lua's own substring search is quadratic.
    edit("lstrlib.c", "= lmemfind(", "= memmem("),
];

/// A string has two hashes. A quick hash interns the string. Redis's hash, which takes a byte at a
/// time, places the string in tables, so that tables are traversed in the same order as in Redis.
/// The second hash is computed when the string first becomes a key: until then a lookup fails
/// wherever it searches.
#[rustfmt::skip]
const STRINGS: &[Edit] = &[
    edit("lobject.h", "unsigned int hash;", "$0 unsigned int keyhash; lu_byte ownsbit;"),
    // A byte for the host's own use.
    edit("lobject.h", "lu_byte reserved;", "$0 lu_byte note;"),
    edit("lstring.c", "ts->tsv.hash = h;", "$0 ts->tsv.keyhash = 0; ts->tsv.note = 0; ext_addtofilter(G(L), ts);"),
    edit("lstring.c", "for (o = G(L)->strt.hash[", "if (ext_mayexist(G(L), h)) $0"),
    edit("lgc.c", "g->gcstate = GCSsweep;  /* end", "ext_renewfilter(g), $0"),
    edit("lstring.c", "memcpy(ts+1,", "ext_copy((char *)(ts+1),"),
    edit("lvm.c", "memcpy(buffer+tl,", "ext_copy(buffer+tl,"),
    edit("lstring.c", "size_t step = (l>>5)+1;", ""),
    edit("lstring.c", "for (l1=l; l1>=step; l1-=step)", ""),
    edit("lstring.c", "h ^ ((h<<5)+(h>>2)+cast(unsigned char, str[l1-1]))", "ext_quickhash(str, l)"),
    edit("lstring.c", "ts->tsv.len == l &&", "ts->tsv.hash == h && $0"),
    edit("ltable.c", "(str)->tsv.hash", "(str)->tsv.keyhash"),
    edit("ltable.c", "Node *mp = mainposition(t, key);", "ext_hashkey(key); $0"),
    // Most strings die young. The string table would shrink after each collection, only to grow
    // again.
    edit("lgc.c", "g->strt.size/4", "g->strt.size/16"),
    // Counters and timestamps pass between text and number without the C library.
    edit("lvm.c", "lua_number2str(s, n);", "if (!ext_formatinteger(s, n)) $0"),
    edit("lobject.c", "*result = lua_str2number(s, &endptr);", "if (ext_parseinteger(s, result)) return 1; $0"),
];

/// See `tables.c`.
#[rustfmt::skip]
const TABLES: &[Edit] = &[
    // The field takes what would be padding, and only a function's constants use it.
    edit("lobject.h", "} TValue;", "int lastnode; $0"),
    edit("lcode.c", "setobj(L, &f->k[fs->nk], v);", "$0 f->k[fs->nk].lastnode = 0;"),
    edit("ltable.c", "for (i=0; i<=MAXBITS; i++) nums[i] = 0;", "if (ext_growsimply(L, t, ek)) return; $0"),
    edit("ltable.c", "static Node *mainposition (const Table *t, const TValue *key) {",
        "ext_inline $0 if (ttisstring(key)) return hashstr(t, rawtsvalue(key));"),
    // A string that moves to a new hash part cannot be there already.
    edit("ltable.c", "luaH_set(L, t, key2tval(old))", "(ttisstring(gkey(old)) ? newkey(L, t, key2tval(old)) : $0)"),
    edit("ltable.c", "static void setarrayvector (", "static TValue *newkey (lua_State *, Table *, const TValue *); $0"),
    edit("ltable.c", "setarrayvector(L, t, narray);", "if (narray > 0) $0"),
    edit("ltable.c", "static void setnodevector (", "ext_inline $0"),
];

/// See `heap.c`.
#[rustfmt::skip]
const HEAP: &[Edit] = &[
    edit("lstate.h", "} global_State;", "ext_Heap heap; $0"),
    edit("lstate.c", "g->frealloc = f;", "$0 g->heap = (ext_Heap){.limit = EXT_MAXLIMIT};"),
    edit("lstate.c", "  freestack(L, L);", "$0 lua_keepspares(L, 0);"),
    edit("lmem.c", "void *luaM_realloc_ (", "ext_inline $0"),
    edit("lmem.c", "(*g->frealloc)(g->ud, block,", "ext_resize(g, block,"),
    edit("lstring.c", "tb->nuse++;", "$0 ext_notestring(&G(L)->heap, obj2gco(ts));"),
    edit("lgc.c", "g->gcstate = GCSpropagate;", "$0 g->heap.firstold = NULL;"),
    // A full collection sweeps before it marks, and that sweep can fail at the memory limit.
    edit("lgc.c", "/* reset other collector lists */", "g->heap.firstold = NULL; $0"),
];

/// A long script begins with dozens of local functions, each of which searches the list of open
/// upvalues for the others that it calls. So open upvalues are also found by their slots' addresses.
#[rustfmt::skip]
const UPVALUES: &[Edit] = &[
    edit("lobject.h", "TValue *v;  /* points to stack", "lu_byte recent; $0"),
    edit("lstate.h", "UpVal uvhead;", "$0 UpVal *recentupvalues[EXT_RECENTUPVALUES];"),
    edit("lstate.c", "g->mainthread = L;", "$0 memset(g->recentupvalues, 0, sizeof g->recentupvalues);"),
    edit("lfunc.c", "  while (*pp != NULL && (p =",
        "size_t recent = (uintptr_t)level / sizeof *level % EXT_RECENTUPVALUES;
         p = g->recentupvalues[recent];
         if (p != NULL && p->v == level && !isdead(g, obj2gco(p))) return p;
         $0"),
    edit("lfunc.c", "uv->v = level;", "$0 uv->recent = recent; g->recentupvalues[recent] = uv;"),
    edit("lfunc.c", "static void unlinkupval (UpVal *uv) {",
        "#define unlinkupval(uv) (G(L)->recentupvalues[(uv)->recent] = NULL, (unlinkupval)(uv))
         static void (unlinkupval) (UpVal *uv) {"),
];

/// See `interpreter.h`.
#[rustfmt::skip]
const INTERPRETER: &[Edit] = &[
    edit("lvm.c", "const Instruction i = *pc++;", "\n#include \"interpreter.h\"\n"),
    edit("lvm.c", "case OP_CALL: {", "general_call: ra = RA(i); $0"),
    edit("lvm.c", "case OP_RETURN: {", "general_return: ra = RA(i); $0"),
    edit("lvm.c", "case OP_CONCAT: {", "general_concat: $0"),
    edit("lvm.c", "case OP_CLOSURE: {", "general_closure: ra = RA(i); $0"),
    // Only the compiler makes bytecode, so there are no other opcodes.
    edit("lvm.c", "case OP_MOVE: {", "default: __builtin_unreachable(); $0"),
];

/// The common cases of what scripts do most, ahead of the general code.
#[rustfmt::skip]
const SHORTCUTS: &[Edit] = &[
    // Nothing can set a hook.
    edit("lua.h", "(1 << LUA_HOOKCALL)", "0"),
    edit("lua.h", "(1 << LUA_HOOKRET)", "0"),
    // All that a call reads of a function is at its start, and so mostly in one cache line.
    edit("lobject.h", "  lu_byte numparams;\n  lu_byte is_vararg;\n  lu_byte maxstacksize;", ""),
    edit("lobject.h", "TValue *k;", "lu_byte numparams, is_vararg, maxstacksize; $0"),
    edit("lapi.c", "static TValue *index2adr", "ext_inline $0"),
    edit("ldo.c", "int luaD_precall (", "ext_inline $0"),
    edit("ldo.c", "int luaD_poscall (", "ext_inline $0"),
    edit("lbaselib.c", "static int luaB_tonumber (lua_State *L) {", "$0 if (ext_tonumber(L)) return 1;"),
    // The allocator's argument lies just before each thread, where the host reads it without a call.
    edit("luaconf.h", "#define LUAI_EXTRASPACE", "$0 sizeof(void *) //"),
    edit("luaconf.h", "#define luai_userstateopen(L)", "$0 (((void **)(L))[-1] = G(L)->ud) //"),
    edit("luaconf.h", "#define luai_userstatethread(L,L1)", "$0 luai_userstateopen(L1) //"),
];
