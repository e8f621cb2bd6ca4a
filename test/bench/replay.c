/* Prints the nanoseconds for each event of a trace: in our table, std::map and std::unordered_map.
 */
#include "common/ledger/blocks.h"
#include "trace.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>

static uint64_t replay_in_blocks(const struct event *events, size_t count)
{
    static struct ledger ledger;
    static struct arena arena = {.budget = &ledger.budget};
    static struct blocks blocks;
    if (ledger_create(&ledger, 4 * GIB) < 0 || !blocks_init(&blocks, &ledger, &arena))
        return 0;
    struct cell_cache cache = {0};
    uint64_t freed = 0;
    for (const struct event *at = events; at != events + count; at++) {
        struct block old;
        if (at->size != TRACE_FREE)
            blocks_insert(&blocks, &cache, at->address, (struct block){.size = at->size, .site = 1},
                          &old);
        else if (blocks_remove(&blocks, &cache, at->address, &old))
            freed += old.size;
    }
    return freed;
}

int main(int argc, char **argv)
{
    static uint64_t (*const tables[])(const struct event *, size_t) = {
        replay_in_blocks, replay_in_map, replay_in_unordered_map};
    lock_single_threaded = &__libc_single_threaded;
    int fd = open(argv[argc - 1], O_RDONLY);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        return 1;
    size_t size = (size_t)file.st_size;
    size_t count = size / sizeof(struct event);
    const struct event *events = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
    uint64_t freed[COUNT_OF(tables)];
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        uint64_t start = os_now(CLOCK_MONOTONIC);
        freed[i] = tables[i](events, count);
        printf("%f\n", (double)(os_now(CLOCK_MONOTONIC) - start) / (double)count);
    }
    return freed[0] != freed[1] || freed[0] != freed[2];
}
