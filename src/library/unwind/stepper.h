/* libunwind, made safe to call from a hook.
 *
 * It is loaded outside the global symbol scope, and never opens its pipe. It works in address
 * spaces of our own, which find unwind tables without the loader's lock and read registers and
 * memory only through the caller. It needs about 8 KiB of stack, and may change errno. */
#pragma once

#include "common/cpu/cpu.h"

#include <libunwind.h>
#include <stdbool.h>

struct stepper {
    uintptr_t registers[CPU_REGISTERS]; /* of the first frame; CPU_PC is a return address */
    /* Reads anything that is not part of the module being stepped through. */
    bool (*read)(struct stepper *stepper, uintptr_t address, uintptr_t *value);

    unw_cursor_t cursor;
    bool undescribed;
    uintptr_t module_start;
    uintptr_t module_end;
};

enum stepper_result { STEPPER_STEPPED, STEPPER_OUTERMOST, STEPPER_UNDESCRIBED, STEPPER_FAILED };

/* Call once, from a constructor. Returns NULL, or why libunwind is not there. */
const char *stepper_load(void);

/* A fork waits for threads to leave libunwind. If one is inside all the same, and may hold a lock,
 * the child gives libunwind up. */
void stepper_before_fork(void);
void stepper_after_fork_in_parent(void);
void stepper_after_fork_in_child(void);

bool stepper_is_ready(void);

/* Starts, or starts again, from `registers`. `cached` uses libunwind's own cache. */
bool stepper_start(struct stepper *stepper, bool cached);
enum stepper_result stepper_step(struct stepper *stepper);

/* The frame that the stepper is at. One that a signal interrupted is given a return address just
 * after its instruction's first byte, so that it reads like any other. */
bool stepper_position(struct stepper *stepper, struct registers *at);

/* Drops libunwind's cache, after an unload. */
void stepper_forget(void);
