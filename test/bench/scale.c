/* Two programs of the benchmark's part `scale`: scale KIND NUMBER NUMBER. They print a line when
 * they are ready to be measured, and then wait for their input to end. */
#include "../programs/stack_paths.h"

#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STACK_SIZE = 256 * 1024, DEPTH = 16 };

static long count;
static long amount;
static pthread_barrier_t gate;

static void wait_for_end_of_input(void)
{
    for (char byte; TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1)) > 0;) {
    }
}

static void be_measured(long result)
{
    dprintf(STDOUT_FILENO, "%ld\n", result);
    wait_for_end_of_input();
}

/* Up to `count` workers, each of which holds `amount` blocks. */
static void workers(void)
{
    int ready[2];
    if (pipe(ready) != 0)
        abort();
    long started = 0;
    for (pid_t child; started < count && (child = fork()) >= 0; started++) {
        if (child == 0) {
            for (long i = 0; i < amount; i++)
                keep(malloc(48));
            if (write(ready[1], "", 1) == 1)
                wait_for_end_of_input();
            _exit(0);
        }
        if (read(ready[0], &(char){0}, 1) != 1)
            abort();
    }
    be_measured(started);
}

SITE static void allocate(void *unused)
{
    (void)unused;
    free(keep(malloc(100000)));
}

static void *visit_stacks(void *unused)
{
    for (long i = 0; i < amount; i++)
        descend((uint64_t)i, DEPTH, allocate, NULL);
    pthread_barrier_wait(&gate);
    wait_for_end_of_input();
    return unused;
}

/* `count` threads allocate under the same `amount` stacks. */
static void same_stacks(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_barrier_init(&gate, NULL, (unsigned)count + 1);
    for (long i = 0; i < count; i++)
        if (pthread_create(&(pthread_t){0}, &attributes, visit_stacks, NULL) != 0)
            abort();
    pthread_barrier_wait(&gate);
    be_measured(count);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    count = strtol(argv[2], NULL, 10);
    amount = strtol(argv[3], NULL, 10);
    if (strcmp(argv[1], "workers") == 0)
        workers();
    else if (strcmp(argv[1], "same_stacks") == 0)
        same_stacks();
    else
        return 2;
    return 0;
}
