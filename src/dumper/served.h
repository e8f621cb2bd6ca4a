/* One host as its serving thread holds it, and the making of its dumps. */
#pragma once

#include "dumper/presence.h"
#include "dumper/pressure.h"
#include "dumper/roster.h"
#include "dumper/series.h"
#include "dumper/service.h"
#include "dumper/subject.h"

struct served {
    struct service *service;
    struct ledger_header *header;
    char *file; /* the ledger's path, or NULL */
    struct subject subject;
    struct series series;
    struct presence presence;
    struct pressure pressure;
    struct roster_entry entry;
};

/* The events that it has profiles of. */
unsigned served_events(const struct served *host);

/* Each fills a new bundle, which the caller frees: that takes a while that a waiting host need not
 * spend. Each returns NULL, or a message that the caller frees too. */
char *served_profiles(struct served *host, struct occasion occasion, unsigned events,
                      struct bundle *bundle);
char *served_dump(struct served *host, struct occasion occasion, enum series_kind kind,
                  struct bundle *bundle);
