/* The profiles that one run of a program leaves in a folder. */
#pragma once

#include "command/cli/child.h"
#include "command/profile/profile.h"
#include "command/source/folder.h"

struct outcome {
    const struct tree *tree;
    const char *folder;      /* as the user gave it */
    struct interner earlier; /* the paths that were there before the run */
    unsigned other_events;   /* that it has profiles of, beside those visited */
    bool has_strangers;      /* the folder has other profiles too */
};

void outcome_begin(struct outcome *outcome, const struct tree *tree, const char *folder);

/* Waits for the tree's last profiles. Returns false if some of its processes run on for longer than
 * `patience`, in nanoseconds. */
bool outcome_await(const struct outcome *outcome, const struct child *child, uint64_t patience);

bool outcome_has_final_profile(const struct outcome *outcome, pid_t pid);

/* It may take the profile over, and leave a zeroed one or another in its place. */
typedef void outcome_visitor(void *argument, const char *path, struct profile *profile);

/* Visits the latest profile of each process for its first event, and ends the outcome. False if one
 * could not be read.
 */
bool outcome_visit(struct outcome *outcome, outcome_visitor *visit, void *argument);
