/* All that depends on the CPU. For hooks and signal handlers too.
 *
 * A CPU's header has the constants and the inline parts, as x86_64.h does. Its source has the
 * functions below, and os_call6. */
#pragma once

#include "common/ledger/scan_info.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* All that a walk by rules needs to know of one frame. */
struct registers {
    uintptr_t pc; /* a return address */
    uintptr_t sp;
    uintptr_t fp;
};

#if defined(__x86_64__)
#include "common/cpu/x86_64.h"
#else
#error "heapledger does not know this CPU"
#endif

/* Calls `function` on the stack that ends at `top`. */
void cpu_call_on_stack(void (*function)(void *), void *argument, void *top);

/* Stores the registers that survive a call, as they will be on its return. */
void cpu_capture(uintptr_t registers[CPU_REGISTERS]);

/* These two give what a signal interrupted, from its handler's third argument. */
void cpu_interrupted(const void *context, uint64_t registers[CPU_REGISTERS]);
void cpu_parked(const void *context, struct ledger_thread *thread);

/* The same for a thread that the caller has stopped with ptrace. */
bool cpu_traced(pid_t id, struct ledger_thread *thread, void *vectors, size_t room);

enum call_kind { CALL_NONE, CALL_DIRECT, CALL_INDIRECT };

/* The call that these bytes end with. A direct one's target is `*distance` from their end. */
enum call_kind cpu_call_ending(const unsigned char bytes[CPU_LONGEST_CALL], int64_t *distance);

/* Whether these bytes start a stub that jumps through a table, as to another library. */
bool cpu_is_stub(const unsigned char bytes[CPU_STUB]);

/* The room that a function which starts with these bytes seems to take for its variables. */
uint64_t cpu_frame_size(const unsigned char bytes[CPU_PROLOGUE]);
