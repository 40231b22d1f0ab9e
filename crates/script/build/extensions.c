/* Additions to Lua that need its internals. src/vm/ffi.rs declares the exported ones. */

void lua_setfrozen(lua_State *L, int index, int frozen) {
  hvalue(index2adr(L, index))->frozen = cast_byte(frozen);
}

int lua_isfrozen(lua_State *L, int index) {
  return hvalue(index2adr(L, index))->frozen;
}

/* Begins a run: sets its first fuel and its source of more, and forgets an earlier abort. */
void lua_setfuel(lua_State *L, ptrdiff_t fuel, lua_Refuel refuel) {
  G(L)->fuel = fuel;
  G(L)->refuel = refuel;
  G(L)->aborting = 0;
  G(L)->cstackbase = __builtin_frame_address(0);
}

void lua_burn(lua_State *L, ptrdiff_t amount) {
  ext_burn(L, amount);
}

static void ext_refuel(lua_State *L) {
  G(L)->fuel = G(L)->refuel ? G(L)->refuel(L) : MAX_INT;
}

/* Unwinds to the host. A memory error is the one kind that runs no handler and allocates nothing. */
void lua_abort(lua_State *L) {
  G(L)->aborting = 1;
  luaD_throw(L, LUA_ERRMEM);
}

/* Whether the caller of the running C function takes any of its results. */
int lua_wantsresults(lua_State *L) {
  return L->ci->nresults != 0;
}

/* What src/vm/slots.rs relies on. */
#define WORDS(count) ((count) * sizeof(void *))
_Static_assert(offsetof(lua_State, top) == WORDS(2) && offsetof(lua_State, base) == WORDS(3) &&
               offsetof(lua_State, ci) == WORDS(5) && offsetof(CallInfo, top) == WORDS(2) &&
               sizeof(TValue) == WORDS(2) && offsetof(TValue, tt) == WORDS(1) &&
               sizeof(TString) == WORDS(4) && offsetof(TString, tsv.len) == WORDS(3) &&
               offsetof(TString, tsv.note) == WORDS(1) + 3 && LUAI_MAXCSTACK == 8000,
               "Lua's layout differs from that in slots.rs");

/* Leaves a table with no entries and no metatable. This allocates nothing. */
void lua_cleartable(lua_State *L, Table *table) {
  table->metatable = NULL;
  if (ext_rarely(table->node != dummynode)) {
    luaM_freearray(L, table->node, sizenode(table), Node);
    setnodevector(L, table, 0);
  }
  for (int i = 0; i < table->sizearray; i++)
    setnilvalue(&table->array[i]);
}

/* Makes a cleared table what lua_createtable(L, length, 0) gives. */
void lua_sizetable(lua_State *L, Table *table, int length) {
  if (table->sizearray != length)
    setarrayvector(L, table, length);
}

/* Sets an element (from 0) for which the table's array has room. */
void lua_setstringelement(lua_State *L, Table *table, int index, const char *start, size_t length) {
  luaC_checkGC(L);
  TString *string = luaS_newlstr(L, start, length);
  setsvalue(L, &table->array[index], string);
  luaC_objbarriert(L, table, string);
}

/* Finds the elements before a table's first nil and returns their number, or -1 unless the table is
   only an array. */
int lua_arrayelements(lua_State *L, int index, const TValue **first) {
  const Table *table = hvalue(index2adr(L, index));
  if (table->node != dummynode)
    return -1;
  *first = table->array;
  int length = 0;
  while (length < table->sizearray && !ttisnil(&table->array[length]))
    length++;
  return length;
}

static int assignsupvalue(const Proto *proto, int upvalue) {
  for (int pc = 0; pc < proto->sizecode; pc++) {
    Instruction instruction = proto->code[pc];
    if (GET_OPCODE(instruction) == OP_SETUPVAL && GETARG_B(instruction) == upvalue)
      return 1;
    if (GET_OPCODE(instruction) == OP_SETLIST && GETARG_C(instruction) == 0)
      pc++; /* the next word is data */
    if (GET_OPCODE(instruction) == OP_CLOSURE) {
      const Proto *inner = proto->p[GETARG_Bx(instruction)];
      for (int slot = 0; slot < inner->nups; slot++) {
        Instruction capture = proto->code[++pc];
        if (GET_OPCODE(capture) == OP_GETUPVAL && GETARG_B(capture) == upvalue &&
            assignsupvalue(inner, slot))
          return 1;
      }
    }
  }
  return 0;
}

/* Whether a Lua function, or a closure that it can create, assigns to its nth upvalue (from 1). */
int lua_assignsupvalue(lua_State *L, int index, int n) {
  return assignsupvalue(clvalue(index2adr(L, index))->l.p, n - 1);
}

/* Writes what "%.14g" would, if that is a positive integer. */
static int ext_formatinteger(char *text, lua_Number number) {
  if (!(number >= 1 && number < 1e14) || number != (lua_Number)(long long)number)
    return 0;
  char digits[16];
  char *first = digits + sizeof digits;
  *--first = '\0';
  for (long long rest = (long long)number; rest > 0; rest /= 10)
    *--first = (char)('0' + rest % 10);
  memcpy(text, first, (size_t)(digits + sizeof digits - first));
  return 1;
}

/* Reads what strtod would, if the text is up to 15 digits and nothing else. */
static int ext_parseinteger(const char *text, lua_Number *number) {
  long long value = 0;
  int length = 0;
  for (; length < 15 && text[length] >= '0' && text[length] <= '9'; length++)
    value = value * 10 + (text[length] - '0');
  *number = (lua_Number)value;
  return length > 0 && text[length] == '\0';
}

/* Does the work of `tonumber` in place, if its one argument is a number or spells one. */
static int ext_tonumber(lua_State *L) {
  return L->top == L->base + 1 && luaV_tonumber(L->base, L->base) != NULL;
}
