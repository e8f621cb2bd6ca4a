/* All that is known of one host, alive or dead, and the making of a profile from it. For one
 * thread. */
#pragma once

#include "dumper/history.h"

struct subject {
    struct reader *reader;
    struct code code;
    struct history history;
    pid_t pid;
};

/* The struct must not move. /proc is searched for modules only if the host is alive. */
void subject_init(struct subject *subject, struct reader *reader, pid_t pid, bool alive);
void subject_free(struct subject *subject);

struct occasion {
    const char *trigger;
    bool alive;
    uint64_t time; /* nanoseconds since 1970; 0 for now */
};

/* Fills a new profile. Returns 0 or a negative error; either way the profile must be freed. */
int subject_profile(struct subject *subject, struct occasion occasion, struct profile *profile);
