/* Looks up the names of one module's code and variables. Thread-safe.
 *
 * Modules are shared by identity, so that each lookup is done once for all hosts. An open module
 * keeps its file, and so its names, even if the path is deleted or replaced. */
#pragma once

#include "command/symbol/elf_file.h"
#include "command/symbol/frame_slot.h"

/* No text is NULL. */
struct symbol_line {
    const char *name;
    const char *system_name;
    const char *file;
    uint32_t line;
    uint32_t start_line;
};

/* The functions at one address: those that were inlined first, and the real one last. */
struct symbol_place {
    size_t count;
    bool provisional; /* found while DWARF was not being loaded */
    const char *gap;  /* why names or lines that were built into the module are missing; or NULL */
    struct symbol_line lines[];
};

/* Never fails: a module whose file is not found has at most the symbols in its host's memory. */
struct symbols *symbols_open_module(const struct identity *identity, struct module_source source);
void symbols_close(struct symbols *symbols);

/* Says where the file is that dwz has made for this module and others. Call it before any lookup.
 */
void symbols_set_shared_file(struct symbols *symbols, const char *path);

/* The result lasts until symbols_close. It has no lines if nothing is known of the address. */
const struct symbol_place *symbols_find(struct symbols *symbols, uint64_t address);

/* The variable's demangled name, which lasts until symbols_close, and where it ends; or NULL. */
const char *symbols_find_variable(struct symbols *symbols, uint64_t address, uint64_t *end);

/* One of `names`, which end with NULL, that is a function of the module; or NULL. */
const char *symbols_any_of(struct symbols *symbols, const char *const *names);

bool symbols_has_file(const struct symbols *symbols);
bool symbols_has_section(struct symbols *symbols, const char *name);

/* Stops the loading of DWARF, which can take hundreds of megabytes, while more calls have passed
 * true than false. Addresses that got only a symbol meanwhile are looked up again afterwards. */
void symbols_defer_dwarf(bool defer);

/* Gives every symbol of the function at `address`, such as strdup and __strdup, as far as there is
 * room. Returns how many it gave. They last until symbols_close. */
size_t symbols_find_aliases(struct symbols *symbols, uint64_t address, const char **names,
                            size_t room);

/* What a word in a stack frame of the module's code is used for. */
enum slot_use symbols_find_slot(struct symbols *symbols, struct frame_slot slot);
