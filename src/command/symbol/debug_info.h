/* Files, lines and inlined functions from DWARF. Not thread-safe. */
#pragma once

#include "command/symbol/elf_file.h"

enum { MAX_INLINED = 128 };

/* The texts belong to the file, and may be NULL. */
struct source_frame {
    const char *symbol;
    const char *folder; /* that `file` is relative to */
    const char *file;
    uint32_t line;
    uint32_t start_line;
};

/* NULL if the file has no DWARF. The file must stay open. */
struct debug_info *debug_info_open(const struct elf_file *file);
void debug_info_close(struct debug_info *info);

/* Fills `frames`, innermost first, and returns how many there are. */
size_t debug_info_find(struct debug_info *info, uint64_t address,
                       struct source_frame frames[MAX_INLINED]);
