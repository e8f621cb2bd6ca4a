/* Does what each of its arguments says. A word that starts a program takes the next as its name. */
#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;
static void *volatile *volatile holder;

// NOLINTNEXTLINE(bugprone-reserved-identifier)
const char *__lsan_default_suppressions(void)
{
    return getenv("KNOWN_LEAKS");
}

SITE static void lose(size_t size)
{
    keep(malloc(size));
}

SITE static void hold(size_t size)
{
    kept = malloc(size); // NOLINT(clang-analyzer-optin.portability.UnixAPI)
}

/* Leaves the only pointer to a new block in the holder, which is older. */
SITE static void attach(void)
{
    holder[8] = malloc(40000);
}

SITE static void wipe_stack(void)
{
    char room[8192];
    memset(keep(room), 0, sizeof room);
    keep(room);
}

static void start(const char *how, char *program)
{
    char *arguments[] = {program, NULL};
    pid_t child;
    if (strcmp(how, "execv") == 0 && (execv(program, arguments) != -1 || errno != EACCES))
        abort();
    if (strcmp(how, "execlp") == 0)
        execlp(program, program, (char *)NULL);
    if (strcmp(how, "fexecve") == 0)
        fexecve(open(program, O_RDONLY), arguments, environ);
    if (strcmp(how, "posix_spawn") == 0)
        posix_spawn(&child, program, NULL, NULL, arguments, environ);
    if (strcmp(how, "posix_spawnp") == 0)
        posix_spawnp(&child, program, NULL, NULL, arguments, environ);
    if (strcmp(how, "system") == 0 && system(program) != 0)
        abort();
    if (strcmp(how, "popen") == 0)
        pclose(popen(program, "r"));
    wait(NULL);
}

int main(int argc, char **argv)
{
    holder = calloc(16, sizeof *holder);
    for (int i = 1; i < argc; i++) {
        wipe_stack();
        if (strcmp(argv[i], "lose") == 0) {
            lose(1000);
        } else if (strcmp(argv[i], "empty") == 0) {
            hold(0);
            for (int j = 0; j < 100000; j++)
                lose(0);
        } else if (strcmp(argv[i], "hold") == 0) {
            hold(strtoul(argv[++i], NULL, 10));
        } else if (strcmp(argv[i], "attach") == 0) {
            attach();
        } else if (strcmp(argv[i], "release") == 0) {
            free((void *)holder);
        } else if (strcmp(argv[i], "unload") == 0) {
            unsetenv("LD_PRELOAD");
        } else if (strcmp(argv[i], "setuid") == 0) {
            if (setuid(65534) != 0)
                abort();
        } else if (strcmp(argv[i], "chroot") == 0) {
            if (chroot(argv[++i]) != 0)
                abort();
        } else if (strcmp(argv[i], "offline") == 0) {
            if (unshare(CLONE_NEWNET) != 0)
                abort();
        } else if (strcmp(argv[i], "fork") == 0) {
            if (fork() != 0)
                return wait(NULL) < 0;
        } else {
            start(argv[i], argv[i + 1]);
            i++;
        }
    }
    wipe_stack();
    return 0;
}
