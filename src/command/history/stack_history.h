/* The history of every stack that has held memory, however little: for each of a few dozen spans of
 * the host's life, the minimum of its live bytes. A struct history owns it.
 *
 * It forgets a stack that holds nothing if that loses no evidence, or if the table is crowded. */
#pragma once

#include "command/history/journal.h"
#include "command/history/sparse_floats.h"
#include "command/history/trend.h"
#include "command/util/numbering.h"
#include "common/ledger/stack_reader.h"

struct stack_span {
    struct journal_span time;
    struct sparse_floats minima; /* most stacks hold nothing at some point of a span */
};

/* Zeroed memory is an empty one. */
struct stack_history {
    struct numbering
        by_context;            /* one more than the stack's index in the vectors and in `minima` */
    VECTOR(uint32_t) contexts; /* with STACK_HISTORY_GAP */
    VECTOR(uint32_t) stamps;   /* 0 stands for any */
    VECTOR(uint64_t) bytes;    /* of the point that is being taken */
    VECTOR(struct stack_span) spans;
    size_t count_to_tidy_at;
    bool is_full;  /* a stack found no room in the point that is being taken */
    bool was_full; /* the same for the point before */
};

/* The stack may have held memory at a time when there was no room to follow it. */
#define STACK_HISTORY_GAP (1U << LEDGER_INDEX_BITS)

/* To take a point, count what each stack holds, and then end the point. */
void stack_history_count(struct stack_history *stacks, struct stack_id stack, uint64_t bytes);
void stack_history_end_point(struct stack_history *stacks, int64_t time);

/* Fills in the evidence's minima. False if there was no room to follow this stack. */
bool stack_history_read(const struct stack_history *stacks, struct stack_id stack,
                        struct trend_evidence *evidence);

void stack_history_save(const struct stack_history *stacks, struct journal *journal);
void stack_history_restore(struct stack_history *stacks, const struct journal *journal);

/* Leaves it empty. */
void stack_history_free(struct stack_history *stacks);

/* Adds a point in which each stack holds what it held in the latest. */
void stack_history_repeat(struct stack_history *stacks, int64_t time);
