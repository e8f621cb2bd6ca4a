/* A forked child makes and frees half a million blocks, ten times. Then it prints its id, and waits
 * for the end of its input. */
#include "program.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCKS = 500000, ROUNDS = 10, SIZE = 32 };

static void *blocks[BLOCKS];

int main(void)
{
    if (fork() != 0)
        return wait(NULL) < 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < BLOCKS; i++)
            blocks[i] = keep(malloc(SIZE));
        for (int i = 0; i < BLOCKS; i++)
            free(blocks[i]);
    }
    printf("%d\n", getpid());
    return fflush(stdout) != 0 || getchar() != EOF;
}
