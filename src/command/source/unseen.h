/* The programs of a run that were started and not profiled, for `check`: see protocol/starts.h. */
#pragma once

#include "common/protocol/tree.h"

/* Has the tree's processes leave notes, and expects `program`. Returns a descriptor that must stay
 * open, or a negative error. */
int unseen_begin(struct tree *tree, const char *program);

typedef void unseen_callback(void *argument, const char *name);

/* Removes the notes, and calls back once for each name. Returns false if they were gone. */
bool unseen_end(const struct tree *tree, unseen_callback *callback, void *argument);
