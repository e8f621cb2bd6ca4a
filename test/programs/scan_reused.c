/* Loses 50,000 blocks of 48 bytes, which have all been through the allocator's caches before. */
#include "program.h"

#include <stdlib.h>

enum { BLOCKS = 50000 };

static void *volatile blocks[BLOCKS];

int main(void)
{
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = malloc(48);
    for (size_t i = 0; i < BLOCKS; i++) {
        free(blocks[i]);
        blocks[i] = NULL;
    }
    for (size_t i = 0; i < BLOCKS; i++)
        keep(calloc(1, 48));
    return 0;
}
