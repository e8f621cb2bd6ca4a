/* The names of one module's code and variables. Thread-safe.
 *
 * Modules are shared by identity, so that many hosts pay for each lookup once. An open module keeps
 * its file, and so its names, whatever happens to the path. */
#pragma once

#include "command/symbol/elf_file.h"

/* No text is NULL. */
struct symbol_line {
    const char *name;
    const char *system_name;
    const char *file;
    uint32_t line;
    uint32_t start_line;
};

/* What lies at one address: a function, after those inlined into it. */
struct symbol_place {
    size_t count;
    bool provisional; /* see symbols_spare_memory */
    struct symbol_line lines[];
};

/* Tries each of `paths`, which end with NULL; the first is the module's name. Never fails: a module
 * whose file is not found has no symbols. */
struct symbols *symbols_open(const struct identity *identity, const char *const *paths);
void symbols_close(struct symbols *symbols);

/* The result lasts until symbols_close. It has no lines if nothing is known of the address. */
const struct symbol_place *symbols_find(struct symbols *symbols, uint64_t address);

struct symbol_variable {
    const char *name; /* demangled, and lasts until symbols_close; NULL if none is known */
    uint64_t end;
};

struct symbol_variable symbols_find_variable(struct symbols *symbols, uint64_t address);

/* See symtab_any_of. */
const char *symbols_any_of(struct symbols *symbols, const char *const *names);

bool symbols_has_file(const struct symbols *symbols);
bool symbols_has_section(struct symbols *symbols, const char *name);

/* While more calls have said true than false, no more DWARF is loaded, as that can take hundreds of
 * megabytes. Addresses that had only a symbol meanwhile are looked up again afterwards. */
void symbols_spare_memory(bool spare);
