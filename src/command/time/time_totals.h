/* Adds up a host's time samples by stack, and keeps the latest as events for the timeline. The
 * functions are for the dumper's thread that serves the host. */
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
};

/* The samples since recording was last started. The collector's thread adds to them. */
struct time_record {
    struct interner names;
    struct map by_key;
    VECTOR(struct time_sum) sums;
    VECTOR(struct time_event) events; /* a ring, once it is full */
    uint64_t event_count;
    uint64_t cpu;        /* the CPU time of all samples */
    uint64_t kernel_cpu; /* only in a copy: the CPU time by the kernel's clock, or 0 */
};

struct time_totals {
    struct collector *collector; /* NULL: the host has no time profiles */
    const struct ledger_header *header;
    struct reader reader; /* of the collector's stack table */
    struct host_code code;
    pid_t pid;
    VECTOR(uint64_t) allocated; /* by site: the bytes that its events have reported */
    uint64_t allocations_due;

    pthread_mutex_t lock; /* guards what follows; no other lock is taken under it */
    uint32_t round;
    uint64_t cpu_at_start; /* by the process's clock */
    struct time_record record;
    struct map sleeps; /* by thread: one more than the index of its latest sleep */
};

/* The struct must not move afterwards, as the collector points to it. */
void time_totals_start(struct time_totals *times, const struct reader *host, pid_t pid);
void time_totals_stop(struct time_totals *times);

/* Adds events for the sites that have allocated the most since their last event. */
void time_totals_observe(struct time_totals *times, const struct reader *host);

/* Copies all samples up to the present. The caller frees the copy. */
void time_totals_copy(struct time_totals *times, const struct reader *host,
                      struct time_record *copy);
void time_totals_free_record(struct time_record *record);

/* The CPU time that has been sampled. */
uint64_t time_totals_cpu(struct time_totals *times);

/* Looks up the names of some new frames, so that a dump need not. False if there were none. */
bool time_totals_name_frames(struct time_totals *times);
