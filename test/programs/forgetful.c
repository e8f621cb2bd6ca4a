/* A cache of a fixed size that fails to free one in ten of what it evicts; and a late burst. */
#include "program.h"

#include <stdlib.h>
#include <unistd.h>

static void *volatile cache[4000];

SITE static void *make_entry(void)
{
    return keep(malloc(1000));
}

SITE static void burst(void)
{
    keep(malloc(1000000));
}

int main(void)
{
    for (int step = 0; step < 4000 + 3000; step++) {
        if (step % 10 != 0)
            free(cache[step % 4000]);
        cache[step % 4000] = make_entry();
        if (step >= 4000)
            usleep(600);
    }
    burst();
    return 0;
}
