/* Loses nothing, while threads come and go, move tables of pointers, and count signals. Each line
 * is answered with the number of signals so far. "vfork" first has it wait for a child that reads
 * one line. */
#include "program.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ENTRIES = 2000, MOVERS = 3 };

static atomic_int signals;
void **roomy;

static void count_signal(int number)
{
    (void)number;
    signals++;
}

SITE static void *move_table(void *unused)
{
    void **table = calloc(ENTRIES, sizeof *table);
    for (size_t i = 0; i < ENTRIES; i++)
        table[i] = calloc(1, 16);
    for (size_t turn = 0; table != NULL; turn++) {
        table = realloc(table, ENTRIES * sizeof *table << turn % 6);
        void *obstacle = malloc(20000);
        free(table[turn % ENTRIES]);
        table[turn % ENTRIES] = obstacle;
        table[turn % ENTRIES] = realloc(obstacle, 16);
    }
    return unused;
}

static void *pass_on(void *block)
{
    free(block);
    pthread_t next;
    pthread_detach(pthread_self());
    if (pthread_create(&next, NULL, pass_on, malloc(40)) != 0)
        abort();
    return NULL;
}

SITE static void use_slack(void)
{
    roomy = calloc(1, 129);
    roomy[malloc_usable_size(roomy) / sizeof *roomy - 1] = calloc(1, 300);
}

static void wait_for_child(void)
{
    static char byte;
    // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork)
    if (vfork() == 0) // NOLINTNEXTLINE(clang-analyzer-unix.Vfork)
        _exit(write(1, "waiting\n", 8) != 8 || read(0, &byte, 1) != 1);
}

int main(void)
{
    signal(SIGRTMIN, count_signal);
    use_slack();
    pthread_t thread;
    for (int i = 0; i < MOVERS; i++)
        pthread_create(&thread, NULL, move_table, NULL);
    pthread_create(&thread, NULL, pass_on, NULL);
    for (char line[16]; fgets(line, sizeof line, stdin) != NULL;) {
        if (strcmp(line, "vfork\n") == 0)
            wait_for_child();
        printf("%d\n", signals);
        fflush(stdout);
    }
    return 0;
}
