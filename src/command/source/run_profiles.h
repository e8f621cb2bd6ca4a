/* The profiles that one run of a program leaves in a folder, for `run` and `check`. */
#pragma once

#include "command/profile/profile.h"
#include "common/protocol/tree.h"

struct run_profiles {
    const struct tree *tree;
    const char *folder;      /* as the user gave it */
    struct interner earlier; /* the paths that were there before the run */
    unsigned other_events;   /* run_profiles_read sets these two; the events that it left out */
    bool has_other_runs;     /* the folder also has profiles that are not of this run */
    uint64_t started;        /* nanoseconds since 1970 */

    /* The processes that were merged for `max_disk`. run_profiles_read sets these too. */
    char *merged_path; /* of one file that has some; or NULL */
    size_t merged_processes;
    int64_t merged_allocations;
    bool has_uncounted; /* some are in a file that other runs share, and so not in those figures */
};

/* Call it before the program starts. */
void run_profiles_begin(struct run_profiles *run, const struct tree *tree, const char *folder);

/* Waits for the last profiles, once the program `pid` has ended with `wait_status`. Returns false
 * if some of the run's processes go on for longer than `timeout` nanoseconds. */
bool run_profiles_wait(const struct run_profiles *run, pid_t pid, int wait_status,
                       uint64_t timeout);

bool run_profiles_has_final(const struct run_profiles *run, pid_t pid);

/* It may take the profile over, if it leaves a zeroed one or another in its place. */
typedef void run_profiles_callback(void *argument, const char *path, struct profile *profile);

/* Reads each process's latest profile of the first event that was recorded. Call it once, and last.
 * Merged files are only counted. Returns false, after a message, if one could not be read. */
bool run_profiles_read(struct run_profiles *run, run_profiles_callback *callback, void *argument);
