/* Tells a leak from a cache, by one site's history and the ages of its blocks.
 *
 * Most of it looks at the envelope: at each time, the bytes that the site has never since gone
 * below. Temporary blocks and sawteeth do not move that. Times are seconds since recording began.
 */
#pragma once

#include "command/profile/profile.h"

#define TREND_SHORTEST_LIFE 1.0

enum { TREND_MOST_SPANS = 40, TREND_GENERATIONS = 5 };

struct trend_evidence {
    double life;
    size_t count;
    const double *times;             /* when each span of the history begins */
    double floors[TREND_MOST_SPANS]; /* the least that was live in each */
    double live;
    double blocks;
    double variance; /* of `live` */
    double freed;
    double born[TREND_GENERATIONS]; /* live bytes, by when they were allocated */
};

/* The share of the life at which a generation ends: the first tenth, then four equal parts. */
double trend_generation_end(size_t generation);

void trend_add(struct trend_evidence *sum, const struct trend_evidence *more);

struct trend_verdict {
    enum trend trend;
    bool has_fallen;
    bool by_doubling; /* it grows in a few ever larger steps, and the next is not yet due */
    bool has_stopped; /* it is steady, after growing for a good while */
    double since;     /* these five: if it is growing or has stopped */
    double until;
    double gain;
    double rate;
    uint32_t steps;
};

struct trend_verdict trend_judge(const struct trend_evidence *evidence);

/* The envelope at even steps, up to the present. */
void trend_levels(const struct trend_evidence *evidence, int64_t levels[FINDING_LEVELS]);
