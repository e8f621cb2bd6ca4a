/* The history of every stack that has held memory, however little: for each of a few dozen spans of
 * the host's life, the least that it held. It starts zeroed. */
#pragma once

#include "command/history/journal.h"
#include "command/history/trend.h"

struct track_span {
    struct journal_span time;
    size_t count; /* tracks that came later held nothing */
    float *floors;
};

struct stack_history {
    struct map by_context; /* one more than the track */
    VECTOR(uint32_t) contexts;
    VECTOR(uint64_t) bytes; /* of the point that is being taken */
    VECTOR(struct track_span) spans;
};

/* A point is taken by counting what each stack holds, and then closing it. */
void stack_history_count(struct stack_history *tracks, uint32_t context, uint64_t bytes);
void stack_history_close_point(struct stack_history *tracks, int64_t time);

/* Fills in the evidence's floors. False if there was no room to follow this stack. */
bool stack_history_read(const struct stack_history *tracks, uint32_t context,
                        struct trend_evidence *evidence);

void stack_history_save(const struct stack_history *tracks, struct journal *journal);
void stack_history_restore(struct stack_history *tracks, const struct journal *journal);

/* Leaves it empty. */
void stack_history_free(struct stack_history *tracks);
