/* Reads an ELF image that the loader has mapped: its segments, build id and dynamic symbols.
 *
 * Never allocates, takes no loader lock and leaves dlerror alone, so hooks may call it. The caller
 * must know that the image stays loaded. */
#pragma once

#include <elf.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>

/* The image's program headers, or NULL. */
const Elf64_Phdr *image_segments(const struct link_map *map, size_t *count);

/* The value of a dynamic tag, or 0; and the same for a tag that holds an address. */
uintptr_t image_tag(const struct link_map *map, Elf64_Sxword tag);
void *image_tag_address(const struct link_map *map, Elf64_Sxword tag);

/* The default version of a symbol that this image defines, or NULL. */
Elf64_Sym *image_symbol(const struct link_map *map, const char *name);

/* The address of the function or variable `name` in this image, or NULL. */
void *image_function(const struct link_map *map, const char *name);

/* The first image, from `map` on in load order, that defines `name`, or NULL. */
struct link_map *image_defining(struct link_map *map, const char *name);

/* The program's image, and the image that holds this code. */
struct link_map *image_of_program(void);
struct link_map *image_of_self(void);

/* The image whose `name` our own definition hides, or NULL. */
struct link_map *image_next_defining(const char *name);
