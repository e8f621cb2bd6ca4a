/* What `run` prints once the program has ended. */
#pragma once

#include "cli/child.h"
#include "source/folder.h"
#include "util/interner.h"

struct outcome {
    const struct tree *tree;
    const char *folder;      /* as the user gave it */
    struct interner earlier; /* the paths that were there before the run */
};

void outcome_begin(struct outcome *outcome, const struct tree *tree, const char *folder);

/* Waits for the tree's last profiles, then prints the summary on standard error. */
void outcome_print(struct outcome *outcome, const struct child *child);
