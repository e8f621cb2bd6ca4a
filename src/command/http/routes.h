/* What is served at each path. No route changes anything or opens a file. */
#pragma once

#include "command/http/reply.h"
#include "command/report/report.h"

enum route_needs {
    ROUTE_STATIC,
    ROUTE_MOMENT,  /* one profile */
    ROUTE_MOMENTS, /* one, or with ?seconds=N two */
    ROUTE_CPU,     /* always two, of CPU time */
};

struct moments {
    struct profile *now;          /* routes may add texts to it */
    const struct profile *before; /* NULL without ?seconds=N */
};

struct route {
    const char *path;
    const char *type;
    enum route_needs needs;
    const char *description;              /* for the index page; NULL to stay out of it */
    int (*format)(struct report *report); /* of ROUTE_MOMENT */
    const char *default_type;             /* of ROUTE_MOMENTS */
};

/* Gives a CPU profile the sample types that a difference is taken of. Returns NULL, or an error
 * message, which the caller frees. */
char *routes_prepare_cpu(struct profile *profile);

/* NULL for an unknown path. */
const struct route *routes_find(const char *path);

struct reply *routes_answer(const struct route *route, struct moments moments);
