/* The history of every stack that has held memory, however little: for each of a few dozen spans of
 * the host's life, the least that it held. It starts zeroed. */
#pragma once

#include "analyze/trend.h"
#include "dumper/journal.h"

struct track_span {
    struct journal_span time;
    size_t count; /* tracks that came later held nothing */
    float *floors;
};

struct tracks {
    struct map by_context; /* one more than the track */
    VECTOR(uint32_t) contexts;
    VECTOR(uint64_t) bytes; /* of the point that is being taken */
    VECTOR(struct track_span) spans;
};

/* A point is taken by counting what each stack holds, and then closing it. */
void tracks_count(struct tracks *tracks, uint32_t context, uint64_t bytes);
void tracks_close_point(struct tracks *tracks, int64_t time);

/* Fills in the evidence's floors. False if there was no room to follow this stack. */
bool tracks_read(const struct tracks *tracks, uint32_t context, struct trend_evidence *evidence);

void tracks_save(const struct tracks *tracks, struct journal *journal);
void tracks_restore(struct tracks *tracks, const struct journal *journal);

/* Leaves it empty. */
void tracks_free(struct tracks *tracks);
