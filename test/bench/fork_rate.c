/* fork_rate COUNT: a server that forks for each request. */
#include "../programs/program.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 2000; i > 0; i--) {
        if (fork() == 0) {
            for (int j = 0; j < 100; j++)
                keep(malloc(100));
            _exit(0);
        }
        int status;
        if (wait(&status) < 0 || status != 0)
            return 1;
    }
    return 0;
}
