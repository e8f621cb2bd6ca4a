/* Builds a random heap from the seed in its argument, and prints how many bytes of it are lost.
 *
 * Blocks point to each other, and roots to blocks, in every way that a scan must follow. The
 * program knows blocks only by their disguised addresses, and works out from its own list of the
 * pointers which are reachable. Freed blocks are left full of addresses, which must hold nothing.
 */
#include "program.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BLOCKS = 6000, SLOT = 16, MAX_SLOTS = 3, AREAS = 6, AREA_SLOTS = 100, PAGE = 4096 };

static struct block {
    uintptr_t disguised;
    size_t size;
    int targets[MAX_SLOTS];
    int target_count;
    bool freed;
    bool reached;
} blocks[BLOCKS];

static char global[PAGE];
static __thread char local[PAGE];
static unsigned seed;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}

static char *address_of(int block)
{
    return (char *)~blocks[block].disguised;
}

SITE static void allocate(int first, int end)
{
    for (int i = first; i < end; i++) {
        size_t size = SLOT + below(below(100) == 0 ? 120000 : below(4) == 0 ? 2000 : 100);
        void *block = keep(malloc(size));
        memset(block, 0, size);
        blocks[i] = (struct block){.disguised = ~(uintptr_t)block, .size = size};
    }
}

static void *allocate_in_thread(void *unused)
{
    allocate(0, BLOCKS / 3);
    return unused;
}

static int any_live_block(void)
{
    for (;;) {
        int block = (int)below(BLOCKS);
        if (!blocks[block].freed)
            return block;
    }
}

/* Stores a pointer to a random block somewhere in the slot, and returns that block. */
SITE static int point(char *slot)
{
    int target = any_live_block();
    uintptr_t pointer = (uintptr_t)address_of(target);
    switch (below(4)) {
    case 0:
        pointer += below(blocks[target].size);
        break;
    case 1:
        pointer |= (1 + below(UINT16_MAX)) << 48 | below(8);
        break;
    case 2:
        for (size_t bytes = 1 + below(7); bytes > 0; bytes--)
            *slot++ = 'x';
        break;
    default:
        break;
    }
    memcpy(slot, &pointer, sizeof pointer);
    return target;
}

static void reach(int block) // NOLINT(misc-no-recursion)
{
    if (blocks[block].reached)
        return;
    blocks[block].reached = true;
    for (int i = 0; i < blocks[block].target_count; i++)
        reach(blocks[block].targets[i]);
}

static void *map_unseen(int flags)
{
    return (void *)syscall(SYS_mmap, NULL, PAGE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0L);
}

static void *reserve_and_open(void)
{
    void *area = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    mprotect(area, PAGE, PROT_READ | PROT_WRITE);
    return area;
}

SITE static void fill_and_free(int block)
{
    char *volatile *words = (char *volatile *)address_of(block);
    for (size_t i = 0; i < blocks[block].size / sizeof *words && i < 32; i++)
        words[i] = address_of((int)below(BLOCKS));
    free((void *)words);
    blocks[block].freed = true;
}

int main(int count, char **arguments)
{
    seed = (unsigned)strtoul(arguments[count - 1], NULL, 10);
    pthread_t thread;
    pthread_create(&thread, NULL, allocate_in_thread, NULL);
    pthread_join(thread, NULL);
    allocate(BLOCKS / 3, BLOCKS / 2);
    /* The allocator's own part of the break lies on both sides of ours. */
    char *areas[AREAS] = {global,
                          local,
                          sbrk(PAGE / 2),
                          map_unseen(0),
                          map_unseen(MAP_NORESERVE),
                          reserve_and_open()};
    allocate(BLOCKS / 2, BLOCKS);

    /* Whole pages become free, and so do single blocks. */
    for (int i = 0; i < BLOCKS; i++)
        if (i / 300 % 3 == 1 || below(5) == 0)
            fill_and_free(i);
    for (int i = 0; i < BLOCKS; i++) {
        struct block *block = &blocks[i];
        size_t slots = block->freed ? 0 : below(MAX_SLOTS);
        for (size_t j = 0; j < slots && (j + 1) * SLOT <= block->size; j++)
            block->targets[block->target_count++] = point(address_of(i) + j * SLOT);
    }
    for (size_t i = 0; i < AREAS; i++)
        for (size_t j = below(AREA_SLOTS / 2); j < AREA_SLOTS; j += 4)
            reach(point((char *)keep(areas[i]) + j * SLOT));

    size_t lost = 0;
    for (int i = 0; i < BLOCKS; i++)
        lost += blocks[i].freed || blocks[i].reached ? 0 : blocks[i].size;
    /* stdio would allocate a buffer, with the freed blocks' contents in it. */
    char text[32];
    return write(STDERR_FILENO, text, (size_t)snprintf(text, sizeof text, "lost %zu\n", lost)) < 0;
}
