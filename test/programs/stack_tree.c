/* stack_tree [threads|fork|wait|part]: allocates SIZE + N bytes under each of 8^5 stacks, whose
 * lines in `branch` are the octal digits of N. It keeps every eighth block. The first stack goes
 * through xmalloc.
 *
 * With `threads`, a second thread of the same name then does the first 64 again. With `fork`, a
 * child does it all, after its parent has kept one block. With `wait`, it prints "ready" and waits
 * for the end of its input. With `part`, the second stack goes through g_malloc to `carve`, and the
 * last through palloc, which makes `carve` part of an allocator. */
#include "program.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 4096, DIGITS = 5, STACKS = 1 << 3 * DIGITS, REPEATED = 64 };

static size_t count = STACKS;
static void *volatile kept[STACKS / 8 + REPEATED];
static size_t kept_count;
static int has_part;

static SITE void *xmalloc(size_t size)
{
    return keep(malloc(size));
}

static SITE void *carve(size_t size)
{
    return keep(malloc(size));
}

static SITE void *g_malloc(size_t size)
{
    return keep(carve(size));
}

static SITE void *palloc(size_t size)
{
    return keep(carve(size));
}

static SITE void leaf(size_t number)
{
    void *block = number == 0                        ? xmalloc(SIZE)
                  : has_part && number == 1          ? g_malloc(SIZE + number)
                  : has_part && number == STACKS - 1 ? palloc(SIZE + number)
                                                     : keep(malloc(SIZE + number));
    if (number % 8 == 0)
        kept[kept_count++] = block;
    else
        free(block);
}

static SITE void branch(size_t number, int digits)
{
    if (number >= count)
        return;
    if (digits == 0) {
        leaf(number);
        return;
    }
    branch(number * 8 + 0, digits - 1);
    branch(number * 8 + 1, digits - 1);
    branch(number * 8 + 2, digits - 1);
    branch(number * 8 + 3, digits - 1);
    branch(number * 8 + 4, digits - 1);
    branch(number * 8 + 5, digits - 1);
    branch(number * 8 + 6, digits - 1);
    branch(number * 8 + 7, digits - 1);
}

static pthread_barrier_t turn;

static SITE void wait_if(int condition)
{
    if (condition)
        pthread_barrier_wait(&turn);
}

/* The first thread stays until the second is done, so that each has sites of its own. */
static SITE void *work(void *is_first)
{
    wait_if(is_first == NULL);
    branch(0, DIGITS);
    count = REPEATED;
    wait_if(is_first != NULL);
    pthread_barrier_wait(&turn);
    return NULL;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    has_part = strcmp(mode, "part") == 0;
    if (strcmp(mode, "threads") == 0) {
        pthread_t threads[2];
        pthread_barrier_init(&turn, NULL, 2);
        if (pthread_create(&threads[0], NULL, work, &turn) != 0 ||
            pthread_create(&threads[1], NULL, work, NULL) != 0)
            return 1;
        return pthread_join(threads[0], NULL) || pthread_join(threads[1], NULL);
    }
    if (strcmp(mode, "fork") == 0) {
        kept[kept_count++] = malloc(SIZE);
        int status;
        pid_t child = fork();
        if (child != 0)
            return printf("%d\n", child) < 0 || waitpid(child, &status, 0) != child || status != 0;
    }
    branch(0, DIGITS);
    if (strcmp(mode, "wait") == 0)
        return write(STDOUT_FILENO, "ready\n", 6) < 0 || read(STDIN_FILENO, &(char){0}, 1) != 0;
    return 0;
}
