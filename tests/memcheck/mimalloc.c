/* Has valgrind send the server's calls of mimalloc to the C library's allocator, whose blocks it
 * watches. Preloaded, this works on the ordinary binary, as long as that has its symbols.
 *
 * These are all the functions through which the `mimalloc` crate and allocator.rs get or free a block. */

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <valgrind/valgrind.h>

/* NONE is valgrind's name for the executable. */
#define REPLACE(name) I_REPLACE_SONAME_FNNAME_ZU(NONE, name)

void *REPLACE(mi_malloc)(size_t size) { return malloc(size); }
void *REPLACE(mi_zalloc)(size_t size) { return calloc(size, 1); }
void *REPLACE(mi_wmalloc_small)(size_t words) { return malloc(words * sizeof(size_t)); }
void *REPLACE(mi_wzalloc_small)(size_t words) { return calloc(words, sizeof(size_t)); }
void *REPLACE(mi_realloc)(void *block, size_t size) { return realloc(block, size); }
void REPLACE(mi_free)(void *block) { free(block); }
void REPLACE(mi_free_small_nonnull)(void *block) { free(block); }

void *REPLACE(mi_malloc_aligned)(size_t size, size_t align) { return memalign(align, size); }

void *REPLACE(mi_zalloc_aligned)(size_t size, size_t align) {
  void *block = memalign(align, size);
  return block ? memset(block, 0, size) : NULL;
}

void *REPLACE(mi_realloc_aligned)(void *block, size_t size, size_t align) {
  void *moved = memalign(align, size);
  if (moved) {
    size_t old_size = malloc_usable_size(block);
    memcpy(moved, block, old_size < size ? old_size : size);
    free(block);
  }
  return moved;
}
