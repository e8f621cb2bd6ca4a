/* A bounded history of a host's live bytes, in all and at its largest sites. The dumper takes it
 * from snapshots of its own, so it costs the hooks nothing. */
#pragma once

#include "command/history/ages.h"
#include "command/history/journal.h"
#include "command/history/stack_history.h"
#include "command/symbol/host_code.h"

enum { HISTORY_POINTS = 200, HISTORY_SITES = 24 };

struct history_point {
    int64_t time;
    int64_t total;
    size_t count;
    struct share shares[HISTORY_SITES]; /* of origins, not stacks */
};

typedef VECTOR(uint32_t) index_list;

struct history {
    VECTOR(struct history_point) points;
    uint64_t started; /* this and `due` are on the monotonic clock */
    uint64_t due;
    uint32_t round;
    struct stack_history tracks;
    struct ages ages;

    /* An origin is the frames from a leaf up to its first caller that is no wrapper. Many stacks
     * share one, so a few origins hold most of a heap. */
    struct interner origins;
    index_list context_of_origin; /* one that leads to it */
    index_list origin_of_site;    /* one more than the index; 0 until it is needed */
    index_list kind_of_frame;
    VECTOR(uint64_t) bytes_of_site; /* all 0 between points */
    VECTOR(int64_t) bytes;          /* by origin; all 0 between points */
    struct host_code *code;
};

void history_init(struct history *history, struct host_code *code);

/* Adds a point, and sets when the next is due. */
void history_observe(struct history *history, struct reader *reader);

/* The number of a stack's origin. */
uint32_t history_origin_of(struct history *history, uint32_t context);

/* Forgets an earlier round than the reader's. */
void history_follow_round(struct history *history);

/* Gives its points to the profile of a later snapshot, and one more from what that has counted. */
void history_count(struct history *history, uint32_t site, uint64_t bytes);
void history_add_to(struct history *history, struct profile *profile);

/* Only its points. */
void history_add_past_to(const struct history *history, struct profile *profile);

/* Its points, with contexts for origins; and back again, once the reader is refreshed. */
void history_save(const struct history *history, struct journal *journal);
void history_restore(struct history *history, const struct journal *journal);

void history_free(struct history *history);
