/* All that a host thread holds for its host, and the making of that host's profiles and dumps. Only
 * that thread may call these. */
#pragma once

#include "command/dumper/host_table.h"
#include "command/dumper/liveness.h"
#include "command/dumper/near_limit.h"
#include "command/dumper/profile_files.h"
#include "command/dumper/tree_config.h"
#include "command/snapshot/host_model.h"

struct host_session {
    struct tree_config *config;
    struct ledger_header *header;
    char *ledger_path; /* NULL unless the ledger is a file */
    struct host_model model;
    struct profile_files files;
    struct liveness liveness;
    struct near_limit near_limit;
    struct host_table_entry entry;
};

/* The events that it can make profiles of. */
unsigned host_session_events(const struct host_session *host);

/* Both fill `set`, and the second also writes it to files. They return NULL or an error message.
 * The caller frees both; freeing a set is slow, so at exit it releases the host first. */
char *host_session_profiles(struct host_session *host, struct snapshot_request snapshot,
                            unsigned events, struct profile_set *set);
char *host_session_dump(struct host_session *host, struct snapshot_request snapshot,
                        struct profile_set *set);

/* Takes the result of a dump for which no command is waiting, and frees it. The host prints only
 * the first of a run of errors in its tree. Returns whether the dump succeeded. */
bool host_session_warn_of(struct host_session *host, char *error);
