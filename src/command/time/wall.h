/* Accounts for the time of a host's threads, look by look. Time on a CPU has no stack that can be
 * read from outside, so it waits for the thread's next CPU sample. */
#pragma once

#include "command/time/queue_reader.h"
#include "command/time/sample.h"
#include "command/time/thread_state.h"

struct wall_thread {
    pid_t id;        /* in our PID namespace */
    uint32_t own_id; /* in the host's */
    uint32_t place;  /* see ring_labels_of */
    struct glance glance;
    uint64_t running;    /* time that has gone to no stack yet */
    uint32_t last_stack; /* of a CPU sample */
    uint32_t last_labels;
};

/* Zeroed, but for its first five fields. */
struct wall {
    pid_t pid;
    uint64_t tick;
    struct walker *walker;
    const struct queue_reader *ring;
    struct time_outlet *outlet;
    VECTOR(struct wall_thread) threads; /* by id */
    struct map by_own_id;
};

/* Takes what each thread does now for what it did in that time. */
void wall_look(struct wall *wall, int64_t since, uint64_t duration);

void wall_take_cpu(struct wall *wall, const struct time_sample *sample);

/* Gives out the running time that is still waiting. */
void wall_settle(struct wall *wall);

/* It then starts afresh. */
void wall_clear(struct wall *wall);
