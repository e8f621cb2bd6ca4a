/* All that is known of one host, alive or dead, and the making of a profile from it. For one
 * thread. */
#pragma once

#include "dumper/history.h"
#include "dumper/times.h"
#include "resident/resident.h"

struct subject {
    struct reader *reader;
    struct code code;
    struct history history;
    struct resident resident;
    struct times times;
    pid_t pid;
};

/* The struct must not move. /proc is searched for modules only if the host is alive. */
void subject_init(struct subject *subject, struct reader *reader, pid_t pid, bool alive);
void subject_free(struct subject *subject);

enum scan_wish {
    SCAN_NOT,
    SCAN_AT_EXIT, /* a refusal goes into the profile */
    SCAN_NOW,     /* a refusal is a failure */
};

struct occasion {
    const char *trigger;
    bool alive;
    enum scan_wish scan;
    uint64_t time; /* nanoseconds since 1970; 0 for now */
};

/* Gives a new profile its time, which may be 0 for now. */
void subject_begin_profile(const struct subject *subject, uint64_t time, struct profile *profile);

void subject_apply_roots(const struct subject *subject, struct profile *profile);

/* Fills a new heap profile. Returns NULL, or a message; the caller frees both. */
char *subject_profile(struct subject *subject, struct occasion occasion, struct profile *profile);
