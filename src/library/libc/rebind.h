/* Redirects dynamic symbols in images that are already loaded. Only for start-up or a new library,
 * as pages are briefly made writable. Never allocates. Each function returns false if a page
 * refused. */
#pragma once

#include "library/libc/image.h"

/* Stores one word in the image, even in a read-only page. */
bool rebind_word(const struct link_map *map, void *word, uintptr_t value);

/* Returns what a reference to `name`, now holding `current`, should hold. */
typedef void *rebind_chooser(const char *name, void *current, void *argument);

/* Asks `choose` about each of the image's references to a function, such as its GOT slots. */
bool rebind_references(const struct link_map *map, rebind_chooser *choose, void *argument);

/* Makes every later lookup that finds `symbol` yield `function`. */
bool rebind_definition(const struct link_map *map, Elf64_Sym *symbol, void *function);

/* The same for each version of the symbol's name that has the same address. */
bool rebind_versions(const struct link_map *map, Elf64_Sym *symbol, void *function);
