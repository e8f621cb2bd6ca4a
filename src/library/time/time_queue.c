#include "library/time/time_queue.h"

#include "library/record/host.h"
#include "library/record/warn.h"

#include <sys/prctl.h>

#define RING_PER_CPU (512 * KIB)
#define SMALLEST_RING (256 * KIB)
#define USUAL_RING MIB
#define LARGEST_RING (32 * MIB)

static uint64_t ring_size(void)
{
    uint64_t cpus[16] = {0};
    uint64_t wanted = 0;
    OS_CALL(sched_getaffinity, 0, sizeof cpus, cpus);
    for (size_t i = 0; i < COUNT_OF(cpus); i++)
        wanted += (uint64_t)__builtin_popcountll(cpus[i]) * RING_PER_CPU;
    wanted = host.options.events & (EVENTS_CPU | EVENTS_WALL)
                 ? MIN(MAX(wanted, USUAL_RING), LARGEST_RING)
                 : 0;
    uint64_t size = SMALLEST_RING;
    while (size < wanted && size < MIN(host.options.max_memory, host.ledger.file_size / 2) / 8)
        size *= 2;
    return size;
}

void queue_create(void)
{
    if (!(host.options.events & EVENTS_OF_TIME))
        return;
    struct ledger_queue *queue = &host.ledger.view.header->queue;
    uint64_t size = ring_size();
    uint64_t offset;
    struct queue_thread *threads =
        ledger_add_region(&host.ledger, QUEUE_THREADS * sizeof *threads + size, &offset);
    if (threads == NULL) {
        WARN_ONCE(WARNING_TIME, "the ledger has no room for time samples, so there will be none");
        return;
    }
    gate.ring_size = queue->size = size;
    gate.queue_threads = threads;
    RELEASE(&queue->offset, offset);
}

void queue_count_loss(enum queue_loss cause, uint64_t count)
{
    atomic_fetch_add(&gate.header->queue.losses[cause], count);
}

static struct queue_record *record_at(uint64_t position)
{
    return (void *)((char *)(gate.queue_threads + QUEUE_THREADS) +
                    (position & (gate.ring_size - 1) & ~(uint64_t)7));
}

struct queue_record *queue_reserve(size_t more)
{
    struct ledger_queue *queue = &gate.header->queue;
    uint64_t size = ROUND_UP(sizeof(struct queue_record) + more, sizeof(uint64_t));
    uint64_t head = LOAD(&queue->head);
    uint64_t padding;
    do {
        uint64_t left = gate.ring_size - head % gate.ring_size;
        padding = left < size ? left : 0;
        /* Signed, as the reader may have passed the head that we saw. */
        if ((int64_t)(head + padding + size - ACQUIRE(&queue->tail)) > (int64_t)gate.ring_size) {
            queue_count_loss(QUEUE_FULL, 1);
            return NULL;
        }
    } while (!atomic_compare_exchange_weak(&queue->head, &head, head + padding + size));
    if (padding != 0) {
        STORE(&record_at(head)->size, (uint32_t)padding);
        queue_commit(record_at(head), QUEUE_PADDING);
    }
    struct queue_record *record = record_at(head + padding);
    STORE(&record->size, (uint32_t)size);
    OS_CALL(prctl, PR_GET_NAME, record->name);
    return record;
}
