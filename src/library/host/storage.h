/* Where the library's modules keep their state. Each declares its own, with these attributes. */
#pragma once

/* For state that a header's inline functions use. It spares each access a load from the GOT. */
#define HIDDEN __attribute__((visibility("hidden")))

/* The default TLS model may allocate on first use. Keep such state small, as it is taken from the
 * stack of every thread. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* For the handlers of fork: the first write to a page after each fork costs a page fault, on either
 * side. `value` is evaluated twice. */
#define STORE_IF_CHANGED(variable, value)                                                          \
    do {                                                                                           \
        if (LOAD(variable) != (value))                                                             \
            STORE(variable, value);                                                                \
    } while (0)

/* The kernel zeroes this state in a forked child, whichever call made the child. So no child can
 * reach its parent's ledger or inherit a held lock. wiped_on_fork.ld gives it pages of its own. */
#define WIPED_ON_FORK __attribute__((section(".bss.wiped_on_fork")))
extern HIDDEN char wiped_on_fork_start[], wiped_on_fork_end[];
#define WIPED_ON_FORK_SIZE ((size_t)(wiped_on_fork_end - wiped_on_fork_start))
