/* What the dumper's stack walks know about the CPU. Another CPU needs its own cpu_NAME.c. */
#pragma once

#include "ledger/queue.h"

#include <stdbool.h>
#include <stddef.h>

/* DWARF's numbers. */
#ifdef __x86_64__
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_PC = 16 };
#endif

enum { CPU_LONGEST_CALL = 7, CPU_STUB = 7, CPU_PROLOGUE = 48 };

enum call_kind { CALL_NONE, CALL_DIRECT, CALL_INDIRECT };

/* The call that these bytes end with. A direct one's target is `*distance` from their end. */
enum call_kind cpu_call_ending(const unsigned char bytes[CPU_LONGEST_CALL], int64_t *distance);

/* Whether these bytes start a stub that jumps through a table, as to another library. */
bool cpu_is_stub(const unsigned char bytes[CPU_STUB]);

/* The room that a function which starts with these bytes seems to take for its variables. */
uint64_t cpu_frame_size(const unsigned char bytes[CPU_PROLOGUE]);
