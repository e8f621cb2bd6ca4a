/* Turns one pass over a ledger into a profile's samples, stacks and locations. */
#pragma once

#include "dumper/code.h"

enum { ALLOC_OBJECTS, ALLOC_SPACE, INUSE_OBJECTS, INUSE_SPACE, PEAK_SPACE, TEMP_OBJECTS };

/* Fills a new profile, all but its time, history and comments. Returns 0 or a negative error. */
int snapshot_take(struct reader *reader, struct code *code, struct profile *profile);
