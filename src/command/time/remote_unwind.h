/* Unwinds a host's thread from outside, in a copy of its stack or in the live stack of a thread
 * that sleeps. Whatever the stack holds, unwinding ends and reads nothing out of bounds. For the
 * collector's thread. */
#pragma once

#include "command/time/expression.h"
#include "command/time/stack_table.h"

/* A copy of the host's memory from the address `start`. */
struct stack_memory {
    uint64_t start;
    uint64_t size;
    const unsigned char *bytes;
    pid_t thread; /* if not 0, bytes are read from this thread as they are needed */
};

struct unwound_stack {
    uint32_t context;      /* in the stack table */
    enum ledger_root root; /* how the stack ends */
};

#define UNKNOWN_STACK ((struct unwound_stack){ROOT_UNKNOWN, ROOT_UNKNOWN})

enum { REMOTE_UNWIND_WINDOW = 16 * 1024 };

/* Set the first three fields, and zero the rest. Free `frames.at` when done. */
struct remote_unwinder {
    struct code_map *code;
    struct stack_table *stacks;
    uint32_t max_depth;
    VECTOR(uint32_t) frames;                    /* innermost first */
    unsigned char window[REMOTE_UNWIND_WINDOW]; /* a buffer for reading a live stack */
};

/* `is_in_call` says that the program counter is just past the instruction that is being run, as in
 * a system call. */
struct unwound_stack remote_unwind(struct remote_unwinder *unwinder,
                                   struct dwarf_registers registers, struct stack_memory stack,
                                   bool is_in_call);
