/* Makes a script's helper functions once, when the script is compiled.

   A job queue's script begins with dozens of `local function`s, and a call uses few of them. If such a
   function captures only variables that never change, and whose values are known before the script runs,
   every run would make an equal closure. So that closure becomes a constant, which a run merely loads.

   The globals must be frozen, so that `local call = redis.call` has a known value. */

/* Stands for the last write to a register that a closure assigns to, which can be at any time. */
#define ANY_TIME MAX_INT

typedef struct {
  /* Where the first jump is, or the first target of one. The code before it runs once, and in order. */
  int straightend;
  /* By register: the last instruction that writes it, its value (nil if unknown), and its upvalue. */
  int lastwrite[MAXSTACK];
  TValue known[MAXSTACK];
  UpVal *upvalues[MAXSTACK];
} Hoisting;

/* Skips the words that are data for the instruction at `pc`. */
static int nextpc(const Proto *script, int pc) {
  Instruction i = script->code[pc];
  if (GET_OPCODE(i) == OP_CLOSURE)
    return pc + 1 + script->p[GETARG_Bx(i)]->nups;
  return pc + 1 + (GET_OPCODE(i) == OP_SETLIST && GETARG_C(i) == 0);
}

static void notewrite(Hoisting *h, int reg, int pc) {
  if (h->lastwrite[reg] < pc)
    h->lastwrite[reg] = pc;
}

/* Calls and loops write further registers, but none of a variable that is in scope already. */
static void survey(Hoisting *h, const Proto *script) {
  h->straightend = script->sizecode;
  for (int pc = 0; pc < script->sizecode; pc = nextpc(script, pc)) {
    Instruction i = script->code[pc];
    OpCode op = GET_OPCODE(i);
    if (testAMode(op) && op != OP_TEST) {
      for (int reg = op == OP_LOADNIL ? GETARG_B(i) : GETARG_A(i); reg >= GETARG_A(i); reg--)
        notewrite(h, reg, pc);
    }
    if (op == OP_JMP || op == OP_FORPREP) {
      int first = GETARG_sBx(i) < 0 ? pc + 1 + GETARG_sBx(i) : pc;
      if (first < h->straightend)
        h->straightend = first;
    } else if (op == OP_CLOSURE) {
      const Proto *inner = script->p[GETARG_Bx(i)];
      for (int slot = 0; slot < inner->nups; slot++) {
        if (assignsupvalue(inner, slot))
          notewrite(h, GETARG_B(script->code[pc + 1 + slot]), ANY_TIME);
      }
    }
  }
}

/* The closure that the instruction at `pc` would make in every run, or null. It must be the value of
   a variable that lasts to the script's end, or a weak table could tell that it is never collected. */
static Closure *constantclosure(lua_State *L, Hoisting *h, const LClosure *script, int pc) {
  const Instruction *i = &script->p->code[pc], *captures = i + 1;
  Proto *inner = script->p->p[GETARG_Bx(*i)];
  int own = GETARG_A(*i);
  if (h->lastwrite[own] > pc || !luaF_getlocalname(script->p, own + 1, script->p->sizecode - 2))
    return NULL;
  for (int slot = 0; slot < inner->nups; slot++) {
    int reg = GETARG_B(captures[slot]);
    if (reg != own && (h->lastwrite[reg] > pc || ttisnil(&h->known[reg])))
      return NULL;
  }
  Closure *closure = luaF_newLclosure(L, inner->nups, script->env);
  closure->l.p = inner;
  setclvalue(L, &h->known[own], closure);
  for (int slot = 0; slot < inner->nups; slot++) {
    int reg = GETARG_B(captures[slot]);
    if (h->upvalues[reg] == NULL) {
      h->upvalues[reg] = luaF_newupval(L);
      setobj(L, h->upvalues[reg]->v, &h->known[reg]);
    }
    closure->l.upvals[slot] = h->upvalues[reg];
  }
  return closure;
}

/* Brings the known values up to date with an instruction that makes no constant closure. */
static void follow(lua_State *L, Hoisting *h, const LClosure *script, Instruction i) {
  const TValue *constants = script->p->k, *result = luaO_nilobject;
  int target = GETARG_A(i);
  switch (GET_OPCODE(i)) {
    case OP_MOVE:
      result = &h->known[GETARG_B(i)];
      break;
    case OP_LOADK:
      result = &constants[GETARG_Bx(i)];
      break;
    case OP_GETGLOBAL:
      result = luaH_get(script->env, &constants[GETARG_Bx(i)]);
      break;
    case OP_GETTABLE: {
      const TValue *table = &h->known[GETARG_B(i)];
      if (ttistable(table) && hvalue(table)->frozen && ISK(GETARG_C(i)))
        result = luaH_get(hvalue(table), &constants[INDEXK(GETARG_C(i))]);
      break;
    }
    default:
      if (!testAMode(GET_OPCODE(i)))
        return;
      for (int reg = target; reg < script->p->maxstacksize; reg++)
        setnilvalue(&h->known[reg]);
  }
  setobj(L, &h->known[target], h->lastwrite[target] == ANY_TIME ? luaO_nilobject : result);
}

static Instruction jumpover(int words) {
  return CREATE_ABx(OP_JMP, 0, (words + MAXARG_sBx));
}

/* Takes the script on top, which has just been compiled. No memory limit may be in force. Nothing here
   runs the collector, and every other instruction keeps its place, and so its line and its variables' names. */
void lua_hoistfunctions(lua_State *L) {
  const LClosure *script = &clvalue(L->top - 1)->l;
  Proto *proto = script->p;
  if (proto->sizep == 0 || proto->sizek + MAXSTACK > MAXARG_Bx)
    return;
  Hoisting h = {0};
  survey(&h, proto);

  /* Consecutive functions become consecutive loads, and one jump over the words that are left. */
  Closure *closures[MAXSTACK];
  int count = 0, loadsend = 0, functionsend = 0;
  for (int pc = 0, next; pc < h.straightend; pc = next) {
    Instruction i = proto->code[pc];
    next = nextpc(proto, pc);
    Closure *closure = GET_OPCODE(i) == OP_CLOSURE ? constantclosure(L, &h, script, pc) : NULL;
    if (closure == NULL) {
      follow(L, &h, script, i);
      continue;
    }
    if (pc != functionsend)
      loadsend = pc;
    for (functionsend = pc; functionsend < next; functionsend++)
      proto->code[functionsend] = jumpover(0);
    proto->code[loadsend++] = CREATE_ABx(OP_LOADK, GETARG_A(i), (proto->sizek + count));
    if (loadsend < next)
      proto->code[loadsend] = jumpover(next - loadsend - 1);
    closures[count++] = closure;
  }

  luaM_reallocvector(L, proto->k, proto->sizek, proto->sizek + count, TValue);
  for (int at = 0; at < count; at++) {
    setclvalue(L, &proto->k[proto->sizek++], closures[at]);
    luaC_objbarrier(L, proto, closures[at]);
  }
}
