/* Becomes a daemon in the way that its argument names, and prints its id. For each line of input it
 * then prints whether `wait` knows of any child. */
#include "program.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

SITE static void hold(size_t size)
{
    memset(keep(malloc(size)), 1, size);
}

int main(int argc, char **argv)
{
    const char *way = argc > 1 ? argv[1] : "";
    int ready[2];
    if (pipe(ready) != 0)
        return 1;
    hold(32 << 20);
    if (strcmp(way, "daemon") == 0) {
        if (daemon(1, 1) != 0)
            return 1;
    } else {
        if (fork() != 0)
            return strcmp(way, "once") == 0 ? 0 : read(ready[0], &(char){0}, 1) != 1;
        setsid();
        pid_t middle = getpid();
        if (strcmp(way, "twice") == 0) {
            if (fork() != 0)
                _exit(0);
            while (getppid() == middle)
                usleep(1000);
        }
    }
    hold(1000);
    if (write(ready[1], "", 1) != 1)
        return 1;
    printf("%d\n", getpid());
    for (char line[16]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin) != NULL;)
        printf("%d\n", waitpid(-1, NULL, WNOHANG) != -1 || errno != ECHILD);
    return 0;
}
