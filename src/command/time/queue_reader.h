/* Reads the queue of a host's ledger, which is untrusted. For one thread at a time. */
#pragma once

#include "common/ledger/reader.h"

struct queue_reader {
    struct ledger_queue *queue;
    struct queue_thread *threads; /* NULL if the host has no queue */
    char *bytes;
    uint64_t size;
    uint64_t tail;
    uint64_t end; /* of this pass */
    char *copy;
    uint64_t damaged; /* times that what it held had to be thrown away */
};

void queue_reader_open(struct queue_reader *ring, const struct reader *host);
void queue_reader_close(struct queue_reader *ring);

/* Begins a pass over what the ring holds now. Returns how many bytes that is. */
uint64_t queue_reader_begin_pass(struct queue_reader *ring);

/* A copy of the pass's next record, which lasts until the next call; or NULL. Its sizes fit. */
const struct queue_record *queue_reader_next(struct queue_reader *ring);

/* The labels of the thread that has this id in the host. `place` remembers where they were. */
uint32_t queue_reader_labels_of(const struct queue_reader *ring, uint32_t id, uint32_t *place);
