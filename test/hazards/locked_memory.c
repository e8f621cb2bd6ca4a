/* Locks all its memory within the usual limit of 8 MiB, and holds 80,000 small blocks. Their
 * records would not fit in the limit, so they must not be locked. */
#include "hazard.h"
#include <sys/mman.h>
#include <sys/resource.h>

enum { LIMIT = 8 << 20 };

static long locked_bytes(void)
{
    char line[256];
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(file != NULL);
    while (fgets(line, sizeof line, file) != NULL && strncmp(line, "VmLck:", 6) != 0)
        continue;
    fclose(file);
    return strtol(line + 6, NULL, 10) * 1024;
}

NOIPA static void hold_blocks(void)
{
    for (int i = 0; i < 80000; i++)
        CHECK(opaque(malloc(16)) != NULL);
}

int main(void)
{
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){LIMIT, LIMIT}) == 0);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    hold_blocks();
    hazard_marker();
    CHECK(locked_bytes() <= LIMIT);
    return hazard_ok();
}
