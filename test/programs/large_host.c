/* Two threads each hold 600,000 blocks of 56 bytes, and have used a megabyte of stack. It prints
 * "ready", and waits for its input to end. */
#include "program.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_barrier_t filled;

SITE static void fill(void)
{
    char stack[1 << 20];
    memset(keep(stack), 1, sizeof stack);
    keep(stack);
    for (int i = 0; i < 600000; i++)
        keep(malloc(56));
    pthread_barrier_wait(&filled);
}

static void *fill_and_stay(void *unused)
{
    fill();
    pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_barrier_init(&filled, NULL, 2);
    pthread_create(&thread, NULL, fill_and_stay, NULL);
    fill();
    dprintf(STDOUT_FILENO, "ready\n");
    return getchar() != EOF;
}
