/* A reading: the figures of one moment, by site. A meter makes them from a series of profiles. */
#pragma once

#include "command/analyze/lists.h"

enum measure {
    MEASURE_LIVE,
    MEASURE_BLOCKS,
    MEASURE_GROWTH, /* since the meter began */
    MEASURE_GROWTH_RATE,
    MEASURE_ALLOCATION_RATE,
    MEASURE_BYTE_RATE,
    MEASURE_COUNT
};

/* Each has one address for as long as the meter lives, and never changes. */
struct site_name {
    char *function;
    char *short_function;
    char *file;
    char *place; /* "server.c:42", or empty */
    uint32_t line;
};

struct site_figures {
    const struct site_name *name;
    struct site site;              /* in the reading's profile; zeros if it is gone from there */
    double figures[MEASURE_COUNT]; /* NAN where unknown */
};

struct reading {
    struct profile profile;
    struct report report;
    VECTOR(struct site_figures) sites;
    double totals[MEASURE_COUNT];
    struct list live_stacks;
    struct list allocating_stacks;
    int64_t watched; /* the nanoseconds that growth covers */
    int64_t span;    /* and those that rates cover; 0 in a first reading */
    bool began_again;
};

struct meter {
    const struct blame_options *blame;
    struct interner identities;
    VECTOR(struct meter_site) sites; /* by identity */
    bool has_begun;
    bool began_again;
    int64_t start;
    int64_t first_time;
    int64_t last_time;
};

/* Takes the profile over. Returns NULL if it is the same one as last time. */
struct reading *reading_make(struct meter *meter, struct profile *profile);
void reading_free(struct reading *reading);

/* The caller frees it. */
char *reading_place(const struct profile *profile, struct site site);
