/* The writers' side of ledger/queue.h. All but the first are safe in any signal handler. */
#pragma once

#include "common/ledger/time_queue.h"

#include <stddef.h>

/* Gives a new ledger its queue, if the options ask for time. */
void queue_create(void);

/* Room for a record and `more` bytes after it; or NULL, which is counted. */
struct queue_record *queue_reserve(size_t more);

static inline void queue_commit(struct queue_record *record, enum queue_kind kind)
{
    RELEASE(&record->kind, kind);
}

void queue_count_loss(enum queue_loss cause, uint64_t count);
