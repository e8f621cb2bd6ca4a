/* The hosts that are being served, by key, and the jobs that wait for their threads. Thread-safe.
 */
#pragma once

#include "command/profile/profile.h"
#include "common/ledger/format.h"
#include "common/protocol/control.h"

#include <sys/types.h>

struct job {
    struct job *next;
    struct control_request request;
    enum control_outcome outcome; /* these three are the serving thread's to fill */
    char *text;
    struct profile profile;
    bool finished;
};

struct host_table_entry {
    struct host_table_entry *next;
    struct ledger_header *header;
    uint64_t key;
    pid_t pid;
    struct job *jobs; /* oldest first */
    bool ending;      /* it takes no more jobs */
};

/* For the serving thread. Closing ends the jobs that still wait, and all later ones. */
void host_table_join(struct host_table_entry *entry, struct ledger_header *header, pid_t pid);
void host_table_close(struct host_table_entry *entry);
void host_table_leave(struct host_table_entry *entry);
struct job *host_table_next_job(struct host_table_entry *entry);
void host_table_finish(struct job *job);

/* The id of the host with this key, or 0. One that has just handed its ledger over is waited for.
 */
pid_t host_table_find(uint64_t key);

void host_table_submit(struct job *job);

/* Returns whether it has finished, after a second at most. */
bool host_table_await(struct job *job);

/* Oldest first. The caller frees them. */
uint64_t *host_table_keys(size_t *count);

/* Has the oldest host print a warning. */
void host_table_tell(const char *notice);
