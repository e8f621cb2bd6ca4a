/* The hosts that are being served, by key, and the jobs that wait for their threads. Thread-safe.
 */
#pragma once

#include "ledger/control.h"
#include "ledger/format.h"
#include "profile/profile.h"

#include <sys/types.h>

struct job {
    struct job *next;
    struct control_request request;
    enum control_outcome outcome; /* these three are the serving thread's to fill */
    char *text;
    struct profile profile;
    bool finished;
};

struct roster_entry {
    struct roster_entry *next;
    struct ledger_header *header;
    uint64_t key;
    pid_t pid;
    struct job *jobs; /* oldest first */
    bool ending;      /* it takes no more jobs */
};

/* For the serving thread. Closing ends the jobs that still wait, and all later ones. */
void roster_join(struct roster_entry *entry, struct ledger_header *header, pid_t pid);
void roster_close(struct roster_entry *entry);
void roster_leave(struct roster_entry *entry);
struct job *roster_next_job(struct roster_entry *entry);
void roster_finish(struct job *job);

/* The id of the host with this key, or 0. One that has just handed its ledger over is waited for.
 */
pid_t roster_find(uint64_t key);

void roster_submit(struct job *job);

/* Returns whether it has finished, after a second at most. */
bool roster_await(struct job *job);

/* Oldest first. The caller frees them. */
uint64_t *roster_keys(size_t *count);

/* Has the oldest host print a warning. */
void roster_tell(const char *notice);
