/* The heap stays at 1,600 blocks of 4,000 bytes while they are replaced many times. An argument
 * adds that many blocks for a moment, and leaves the heap empty at the end. */
#include "program.h"

#include <stdlib.h>

enum { BLOCKS = 1600, SIZE = 4000, ROUNDS = 100 };

static void *blocks[BLOCKS];
static void *extra[BLOCKS];

SITE static void replace(void)
{
    for (int i = 0; i < BLOCKS * ROUNDS; i++) {
        free(blocks[i % BLOCKS]);
        blocks[i % BLOCKS] = keep(malloc(SIZE));
    }
}

SITE static void spike(long count)
{
    for (long i = 0; i < count; i++)
        extra[i] = keep(malloc(SIZE));
    for (long i = 0; i < count; i++)
        free(extra[i]);
}

int main(int argc, char **argv)
{
    replace();
    if (argc > 1) {
        spike(strtol(argv[1], NULL, 10));
        for (int i = 0; i < BLOCKS; i++)
            free(blocks[i]);
    }
    return 0;
}
