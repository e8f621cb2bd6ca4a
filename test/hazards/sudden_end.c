/* Ends in the way that its argument names, by default quick_exit. The status must be the usual one,
 * and the final profile must be written. */
#include "hazard.h"
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static void last_words(void)
{
    hazard_marker();
    hazard_ok();
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        CHECK(at_quick_exit(last_words) == 0);
        quick_exit(0);
    }
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    last_words();
    if (strcmp(argv[1], "abort") == 0)
        abort();
    if (strcmp(argv[1], "crash") == 0)
        *(volatile int *)opaque(NULL) = 1; // NOLINT(clang-analyzer-core.NullDereference)
    if (strcmp(argv[1], "kill") == 0)
        raise(SIGKILL);
    if (strcmp(argv[1], "system_call") == 0)
        syscall(SYS_exit_group, 7);
    _Exit(9);
}
