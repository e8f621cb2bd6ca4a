/* Redirects dynamic symbols in images that are already loaded. Only for start-up, as pages are
 * briefly made writable. Never allocates. Each function returns false if a page refused. */
#pragma once

#include "library/libc/image.h"

/* Returns what a reference to `name`, now holding `current`, should hold. */
typedef void *rebind_chooser(const char *name, void *current, void *argument);

/* Offers each of the image's references to other images. */
bool rebind_references(const struct link_map *map, rebind_chooser *choose, void *argument);

/* Keeps the loader from answering a later request for the image's short name with this image. A
 * search that ends at the same file still reuses it. */
bool rebind_hide_name(const struct link_map *map);

/* Makes every later lookup that finds `symbol` yield `function`. */
bool rebind_definition(const struct link_map *map, Elf64_Sym *symbol, void *function);

/* The same for all the versions of its name that are one function. */
bool rebind_versions(const struct link_map *map, Elf64_Sym *symbol, void *function);
