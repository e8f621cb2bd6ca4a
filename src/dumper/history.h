/* A bounded history of a host's live bytes, in all and at its largest sites. The dumper takes it
 * from snapshots of its own, so it costs the hooks nothing. Zeroed memory is an empty history. */
#pragma once

#include "ledger/reader.h"
#include "profile/profile.h"

enum { HISTORY_POINTS = 200, HISTORY_SITES = 24 };

struct history_point {
    int64_t time;
    int64_t total;
    size_t count;
    struct share shares[HISTORY_SITES]; /* of contexts */
};

struct history {
    VECTOR(struct history_point) points;
    uint64_t started; /* this and `due` are on the monotonic clock */
    uint64_t due;
    VECTOR(uint64_t) by_site; /* all 0 between snapshots */
    VECTOR(uint32_t) live_sites;
};

/* Adds a point, and sets when the next is due. */
void history_observe(struct history *history, struct reader *reader);

/* Gives its points to the profile of a later snapshot, and one more for that profile's own moment.
 */
void history_add_to(const struct history *history, struct profile *profile);

void history_free(struct history *history);
