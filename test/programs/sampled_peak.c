/* The heap stays at 1,600 blocks of 4,000 bytes while they are replaced many times. With an
 * argument it doubles for a moment, and is empty at the end. */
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

SITE static void spike(void)
{
    for (int i = 0; i < BLOCKS; i++)
        extra[i] = keep(malloc(SIZE));
    for (int i = 0; i < BLOCKS; i++)
        free(extra[i]);
}

int main(int argc, char **argv)
{
    (void)argv;
    replace();
    if (argc > 1) {
        spike();
        for (int i = 0; i < BLOCKS; i++)
            free(blocks[i]);
    }
    return 0;
}
