/* Overwrites its arguments and environment, as programs that retitle themselves do, then wipes the
 * environment and forks. Both processes' profiles must keep their name and folder. */
#include "hazard.h"
#include <sys/wait.h>

int main(int argc, char **argv)
{
    (void)argc;
    memset(argv[0], 'x', strlen(argv[0]));
    for (char **entry = environ; *entry != NULL; entry++)
        memset(*entry, 'x', strlen(*entry));
    CHECK(setenv("ADDED", "1", 1) == 0 && getenv("ADDED") != NULL);
    CHECK(clearenv() == 0);
    pid_t child = fork();
    churn(10);
    if (child == 0)
        return 0;
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    hazard_marker();
    return hazard_ok();
}
