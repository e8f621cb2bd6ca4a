/* Fills its ledger a little, overwrites seeded random words of it, and is killed. */
#include "program.h"

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first words of a segment are those in use. The magic and version are spared. */
enum { SPARED_WORDS = 3, USED_WORDS = 400, SEGMENTS = 64 };

SITE static void descend(int depth)
{
    keep(malloc(100));
    if (depth > 0)
        descend(depth - 1);
}

int main(int argc, char **argv)
{
    srandom((unsigned)strtoul(argv[argc - 1], NULL, 10));
    descend(30);
    uint32_t *segments[SEGMENTS];
    size_t count = 0;
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps != NULL && count < SEGMENTS && fgets(line, sizeof line, maps) != NULL)
        if (strstr(line, " rw-s ") != NULL && strstr(line, "memfd:heapledger") != NULL)
            segments[count++] = (uint32_t *)strtoul(line, NULL, 16);
    for (size_t i = 0; i < 30 * count; i++)
        segments[i % count][SPARED_WORDS + random() % USED_WORDS] =
            (uint32_t)random() * 2 >> random() % 32;
    return raise(SIGKILL);
}
