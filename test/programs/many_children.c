/* A server with a process for each connection. For each line `COUNT STACKS STAY` of its input, it
 * forks COUNT children, and answers when they have ended, or if they STAY, have allocated. Each
 * child has its own thread name, loses 1,000 bytes in `lose`, and allocates and frees 10 bytes
 * under each of STACKS stacks that no other child has. */
#include "stack_paths.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEPTH = 20, AT_ONCE = 4 };

SITE static void allocate(void *unused)
{
    (void)unused;
    free(keep(malloc(10)));
}

SITE static void lose(void)
{
    keep(malloc(1000));
}

SITE static void wipe_stack(void)
{
    char dead[16384];
    memset(dead, 0, sizeof dead);
    keep(dead);
}

static void serve(unsigned number, unsigned stacks)
{
    char name[16];
    snprintf(name, sizeof name, "child %u", number);
    prctl(PR_SET_NAME, name);
    lose();
    for (unsigned i = 0; i < stacks; i++)
        descend((uint64_t)(number * stacks + i) * 2654435761U, DEPTH, allocate, NULL);
    wipe_stack();
}

int main(void)
{
    int ready[2];
    int end[2];
    if (pipe(ready) != 0 || pipe(end) != 0)
        return 1;
    char line[64];
    for (unsigned number = 0; fgets(line, sizeof line, stdin) != NULL;) {
        char *rest = line;
        long count = strtol(rest, &rest, 10);
        unsigned stacks = (unsigned)strtol(rest, &rest, 10);
        long stays = strtol(rest, &rest, 10);
        for (long i = 0; i < count + AT_ONCE; i++) {
            if (i < count && (number++, fork() == 0)) {
                serve(number, stacks);
                close(end[1]);
                _exit(stays && (write(ready[1], "", 1) != 1 || read(end[0], line, 1) != 0));
            }
            if (i >= AT_ONCE && (stays ? read(ready[0], line, 1) : wait(NULL)) <= 0)
                return 1;
        }
        dprintf(STDOUT_FILENO, "done\n");
    }
    close(end[1]);
    while (wait(NULL) > 0) {
    }
    return 0;
}
