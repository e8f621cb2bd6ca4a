/* Makes 6 blocks of 71,500 bytes in all, frees 4, holds one of 500 and loses one of 70,000. */
#include "program.h"

#include <malloc.h>
#include <stdlib.h>

void plugin_run(void);

static void *volatile held;

SITE void plugin_run(void)
{
    void *aligned;
    if (posix_memalign(&aligned, 64, 100) != 0 || malloc_usable_size(aligned) < 100)
        abort();
    free(aligned);
    free(keep(calloc(2, 100)));
    free(keep(aligned_alloc(4, 300)));
    held = realloc(keep(malloc(400)), 500);
    keep(malloc(70000));
}
