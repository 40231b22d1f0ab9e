/* The top of the loop in luaV_execute: the common cases of the common instructions.

   Each case ends with a jump of its own to the next instruction's, which the processor predicts far
   better than one jump that all share. A case that meets anything unusual, such as a metamethod or
   an error, goes to `general` before it has changed anything, and Lua's own code runs the instruction. */

#define next_instruction() do { i = *pc++; goto *cases[GET_OPCODE(i)]; } while (0)
#define unless(condition) if (ext_rarely(!(condition))) goto general

#define jump_by(offset) do { \
    if (ext_rarely(--G(L)->fuel < 0)) { L->savedpc = pc; ext_refuel(L); } \
    pc += (offset); \
  } while (0)

/* A test is followed by the jump that it takes or skips. */
#define jump_if(condition) do { \
    if (condition) { jump_by(GETARG_sBx(*pc) + 1); next_instruction(); } \
    pc++; \
    next_instruction(); \
  } while (0)

#define comparison(compare) do { \
    const TValue *rb = RKB(i), *rc = RKC(i); \
    unless(ttisnumber(rb) && ttisnumber(rc)); \
    jump_if(compare(nvalue(rb), nvalue(rc)) == GETARG_A(i)); \
  } while (0)

/* In `a * b + c`, the addition takes the product from `left`. Reading the product back from Lua's
   stack would take longer than both operations. */
#define arithmetic(name, operate) \
  name: { \
    const TValue *rb = RKB(i); \
    unless(ttisnumber(rb)); \
    left = nvalue(rb); \
  } \
  name##_to_left: { \
    const TValue *rc = RKC(i); \
    unless(ttisnumber(rc)); \
    int target = GETARG_A(i); \
    left = operate(left, nvalue(rc)); \
    setnvalue(base + target, left); \
    i = *pc++; \
    if (GETARG_B(i) == target) { \
      if (GET_OPCODE(i) == OP_ADD) goto add_to_left; \
      if (GET_OPCODE(i) == OP_MOD) goto modulo_to_left; \
      if (GET_OPCODE(i) == OP_SUB) goto subtract_to_left; \
      if (GET_OPCODE(i) == OP_MUL) goto multiply_to_left; \
      if (GET_OPCODE(i) == OP_DIV) goto divide_to_left; \
    } \
    goto *cases[GET_OPCODE(i)]; \
  }

static const void *const cases[NUM_OPCODES] = {
  [0 ... NUM_OPCODES - 1] = &&general,
  [OP_MOVE] = &&move, [OP_LOADK] = &&load_constant, [OP_GETUPVAL] = &&get_upvalue,
  [OP_GETGLOBAL] = &&get_global, [OP_GETTABLE] = &&get_entry, [OP_SETTABLE] = &&set_entry,
  [OP_ADD] = &&add, [OP_SUB] = &&subtract, [OP_MUL] = &&multiply, [OP_DIV] = &&divide,
  [OP_MOD] = &&modulo, [OP_JMP] = &&jump, [OP_EQ] = &&equal, [OP_LT] = &&less,
  [OP_LE] = &&less_or_equal, [OP_TEST] = &&test, [OP_FORLOOP] = &&count, [OP_CALL] = &&call,
  [OP_RETURN] = &&general_return, [OP_CONCAT] = &&general_concat, [OP_CLOSURE] = &&general_closure,
};
Instruction i;
lua_Number left;

next_instruction();

move:
  setobjs2s(L, RA(i), RB(i));
  next_instruction();

load_constant:
  setobj2s(L, RA(i), KBx(i));
  /* Most strings are loaded to be a command's arguments. */
  __builtin_prefetch(ttisstring(KBx(i)) ? (void *)gcvalue(KBx(i)) : base);
  next_instruction();

get_upvalue:
  setobj2s(L, RA(i), cl->upvals[GETARG_B(i)]->v);
  next_instruction();

get_global: {
  const TValue *found = ext_getconstant(cl->env, KBx(i));
  unless(!ttisnil(found));
  setobj2s(L, RA(i), found);
  next_instruction();
}

get_entry: {
  const TValue *rb = RB(i);
  unless(ttistable(rb));
  TValue *key = RKC(i);
  const TValue *found = ISK(GETARG_C(i)) && ttisstring(key) ? ext_getconstant(hvalue(rb), key)
                                                            : ext_quickget(hvalue(rb), key);
  unless(found != NULL && (!ttisnil(found) || hvalue(rb)->metatable == NULL));
  setobj2s(L, RA(i), found);
  next_instruction();
}

set_entry: {
  unless(ttistable(RA(i)));
  Table *table = hvalue(RA(i));
  TValue *slot = (TValue *)ext_quickget(table, RKB(i));
  unless(slot != NULL && slot != luaO_nilobject && table->metatable == NULL && !table->frozen);
  const TValue *rc = RKC(i);
  setobj2t(L, slot, rc);
  table->flags = 0;
  luaC_barriert(L, table, rc);
  next_instruction();
}

arithmetic(add, luai_numadd)
arithmetic(subtract, luai_numsub)
arithmetic(multiply, luai_nummul)
arithmetic(divide, luai_numdiv)
arithmetic(modulo, luai_nummod)

jump:
  jump_by(GETARG_sBx(i));
  next_instruction();

equal: {
  const TValue *rb = RKB(i), *rc = RKC(i);
  if (ttype(rb) != ttype(rc))
    jump_if(!GETARG_A(i));
  if (ttisstring(rb))
    jump_if((gcvalue(rb) == gcvalue(rc)) == GETARG_A(i));
  if (ttisnil(rb))
    jump_if(GETARG_A(i));
  comparison(luai_numeq);
}

less:
  comparison(luai_numlt);

less_or_equal:
  comparison(luai_numle);

test:
  jump_if(l_isfalse(RA(i)) != GETARG_C(i));

count: {
  StkId index = RA(i);
  lua_Number limit = nvalue(index + 1), step = nvalue(index + 2), next = nvalue(index) + step;
  if (ext_rarely(!(ext_rarely(!(step > 0)) ? limit <= next : next <= limit)))
    next_instruction();
  nvalue(index) = next;
  setnvalue(index + 3, next);
  jump_by(GETARG_sBx(i));
  next_instruction();
}

/* `tonumber` needs no frame if it has one argument and one result, and a frame would not overflow. */
call: {
  StkId function = RA(i);
  if (!ttisfunction(function) || clvalue(function)->c.f != luaB_tonumber || GETARG_C(i) != 2)
    goto general_call;
  TValue converted;
  const TValue *number;
  StkId end = GETARG_B(i) == 0 ? L->top : function + GETARG_B(i);
  unless(end == function + 2 && L->ci != L->end_ci);
  unless((number = luaV_tonumber(function + 1, &converted)) != NULL);
  setobj2s(L, function, number);
  L->top = L->ci->top;
  L->savedpc = pc;
  ext_burn(L, EXT_CCALLFUEL);
  next_instruction();
}

general:;

#undef next_instruction
#undef unless
#undef jump_by
#undef jump_if
#undef comparison
#undef arithmetic
