/* A list of as many blocks as its argument says, in shuffled order; 64 sparse gigabytes with
 * one pointer in them; and a table that, stripped, is a thousand holders. */
#include "program.h"

#include <stdlib.h>
#include <sys/mman.h>

void *chain;
void *table[1000];

SITE static void make_chain(size_t count)
{
    void **blocks = calloc(count, sizeof *blocks);
    for (size_t i = 0; i < count; i++) {
        size_t other = (size_t)random() % (i + 1);
        blocks[i] = blocks[other];
        blocks[other] = calloc(1, 32);
    }
    for (size_t i = 0; i < count; i++) {
        *(void **)blocks[i] = chain;
        chain = blocks[i];
    }
    free(blocks);
}

SITE static void fill_sparse(void)
{
    size_t size = (size_t)64 << 30;
    void **sparse = mmap(NULL, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    sparse[size / sizeof *sparse / 2] = calloc(1, 500);
    mprotect(sparse, size, PROT_READ);
}

int main(int count, char **arguments)
{
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        table[i] = calloc(1, 1000 + i);
    fill_sparse();
    make_chain(strtoul(arguments[count - 1], NULL, 10));
    return 0;
}
