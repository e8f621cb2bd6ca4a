/* Reads from a host's ledger the facts of its profile: which process it shows, and every reason why
 * it may be incomplete. Call these on the thread that owns the model, once the samples are in. */
#pragma once

#include "command/snapshot/host_model.h"

/* All the facts of a heap profile. */
void host_facts_add_heap(struct profile *profile, const struct host_model *model,
                         struct snapshot_request request);

/* The parts of those that time profiles have too. */
void host_facts_add_process(struct profile *profile, const struct host_model *model,
                            struct snapshot_request request);
void host_facts_add_losses(struct profile *profile, const struct ledger_header *header);

/* Why some of the program's heap cannot be seen, and the cure; or NULL. The caller frees it. */
char *host_facts_hidden_heap(const struct host_code *code);
