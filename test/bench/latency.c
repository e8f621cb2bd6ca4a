/* Allocates as many blocks of 32 bytes as its argument says, then replaces each. Prints the longest
 * malloc in milliseconds, and the resident bytes when all were first live. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int64_t longest;

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void **timed_malloc(void *content)
{
    int64_t start = now();
    void **volatile block = malloc(32);
    int64_t time = now() - start;
    longest = time > longest ? time : longest;
    *block = content;
    return block;
}

static long resident_bytes(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "r");
    if (file == NULL || fgets(line, sizeof line, file) == NULL)
        abort();
    fclose(file);
    return strtol(strchr(line, ' '), NULL, 10) * 4096;
}

int main(int argc, char **argv)
{
    void **old = NULL;
    for (long left = strtol(argv[argc - 1], NULL, 10); left > 0; left--)
        old = timed_malloc(old);
    long resident = resident_bytes();
    for (void **replaced = NULL, **next; old != NULL; old = next) {
        next = *old;
        free(old);
        replaced = timed_malloc(replaced);
    }
    printf("%f %ld\n", (double)longest / 1e6, resident);
    return 0;
}
