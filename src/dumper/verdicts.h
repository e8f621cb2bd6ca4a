/* The trend of each stack in one snapshot, and the findings that go with them. */
#pragma once

#include "dumper/history.h"

/* What some live blocks of one stack add to its evidence. */
struct holding {
    double live;
    double blocks;
    double variance;
    double freed;
    double born[TREND_GENERATIONS];
};

struct verdicts {
    struct history *history;
    struct profile *profile;
    bool is_early; /* too early to tell anything */
    uint32_t generation_ends[TREND_GENERATIONS];
    double times[TREND_MOST_SPANS];
    struct map by_stack;
    VECTOR(struct verdict) list;
};

void verdicts_init(struct verdicts *verdicts, struct history *history, struct profile *profile);

static inline size_t verdicts_generation_of(const struct verdicts *verdicts, uint32_t birth)
{
    size_t generation = 0;
    for (size_t i = 0; i + 1 < TREND_GENERATIONS; i++)
        generation += birth >= verdicts->generation_ends[i];
    return generation;
}

/* For the caller to add to, until the next call. The profile's stacks are the ledger's contexts. */
struct holding *verdicts_holding(struct verdicts *verdicts, uint32_t stack);

/* Judges the stacks, and adds the findings to the profile. */
void verdicts_reach(struct verdicts *verdicts);

enum trend verdicts_trend_of(const struct verdicts *verdicts, uint32_t stack);

void verdicts_free(struct verdicts *verdicts);
