/* Sites that grow and sites that only look so, side by side. It takes the length of its run in
 * steps of 2 ms and a factor for its sizes. */
#include "program.h"

#include <stdlib.h>
#include <time.h>

enum { SLOTS = 400 };

static size_t scale;

#define MAKER(name)                                                                                \
    SITE static void *name(size_t size)                                                            \
    {                                                                                              \
        return keep(malloc(size * scale));                                                         \
    }

MAKER(startup_table)
MAKER(fifo_cache)
MAKER(random_cache)
MAKER(filling_table)
MAKER(saturating_table)
MAKER(sawtooth)
MAKER(kept_burst)
MAKER(freed_burst)
MAKER(noisy_queue)
MAKER(slow_leak)
MAKER(fast_leak)
MAKER(late_leak)
MAKER(leaky_requests)
MAKER(spread_leak)

SITE static void *growing_buffer(void *buffer, size_t size)
{
    return realloc(buffer, size * scale);
}

SITE static void *doubling_buffer(void *buffer, size_t size)
{
    return realloc(buffer, size * scale);
}

/* Each path has a stack of its own. */
SITE static void wander(unsigned path, int depth)
{
    if (depth == 0)
        spread_leak(64);
    else if (path % 2)
        wander(path / 2, depth - 1);
    else
        keep(&path), wander(path / 2, depth - 1), keep(&depth);
}

static void replace(void **slot, void *block)
{
    free(*slot);
    *slot = block;
}

/* Gives the list this many blocks. */
static void resize(void **list, long *count, long wanted, void *(*make)(size_t))
{
    while (*count < wanted)
        list[(*count)++] = make(1000);
    while (*count > wanted)
        free(list[--*count]);
}

static void run_caches(long step, long length)
{
    static void *fifo[SLOTS], *chance[SLOTS], *saturating[SLOTS];
    static void *teeth[SLOTS], *burst[SLOTS], *queue[SLOTS];
    static long tooth_count, burst_count, queue_count;
    long turn = step * SLOTS * 5 / length;
    for (int i = 0; i < 2; i++)
        replace(&chance[random() % SLOTS], random_cache(500 + (size_t)random() % 1000));
    for (long i = turn; i < (step + 1) * SLOTS * 5 / length; i++) {
        replace(&fifo[i % SLOTS], fifo_cache(1000));
        void **slot = &saturating[random() % SLOTS];
        *slot = *slot != NULL ? *slot : saturating_table(1000);
    }
    if (step < length * 6 / 10)
        filling_table(300);
    if (step >= length / 2 && step < length * 55 / 100)
        kept_burst(2000);
    resize(teeth, &tooth_count, step * SLOTS * 39 / 10 / length % SLOTS, sawtooth);
    resize(burst, &burst_count, step > length * 3 / 10 && step < length * 4 / 10 ? SLOTS : 1,
           freed_burst);
    resize(queue, &queue_count, 100 + random() % 200, noisy_queue);
}

static void run_leaks(long step, long length)
{
    static void *linear, *doubling, *requests[SLOTS];
    static long capacity, request_count;
    fast_leak(400);
    if (step % (length / 40) == 0)
        slow_leak(24);
    if (step > length / 2)
        late_leak(100);
    resize(requests, &request_count, 1 + random() % 200, leaky_requests);
    if (step % 16 == 0)
        request_count--;
    linear = growing_buffer(linear, (size_t)(step + 1) * 100);
    if (step * 5 >= capacity * length / 1024) {
        capacity = capacity * 2 + !capacity;
        doubling = doubling_buffer(doubling, (size_t)capacity * 16);
    }
    if (step % 8 == 0)
        wander((unsigned)step / 8, 12);
}

int main(int argc, char **argv)
{
    long length = strtol(argv[argc - 2], NULL, 10);
    scale = strtoul(argv[argc - 1], NULL, 10);
    for (int i = 0; i < 5000; i++)
        startup_table(2000);
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (long step = 0;; step++) {
        run_caches(step, length);
        run_leaks(step, length);
        if (step == length)
            return 0;
        due.tv_nsec += 2000000;
        due.tv_sec += due.tv_nsec / 1000000000;
        due.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
}
