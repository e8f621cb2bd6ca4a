/* Makes a host's heap profile: takes a snapshot of its ledger, and during it runs the scan for
 * leaks and measures resident memory. Call it on the thread that owns the model. */
#pragma once

#include "command/snapshot/host_model.h"

/* Fills a new profile. Returns NULL, or an error message; the caller frees both. */
char *heap_profile_make(struct host_model *model, struct snapshot_request request,
                        struct profile *profile);
