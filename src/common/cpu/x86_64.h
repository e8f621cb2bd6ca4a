/* x86-64. Included through cpu.h. */
#pragma once

#include "common/base/compiler.h"

#include <stdbool.h>
#include <stdint.h>

#define CPU_LIBUNWIND "libunwind-x86_64.so.8"

/* DWARF's register numbers, which are libunwind's too. */
enum { CPU_FP = 6, CPU_SP = 7, CPU_PC = 16, CPU_REGISTERS = 17 };
#define CPU_PRESERVED 3, 6, 12, 13, 14, 15 /* by calls */

/* Bytes. */
enum { CPU_RED_ZONE = 128, CPU_LONGEST_CALL = 7, CPU_STUB = 7, CPU_PROLOGUE = 48 };

/* The caller of the function that this is written in, as at the return from it. */
#define CPU_CALLER()                                                                               \
    ((struct registers){                                                                           \
        .pc = (uintptr_t)__builtin_return_address(0),                                              \
        .sp = (uintptr_t)__builtin_frame_address(0) + 2 * sizeof(uintptr_t),                       \
        .fp = *(uintptr_t *)__builtin_frame_address(0),                                            \
    })

/* Takes `size` + 1 from a thread's own count, unless that would make it negative. Compilers need
 * three more instructions for this. The last jump is for a signal handler that has lowered the
 * count in between; it leaves the count wrapped round. */
// NOLINTNEXTLINE(readability-non-const-parameter)
ALWAYS_INLINE bool cpu_count_down(uint64_t *count, uint64_t size)
{
    __asm__ goto("cmp %0, %1\n\tjae %l[out]\n\tsbb %1, %0\n\tjc %l[out]"
                 :
                 : "m"(*count), "r"(size)
                 : "cc", "memory"
                 : out);
    return true;
out:
    return false;
}
