/* What `check` measures over a tree's final profiles. It starts zeroed. */
#pragma once

#include "command/analyze/suppressions.h"
#include "command/source/parts.h"

enum measure { MEASURE_LEAK, MEASURE_PEAK, MEASURE_ALLOCS, MEASURES };

struct gate_measure {
    const char *name;
    const char *unit;
    const char *type;
};

extern const struct gate_measure GATE_MEASURES[MEASURES];

struct gate_limit {
    bool is_set;
    uint64_t most;
    int64_t found;
};

struct gate_life {
    int64_t from;
    int64_t to;
    int64_t peak;
};

struct gate {
    struct gate_limit limits[MEASURES];
    struct suppressions suppressions;
    int64_t suppressed; /* bytes */
    size_t forked;      /* processes whose scan may have missed leaks */
    size_t executed;    /* those that were not scanned, as they went on to another program */
    VECTOR(struct gate_life) lives;
    VECTOR(char *) problems; /* why it cannot pass, whatever the figures */
    part_list leaks;         /* profiles cut down to what is lost */
    struct profile largest;  /* for each of the two other measures */
    struct profile busiest;
};

void gate_add_problem(struct gate *gate, const char *format, ...) PRINTF_LIKE(2);

/* An outcome_visitor. */
void gate_take(void *argument, const char *path, struct profile *profile);

/* After the last profile. Returns whether it passed. */
bool gate_judge(struct gate *gate);
bool gate_is_exceeded(const struct gate_limit *limit);

void gate_free(struct gate *gate);
