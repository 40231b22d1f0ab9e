/* Shortcuts in tables. Each leaves the layout that Lua's own code would, since `pairs` and `#` show it. */

/* What a table has for a string, or in its array. Null for any other key. */
static inline const TValue *ext_quickget(Table *table, const TValue *key) {
  if (ttisstring(key))
    return luaH_getstr(table, rawtsvalue(key));
  int index = arrayindex(key);
  return index > 0 && index <= table->sizearray ? &table->array[index - 1] : NULL;
}

/* Looks up a string that is one of a function's constants. The constant remembers where it was last
   found, which is mostly right for the next table too, and spares reading the string and its chain. */
static ext_inline const TValue *ext_getconstant(Table *table, TValue *key) {
  Node *node = gnode(table, lmod(key->lastnode, sizenode(table)));
  if (ext_rarely(!ttisstring(gkey(node)) || gcvalue(gkey(node)) != gcvalue(key))) {
    const TValue *found = luaH_getstr(table, rawtsvalue(key));
    if (found != luaO_nilobject)
      key->lastnode = (int)((const Node *)found - table->node);
    return found;
  }
  return gval(node);
}

/* Makes room for a key in a table that is only a list, or has only strings for keys. Otherwise returns 0. */
static inline int ext_growsimply(lua_State *L, Table *table, const TValue *key) {
  int length = table->sizearray;
  if (ttisstring(key) && length == 0) {
    int count = 1;
    for (Node *node = table->node; node < gnode(table, sizenode(table)); node++) {
      if (ttisnumber(gkey(node)))
        return 0;
      count += !ttisnil(gval(node));
    }
    resize(L, table, 0, count);
    return 1;
  }
  if (table->node != dummynode || arrayindex(key) != length + 1 || length >= MAXASIZE)
    return 0;
  for (int at = 0; at < length; at++) {
    if (ttisnil(&table->array[at]))
      return 0;
  }
  setarrayvector(L, table, twoto(ceillog2(length + 1)));
  return 1;
}
