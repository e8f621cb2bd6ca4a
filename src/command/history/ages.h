/* When a host's blocks were born. A cell has only its epoch, so the dumper starts a new epoch now
 * and then, and notes the time. That costs the hooks nothing. It starts zeroed. */
#pragma once

#include "command/history/journal.h"
#include "common/ledger/format.h"

enum { AGE_CLASSES = 19 };

struct ages {
    VECTOR(struct journal_tick) ticks;
    uint64_t due; /* on the monotonic clock */
};

/* Call it outside any snapshot. */
void ages_tick(struct ages *ages, struct ledger_header *header);

/* Blocks with an earlier birth than the result were there by that time. */
uint32_t ages_epoch_at(const struct ages *ages, int64_t time);

/* Classes count from 1. A block is at least as old as its class says. */
struct age_scale {
    uint32_t epochs[AGE_CLASSES + 1];
};

struct age_scale ages_scale(const struct ages *ages, int64_t now);
uint32_t ages_seconds(unsigned age_class);

static inline uint8_t ages_class_of(const struct age_scale *scale, uint32_t birth)
{
    uint8_t age_class = 1;
    while (birth < scale->epochs[age_class])
        age_class++;
    return age_class;
}

void ages_save(const struct ages *ages, struct journal *journal);
void ages_restore(struct ages *ages, const struct journal *journal);
