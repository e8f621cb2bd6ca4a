/* Gives up the right to open a file or to write a byte to one. The ledger must still grow, to hold
 * the 100,000 blocks of 16 bytes in hold_blocks. */
#include "hazard.h"
#include <sys/resource.h>

NOIPA static void hold_blocks(void)
{
    for (int i = 0; i < 100000; i++)
        CHECK(opaque(malloc(16)) != NULL);
}

int main(void)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}) == 0);
    hold_blocks();
    hazard_marker();
    return hazard_ok();
}
