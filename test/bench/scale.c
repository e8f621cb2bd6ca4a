/* The programs of the benchmark's part `scale`: scale KIND NUMBER NUMBER. Most print a line when
 * they are ready to be measured, and then wait for their input to end. */
#include "../programs/program.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SLOTS = 1 << 20, STACK_SIZE = 256 * 1024, DEPTH = 32, PLUGIN_ROOM = 1 << 20 };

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

static void run_threads(void *(*work)(void *), void (*meanwhile)(void))
{
    pthread_t *threads = calloc((size_t)count, sizeof *threads);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_barrier_init(&gate, NULL, (unsigned)count + 1);
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], &attributes, work, (void *)i) != 0)
            abort();
    pthread_barrier_wait(&gate);
    if (meanwhile != NULL)
        meanwhile();
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

SITE static void *swap_slots(void *seed)
{
    static void *_Atomic slots[SLOTS];
    uint64_t random = (uintptr_t)seed * 2654435761U + 1;
    pthread_barrier_wait(&gate);
    for (long i = 0; i < amount / count; i++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        free(atomic_exchange(&slots[(random >> 33) % SLOTS], malloc(16 + (random >> 58))));
    }
    return NULL;
}

/* `count` threads make `amount` calls in all, on one table. */
static void convoy(void)
{
    run_threads(swap_slots, NULL);
}

static void descend(uint64_t path, int depth);

SITE static void left(uint64_t path, int depth)
{
    descend(path, depth);
}

SITE static void right(uint64_t path, int depth)
{
    descend(path, depth);
}

SITE static void descend(uint64_t path, int depth)
{
    if (depth == 0)
        free(keep(malloc(100000)));
    else
        (path & 1 ? left : right)(path >> 1, depth - 1);
}

static void *visit_stacks(void *argument)
{
    for (long i = 0; i < amount; i++)
        descend((uint64_t)i, DEPTH / 2);
    pthread_barrier_wait(&gate);
    wait_for_end_of_input();
    return argument;
}

static void measure_threads(void)
{
    be_measured(count);
}

/* `count` threads allocate under the same `amount` stacks. */
static void same_stacks(void)
{
    run_threads(visit_stacks, measure_threads);
}

/* `count` blocks at once, and then a trickle. */
static void shrink(void)
{
    void **list = NULL;
    for (long i = 0; i < count; i++) {
        void **block = malloc(16);
        *block = list;
        list = keep(block);
    }
    for (void **next; list != NULL; list = next) {
        next = *list;
        free(list);
    }
    malloc_trim(0);
    dprintf(STDOUT_FILENO, "0\n");
    for (int i = 0; i < 300; i++) {
        free(keep(malloc(16)));
        usleep(10000);
    }
    wait_for_end_of_input();
}

SITE static void late_leak(void)
{
    for (int i = 0; i < 16; i++)
        keep(malloc(1 << 20));
}

/* `count` stacks that hold nothing, and then a leak. */
static void new_stacks(void)
{
    for (long i = count; i > 0; i--)
        descend((uint64_t)i * 0x9e3779b97f4a7c15U >> 20, DEPTH);
    late_leak();
    be_measured(count);
}

/* Built as a library, this file is also the plugin. */
SITE void *plugin_allocate(size_t size);

void *plugin_allocate(size_t size)
{
    return keep(malloc(size));
}

/* Loads and deletes `count` copies of plugin.so, each with another build id. */
static void plugins(void)
{
    static char bytes[PLUGIN_ROOM];
    FILE *file = fopen("plugin.so", "r");
    size_t size = file != NULL ? fread(bytes, 1, sizeof bytes, file) : 0;
    char *note = memmem(bytes, size, "\x03\0\0\0GNU", 8);
    if (note == NULL || fclose(file) != 0)
        abort();
    for (long i = 0; i < count; i++) {
        char path[64];
        snprintf(path, sizeof path, "./plugin-%ld.so", i);
        note[8] = (char)i;
        file = fopen(path, "w");
        if (file == NULL || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
            abort();
        void *plugin = dlopen(path, RTLD_NOW);
        if (plugin == NULL)
            abort();
        free(((void *(*)(size_t))dlsym(plugin, "plugin_allocate"))(1000));
        usleep(30000);
        dlclose(plugin);
        unlink(path);
    }
    be_measured(count);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } kinds[] = {{"workers", workers}, {"convoy", convoy},         {"same_stacks", same_stacks},
                 {"shrink", shrink},   {"new_stacks", new_stacks}, {"plugins", plugins}};
    for (size_t i = 0; argc == 4 && i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(argv[1], kinds[i].name) == 0) {
            count = strtol(argv[2], NULL, 10);
            amount = strtol(argv[3], NULL, 10);
            kinds[i].run();
            return 0;
        }
    }
    return 2;
}
