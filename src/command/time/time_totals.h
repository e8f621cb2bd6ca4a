/* A host's time samples: their sums, and the latest in order. Its functions are for the serving
 * thread. */
#pragma once

#include "command/symbol/host_code.h"
#include "command/time/collector.h"

#include <pthread.h>

enum { TIME_MAX_EVENTS = 100000 };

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

/* As struct event, with a context or a site for the stack. */
struct time_event {
    int64_t time;
    uint64_t duration;
    uint64_t amount;
    uint32_t kind;
    uint32_t stack;
    uint32_t thread;
    uint32_t name;
};

/* What the timekeeper's thread adds to. */
struct time_record {
    struct interner names;
    struct map by_key;
    VECTOR(struct time_sum) sums;
    VECTOR(struct time_event) events; /* a ring, once it is full */
    uint64_t event_count;
    uint64_t cpu;          /* in all */
    uint64_t cpu_in_truth; /* only in a copy: by the kernel's clock, or 0 */
};

struct time_totals {
    struct collector *collector; /* NULL: the host has no time profiles */
    const struct ledger_header *header;
    struct reader reader; /* of the timekeeper's ledger */
    struct host_code code;
    pid_t pid;
    VECTOR(uint64_t) allocated; /* by site, as of its last event */
    uint64_t allocations_due;

    pthread_mutex_t lock; /* for the rest; no other is taken under it */
    uint32_t round;
    uint64_t cpu_at_start; /* by the process's clock */
    struct time_record record;
    struct map sleeps; /* by thread: one more than the place of its latest sleep */
};

/* The struct must not move. */
void time_totals_start(struct time_totals *times, const struct reader *host, pid_t pid);
void time_totals_stop(struct time_totals *times);

/* Notes what the host's sites have allocated. */
void time_totals_observe(struct time_totals *times, const struct reader *host);

/* Copies all up to the present. The caller frees the copy. */
void time_totals_copy(struct time_totals *times, const struct reader *host,
                      struct time_record *copy);
void time_totals_free_record(struct time_record *record);

/* The CPU time that has been sampled. */
uint64_t time_totals_cpu(struct time_totals *times);

/* Looks up the names of some new frames, so that a dump need not. False if there were none. */
bool time_totals_name_frames(struct time_totals *times);
