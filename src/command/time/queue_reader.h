/* Reads the ring in which a host queues its time samples: see time_queue.h. Its content is
 * untrusted. For one thread at a time. */
#pragma once

#include "common/ledger/reader.h"

struct queue_reader {
    struct ledger_queue *queue;
    struct queue_thread *threads; /* NULL if the host has no queue */
    char *bytes;
    uint64_t size;
    uint64_t tail;
    uint64_t end; /* where this pass ends */
    char *copy;
    size_t room;      /* of the copy */
    uint64_t damaged; /* how often records were invalid and were thrown away */
};

void queue_reader_open(struct queue_reader *reader, const struct reader *host);
void queue_reader_close(struct queue_reader *reader);

/* Begins a pass over what the ring holds now. Returns how many bytes that is. */
uint64_t queue_reader_begin_pass(struct queue_reader *reader);

/* A copy of the pass's next record, valid until the next call; or NULL. The sizes in it have been
 * checked. */
const struct queue_record *queue_reader_next(struct queue_reader *reader);

/* The labels of the thread that has this id in the host. `hint` keeps the slot where it was found,
 * where the next search starts. */
uint32_t queue_reader_labels_of(const struct queue_reader *reader, uint32_t id, uint32_t *hint);
