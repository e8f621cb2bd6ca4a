/* Adopts orphans, as PID 1 or else as a subreaper from before it was loaded. It must find its own
 * orphan and no other child. */
#include "hazard.h"
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
    (void)argc;
    int subreaper;
    CHECK(prctl(PR_GET_CHILD_SUBREAPER, &subreaper) == 0);
    if (!subreaper && getpid() != 1) {
        /* The new program then has to start a dumper of its own. */
        CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 && unsetenv("HEAPLEDGER_TREE") == 0);
        CHECK(execv(argv[0], argv) == 0);
    }
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
    if (fork() == 0) {
        CHECK(fork() >= 0);
        churn(10);
        _exit(0);
    }
    int children = 0;
    while (wait(NULL) > 0)
        children++;
    CHECK(children == 2);
    hazard_marker();
    return hazard_ok();
}
