/* All that is known of one host, alive or dead, and the making of a profile from it. For one
 * thread. */
#pragma once

#include "command/history/history.h"
#include "command/profile/facts.h"
#include "command/resident/resident.h"
#include "command/time/time_totals.h"

struct host_model {
    struct reader *reader;
    struct host_code code;
    struct history history;
    struct resident resident;
    struct time_totals times;
    pid_t pid;
};

/* The struct must not move. /proc is searched for modules only if the host is alive. */
void host_model_init(struct host_model *model, struct reader *reader, pid_t pid, bool alive);
void host_model_free(struct host_model *model);

enum scan_wish {
    SCAN_NOT,
    SCAN_AT_EXIT, /* a refusal goes into the profile */
    SCAN_NOW,     /* a refusal is a failure */
};

struct occasion {
    const char *trigger;
    enum trigger trigger_id;
    bool alive;
    enum scan_wish scan;
    uint64_t time; /* nanoseconds since 1970; 0 for now */
};

/* Gives a new profile its time, which may be 0 for now. */
void host_model_begin_profile(const struct host_model *model, uint64_t time,
                              struct profile *profile);

void host_model_apply_roots(const struct host_model *model, struct profile *profile);

/* Fills a new heap profile. Returns NULL, or a message; the caller frees both. */
char *host_model_profile(struct host_model *model, struct occasion occasion,
                         struct profile *profile);
