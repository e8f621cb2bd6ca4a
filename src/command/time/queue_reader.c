#include "command/time/queue_reader.h"

#include "command/util/memory.h"

#include <string.h>
#include <sys/mman.h>

#define THREADS_SIZE (QUEUE_THREADS * sizeof(struct queue_thread))
#define STACK_AT (sizeof(struct queue_record) + sizeof(struct queue_stack))
#define LONGEST_RECORD (STACK_AT + QUEUE_LONGEST_STACK)

void queue_reader_open(struct queue_reader *ring, const struct reader *host)
{
    struct ledger_queue *queue = &host->view.header->queue;
    *ring = (struct queue_reader){.queue = queue};
    uint64_t offset = ACQUIRE(&queue->offset);
    uint64_t size = UNTRUSTED(queue->size);
    if (offset < LEDGER_HEADER_SIZE || offset > host->file_size || size < OS_PAGE || size > GIB ||
        (size & (size - 1)) != 0 || THREADS_SIZE + size > host->file_size - offset)
        return;
    char *mapping = mmap(NULL, THREADS_SIZE + size, PROT_READ | PROT_WRITE, MAP_SHARED, host->fd,
                         (off_t)offset);
    if (mapping == MAP_FAILED)
        return;
    ring->threads = (struct queue_thread *)mapping;
    ring->bytes = mapping + THREADS_SIZE;
    ring->size = size;
    ring->copy = NEW(char, LONGEST_RECORD);
}

void queue_reader_close(struct queue_reader *ring)
{
    if (ring->threads != NULL)
        munmap(ring->threads, THREADS_SIZE + ring->size);
    free(ring->copy);
}

static void discard_all(struct queue_reader *ring)
{
    memset(ring->bytes, 0, ring->size);
    ring->damaged++;
    ring->end = ring->tail = ACQUIRE(&ring->queue->head) & ~(uint64_t)7;
    RELEASE(&ring->queue->tail, ring->tail);
}

uint64_t queue_reader_begin_pass(struct queue_reader *ring)
{
    if (ring->threads == NULL)
        return 0;
    ring->end = ACQUIRE(&ring->queue->head) & ~(uint64_t)7;
    if (ring->end - ring->tail > ring->size)
        discard_all(ring);
    return ring->end - ring->tail;
}

static bool is_whole(const struct queue_record *record, uint32_t kind, uint32_t size)
{
    const struct queue_stack *stack = (const struct queue_stack *)(record + 1);
    return LOAD(&record->kind) == kind &&
           (kind == QUEUE_LOCK
                ? size >= sizeof *record
                : kind == QUEUE_CPU && size >= STACK_AT && stack->size <= size - STACK_AT);
}

const struct queue_record *queue_reader_next(struct queue_reader *ring)
{
    while (ring->tail != ring->end) {
        uint64_t offset = ring->tail % ring->size;
        struct queue_record *record = (struct queue_record *)(ring->bytes + offset);
        uint32_t kind = ACQUIRE(&record->kind);
        uint32_t size = LOAD(&record->size);
        if (kind == QUEUE_UNFINISHED)
            return NULL;
        if (size == 0 || size % sizeof(uint64_t) != 0 || size > LONGEST_RECORD ||
            size > MIN(ring->size - offset, ring->end - ring->tail)) {
            discard_all(ring);
            return NULL;
        }
        memcpy(ring->copy, record, size);
        memset(record, 0, size);
        RELEASE(&ring->queue->tail, ring->tail += size);
        if (is_whole((struct queue_record *)ring->copy, kind, size))
            return (struct queue_record *)ring->copy;
        ring->damaged += kind != QUEUE_PADDING;
    }
    return NULL;
}

uint32_t queue_reader_labels_of(const struct queue_reader *ring, uint32_t id, uint32_t *place)
{
    uint32_t count = ring->threads != NULL ? LOAD(&ring->queue->thread_count) : 0;
    count = MIN(count, (uint32_t)QUEUE_THREADS);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t at = (*place + i) % count;
        if (ACQUIRE(&ring->threads[at].id) == id)
            return LOAD(&ring->threads[*place = at].labels);
    }
    return 0;
}
