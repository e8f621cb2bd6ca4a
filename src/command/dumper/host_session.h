/* One host as its serving thread holds it, and the making of its dumps. */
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
    char *file; /* the ledger's path, or NULL */
    struct host_model model;
    struct series series;
    struct liveness liveness;
    struct pressure pressure;
    struct host_table_entry entry;
};

/* The events that it has profiles of. */
unsigned host_session_events(const struct host_session *host);

/* Each fills a new bundle, which the caller frees: that takes a while that a waiting host need not
 * spend. Each returns NULL, or a message that the caller frees too. */
char *host_session_profiles(struct host_session *host, struct occasion occasion, unsigned events,
                            struct profile_set *set);
char *host_session_dump(struct host_session *host, struct occasion occasion, enum series_kind kind,
                        struct profile_set *set);
