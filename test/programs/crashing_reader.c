/* Preloaded into a dumper, this makes it crash whenever it publishes a profile of `doomed`. For
 * one of `hanging` it waits, and a later dumper that finds the file `mended` does not. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int linkat(int fromfd, const char *from, int tofd, const char *to, int flags)
{
    if (strstr(to, ".doomed.") != NULL)
        raise(SIGSEGV);
    const char *name = strstr(to, "heap.hanging.");
    char mended[PATH_MAX];
    if (name != NULL && snprintf(mended, sizeof mended, "%.*smended", (int)(name - to), to) > 0 &&
        access(mended, F_OK) != 0)
        pause();
    return (int)syscall(SYS_linkat, fromfd, from, tofd, to, flags);
}
