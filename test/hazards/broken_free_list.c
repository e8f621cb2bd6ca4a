/* Writes into a block that it has freed, and gets away with it, as it never allocates that size
 * again. A walk of the allocator's lists at exit must not turn that into a crash. */
#include "hazard.h"

enum { COUNT = 20, SIZE = 40 };

int main(void)
{
    hazard_marker();
    void *blocks[COUNT];
    for (int i = 0; i < COUNT; i++)
        blocks[i] = opaque(malloc(SIZE));
    void *stale = opaque(blocks[COUNT - 1]);
    for (int i = 0; i < COUNT; i++)
        free(blocks[i]);
    opaque(memset(stale, 0x41, SIZE)); // NOLINT(clang-analyzer-unix.Malloc)
    return hazard_ok();
}
