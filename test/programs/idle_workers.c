/* idle_workers [COUNT [BLOCKS]]: a pre-fork server whose workers each hold a little memory, and
 * wait. It prints "ready PID" once all are set up, then how many it could fork. All end with the
 * input. */
#include "program.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_BLOCKS = 20000, BLOCK_SIZE = 48 };

static void *volatile kept[MAX_BLOCKS];

SITE static void worker_setup(long blocks)
{
    for (long i = 0; i < blocks && i < MAX_BLOCKS; i++)
        kept[i] = malloc(BLOCK_SIZE);
}

static void wait_for_end(int fd)
{
    char byte;
    for (ssize_t size; (size = read(fd, &byte, 1)) > 0 || (size < 0 && errno == EINTR);)
        continue;
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 300;
    long blocks = argc > 2 ? strtol(argv[2], NULL, 10) : MAX_BLOCKS;
    int setting_up[2];
    if (pipe(setting_up) != 0)
        return 1;
    long forked = 0;
    for (pid_t child; forked < count && (child = fork()) >= 0; forked++) {
        if (child == 0) {
            worker_setup(blocks);
            close(setting_up[1]);
            wait_for_end(STDIN_FILENO);
            _exit(0);
        }
    }
    close(setting_up[1]);
    wait_for_end(setting_up[0]);
    dprintf(STDOUT_FILENO, "ready %d\n%ld\n", getpid(), forked);
    wait_for_end(STDIN_FILENO);
    while (wait(NULL) > 0)
        continue;
}
