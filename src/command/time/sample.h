/* A sample of a thread's time, and the output that the collector gives samples and losses to. */
#pragma once

#include "common/ledger/format.h"

enum time_kind {
    TIME_CPU,
    TIME_RUNNING, /* wall-clock time on a CPU or waiting for one; it has no `time` */
    TIME_ASLEEP,
    TIME_LOCK,
};

struct time_sample {
    enum time_kind kind;
    uint32_t thread;            /* the thread's id in the host's PID namespace */
    char name[QUEUE_NAME_SIZE]; /* the thread's name, terminated */
    uint32_t labels;            /* a text of the host's ledger */
    uint32_t stack;             /* a context; for TIME_LOCK, a site of the host's ledger */
    int64_t time;               /* when it began, in nanoseconds since 1970 */
    uint64_t duration;
    uint64_t lock; /* the lock's address */
};

typedef void time_sink(void *argument, const struct time_sample *sample);

enum time_loss {
    TIME_NO_UNWIND_INFO, /* stacks that end at code with no usable unwind information */
    TIME_STACK_CUT,      /* stacks that exceed the copied bytes, or the option `depth` */
    TIME_NO_STACK,       /* a sleeping thread that we may not read, or no room for the stack */
    TIME_BAD_RECORD,
    TIME_UNWATCHED, /* ticks of `wall` in which the dumper did not run */
    TIME_LOSSES,
};

struct time_output {
    time_sink *sink;
    void *argument;
    uint64_t losses[TIME_LOSSES];
};

static inline void time_count_failed_unwind(struct time_output *output, enum ledger_root root)
{
    output->losses[TIME_NO_UNWIND_INFO] += root == ROOT_INCOMPLETE;
    output->losses[TIME_STACK_CUT] += root == ROOT_TRUNCATED;
    output->losses[TIME_NO_STACK] += root == ROOT_UNKNOWN;
}
