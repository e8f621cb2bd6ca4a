/* Turns what a host's threads do into samples with stacks. It has a thread of its own, which drains
 * the host's queue and, for `wall`, looks at the host's threads at every tick.
 *
 * The stacks are contexts of a ledger of its own, which it fills as a host would: so they are read
 * and named like any others. */
#pragma once

#include "ledger/format.h"

#include <sys/types.h>

enum time_kind {
    TIME_CPU,
    TIME_RUNNING, /* wall-clock time on a CPU or waiting for one */
    TIME_ASLEEP,
    TIME_LOCK,
};

struct time_sample {
    enum time_kind kind;
    uint32_t thread; /* its id */
    char name[16];   /* its name, terminated */
    uint32_t labels; /* a text of the host's ledger */
    uint32_t stack;  /* a context; for TIME_LOCK, a site of the host's ledger */
    int64_t time;    /* when it began, in nanoseconds since 1970 */
    uint64_t duration;
    uint64_t lock; /* its address */
};

/* Called on the timekeeper's thread. */
typedef void time_sink(void *argument, const struct time_sample *sample);

enum time_loss {
    TIME_NO_INFORMATION, /* walks that ended at code with no usable unwind information */
    TIME_STACK_CUT,      /* walks that ran out of copied stack, or of depth */
    TIME_UNREADABLE,     /* looks at a sleeping thread that the kernel refused */
    TIME_BAD_RECORD,
    TIME_LOSSES,
};

struct timekeeper;

/* `ledger` is the host's, and stays the caller's. NULL if it cannot start. It gives no samples for
 * the time in which the header is paused. */
struct timekeeper *timekeeper_start(struct ledger_header *header, int ledger, pid_t pid,
                                    time_sink *sink, void *argument);

/* The descriptor of its own ledger, for a reader. */
int timekeeper_ledger(const struct timekeeper *timekeeper);

/* Returns once all that happened before the call has gone to the sink. */
void timekeeper_flush(struct timekeeper *timekeeper);

/* Since the header's round began. */
uint64_t timekeeper_losses(struct timekeeper *timekeeper, enum time_loss cause);

void timekeeper_stop(struct timekeeper *timekeeper);
