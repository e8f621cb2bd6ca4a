/* For its first line of input, cuts itself off from the network and from /proc. It answers each
 * line, and keeps 1,000 bytes for it. */
#include "program.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static SITE void hold(void)
{
    keep(malloc(1000));
}

int main(void)
{
    char line[16];
    for (int lines = 0; fgets(line, sizeof line, stdin) != NULL; lines++) {
        if (lines == 0 && (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0 || chroot(".") != 0))
            return 1;
        hold();
        if (puts("done") < 0 || fflush(stdout) != 0)
            return 1;
    }
    return 0;
}
