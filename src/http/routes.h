/* What is served at each path. No route changes anything or opens a file. */
#pragma once

#include "http/reply.h"
#include "profile/profile.h"

#include <stdio.h>

enum route_needs {
    ROUTE_NOTHING,
    ROUTE_MOMENT,
    ROUTE_MOMENTS, /* one, or with ?seconds=N two */
};

struct moments {
    struct profile *now;          /* routes may add texts to it */
    const struct profile *before; /* NULL without ?seconds=N */
};

struct route {
    const char *path;
    const char *type;
    enum route_needs needs;
    /* Returns NULL, or the cause of failure, which the caller frees. */
    char *(*write)(struct moments moments, FILE *output);
    const char *job; /* for the index; NULL to stay out of it */
};

/* NULL for an unknown path. */
const struct route *routes_find(const char *path);

struct reply *routes_answer(const struct route *route, struct moments moments);
