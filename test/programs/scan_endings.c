/* Loses one block at the last moment, holds another in a frame, and ends as its argument says. */
#include "program.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

SITE static void *hold(void)
{
    return keep(calloc(1, 200));
}

SITE static void lose(void)
{
    void *volatile copies[64];
    void *block = calloc(1, 100);
    for (size_t i = 0; i < 64; i++)
        copies[i] = block;
    (void)copies;
}

static void *outlive(void *first)
{
    pthread_join((pthread_t)first, NULL);
    void *volatile held = hold();
    for (char byte; read(0, &byte, 1) == 1;)
        if (byte == '\n' && write(1, "ok\n", 3) != 3)
            abort();
    exit(held == NULL);
}

static pthread_barrier_t barrier;

static void *block_all_signals(void *unused)
{
    void *volatile held = hold();
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(long){-1}, NULL, sizeof(long));
    pthread_barrier_wait(&barrier);
    while (held != NULL)
        pause();
    return unused;
}

int main(int count, char **arguments)
{
    const char *way = arguments[count - 1];
    pthread_t thread;
    if (strcmp(way, "pthread_exit") == 0) {
        pthread_create(&thread, NULL, outlive, (void *)pthread_self());
        lose();
        pthread_exit(NULL);
    }
    if (strcmp(way, "unparked") == 0) {
        pthread_barrier_init(&barrier, NULL, 2);
        pthread_create(&thread, NULL, block_all_signals, NULL);
        pthread_barrier_wait(&barrier);
        lose();
        return 0;
    }
    void *volatile held = hold();
    void (*end)(int) = strcmp(way, "_exit") == 0        ? _exit
                       : strcmp(way, "quick_exit") == 0 ? quick_exit
                                                        : exit;
    lose();
    end(held == NULL);
}
