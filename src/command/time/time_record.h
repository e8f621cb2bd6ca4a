/* A host's time samples since recording was last started: their sums by stack, the latest as events
 * for the timeline, and what was lost. It has no lock of its own. */
#pragma once

#include "command/util/interner.h"
#include "common/ledger/format.h"

enum time_kind {
    TIME_CPU,
    TIME_RUNNING, /* wall-clock time on a CPU or waiting for one; it has no `time` */
    TIME_ASLEEP,
    TIME_LOCK,
    TIME_ALLOCATION,
};

struct time_sample {
    enum time_kind kind;
    uint32_t thread;  /* the thread's id in the host's PID namespace */
    const char *name; /* the thread's */
    uint32_t labels;  /* a text of the host's ledger */
    uint32_t stack;   /* a context; for the last two kinds, a site of the host's ledger */
    int64_t time;     /* when it began, in nanoseconds since 1970 */
    uint64_t duration;
    uint64_t amount; /* the lock's address, or the bytes allocated */
    uint32_t stamp;  /* of the site's context, as the site may be recycled */
};

enum time_loss {
    TIME_NO_UNWIND_INFO, /* stacks that end at code with no usable unwind information */
    TIME_STACK_CUT,      /* stacks that exceed the copied bytes, or the option `depth` */
    TIME_NO_STACK,       /* a sleeping thread that we may not read, or no room for the stack */
    TIME_BAD_RECORD,     /* only in a copy */
    TIME_UNWATCHED,      /* ticks of `wall` in which the dumper did not run */
    TIME_LOSSES,
};

struct time_key {
    uint32_t kind; /* enum time_kind */
    uint32_t context;
    uint32_t name; /* an index into `names` */
    uint32_t labels;
};

struct time_sum {
    struct time_key key;
    uint64_t duration;
};

/* Like struct event, but `stack` is a context of the stack table; or for a lock wait or an
 * allocation, a site of the host's ledger. */
struct time_event {
    int64_t time;
    uint64_t duration;
    uint64_t amount;
    uint32_t kind;
    uint32_t stack;
    uint32_t thread;
    uint32_t name;
    uint32_t stamp;
};

/* Zeroed memory is an empty one. */
struct time_record {
    struct interner names;
    struct map by_key;
    VECTOR(struct time_sum) sums;
    VECTOR(struct time_event) events; /* a ring, once it is full */
    uint64_t event_count;
    struct map sleeps; /* by thread: one more than the index of its latest sleep */
    uint64_t losses[TIME_LOSSES];
    uint64_t cpu;        /* the CPU time of all samples */
    uint64_t kernel_cpu; /* only in a copy: the CPU time by the kernel's clock, or 0 */
};

void time_record_add_sample(struct time_record *record, const struct time_sample *sample);

/* Counts a loss unless a stack that ends at `root` is complete. */
void time_record_count_unwind(struct time_record *record, enum ledger_root root);

/* The copy is only for reading. */
struct time_record time_record_copy(const struct time_record *record);

/* Leaves it empty. */
void time_record_free(struct time_record *record);
