/* Walks the stack of one of a host's threads from outside: a copy of it, or one that stands still.
 * Whatever the stack holds, it ends and reads nothing out of bounds. */
#pragma once

#include "command/time/code_map.h"

struct walk_registers {
    uint64_t values[QUEUE_REGISTERS];
    uint32_t known; /* a bit for each */
};

struct walk_stack {
    uint64_t start;
    uint64_t size;
    const unsigned char *bytes;
    pid_t thread; /* if not 0, the bytes come from there as they are needed */
};

struct walk_result {
    uint32_t context;
    enum ledger_root root;
};

/* Zeroed, but for its first two fields. */
struct walker {
    struct layout *layout;
    uint32_t depth;
    VECTOR(uint32_t) frames;
    unsigned char *window;
};

/* The first frame is at the instruction that the registers name, or just after it if
 * `is_in_call`. */
struct walk_result walk(struct walker *walker, struct walk_registers registers,
                        struct walk_stack stack, bool is_in_call);

void walk_free(struct walker *walker);
