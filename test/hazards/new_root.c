/* Changes its root to an empty folder, then forks. Profiles must still be written outside, with
 * names. It needs the right to call chroot. */
#include "hazard.h"
#include <sys/stat.h>
#include <sys/wait.h>

NOIPA static void in_jail(void)
{
    opaque(malloc(100));
}

int main(void)
{
    CHECK(mkdir("jail", 0700) == 0 && chroot("jail") == 0 && chdir("/") == 0);
    pid_t child = fork();
    in_jail();
    if (child == 0)
        return 0;
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    hazard_marker();
    return hazard_ok();
}
