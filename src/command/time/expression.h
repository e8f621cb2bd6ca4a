/* Runs the DWARF expressions that compilers, linkers and glibc put into unwind information. libdw
 * does so only inside its own unwinder, which needs a stopped process. */
#pragma once

#include <elfutils/libdw.h>

struct machine {
    const uint64_t *registers;
    uint32_t known; /* a bit for each */
    bool (*read)(void *argument, uint64_t address, uint64_t *word);
    void *argument;
    uint64_t frame_address;
};

struct outcome {
    uint64_t number;
    bool is_value; /* or else its address */
};

/* False if it needs something that is unknown. */
bool expression_run(const struct machine *machine, const Dwarf_Op *operations, size_t count,
                    struct outcome *outcome);
