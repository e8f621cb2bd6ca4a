/* What is known of one address in a module's code. */
#pragma once

#include <stddef.h>
#include <stdint.h>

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
    uint64_t number; /* for other questions: see enum question_kind */
    const char *gap; /* why names or lines that were built into the module are missing; or NULL */
    struct symbol_line lines[];
};
