/* Preloaded into a dumper, this makes it crash whenever it publishes a profile of `doomed`. */
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int linkat(int fromfd, const char *from, int tofd, const char *to, int flags)
{
    if (strstr(to, ".doomed.") != NULL)
        raise(SIGSEGV);
    return (int)syscall(SYS_linkat, fromfd, from, tofd, to, flags);
}
