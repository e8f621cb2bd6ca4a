/* Loses blocks, and declares some of them through LeakSanitizer's interface in the way that the
 * argument names. Those that it does not declare have UNDECLARED bytes each. */
#include "program.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { UNDECLARED = 1000, PAGE = 4096 };

static const char *way = "";
static void *volatile sink;

// NOLINTBEGIN(bugprone-reserved-identifier,clang-analyzer-unix.Malloc)
#pragma weak __lsan_ignore_object
#pragma weak __lsan_disable
#pragma weak __lsan_enable
#pragma weak __lsan_register_root_region
#pragma weak __lsan_unregister_root_region
#pragma weak __lsan_do_recoverable_leak_check
void __lsan_ignore_object(const void *address);
void __lsan_disable(void);
void __lsan_enable(void);
void __lsan_register_root_region(const void *start, size_t size);
void __lsan_unregister_root_region(const void *start, size_t size);
int __lsan_do_recoverable_leak_check(void);

const char *__lsan_default_suppressions(void)
{
    return "# Known leaks\nleak:make_registry\n\n  leak:posix_memalign\n";
}

int __lsan_is_turned_off(void)
{
    return strcmp(way, "off") == 0;
}

SITE static void *lose(void *unused)
{
    sink = malloc(UNDECLARED);
    sink = NULL;
    return unused;
}

/* Returns a block that holds the only pointer to another. */
SITE static char *make_pair(size_t size)
{
    void **parent = malloc(size);
    *parent = malloc(30);
    return keep(parent);
}

SITE static void make_registry(void)
{
    sink = malloc(500);
}

SITE static void suppress(void)
{
    make_registry();
    *(void **)sink = malloc(70);
    void *block;
    if (posix_memalign(&block, 64, 90) == 0)
        sink = block;
}

SITE static void ignore(void)
{
    __lsan_ignore_object(make_pair(100));
    __lsan_ignore_object(make_pair(100) + 51);
    __lsan_ignore_object(make_pair(100000) + 90000);
    __lsan_ignore_object(NULL);
    __lsan_ignore_object(&way);
    /* The next block at this address is not ignored. */
    void *block = malloc(UNDECLARED);
    __lsan_ignore_object(block);
    free(block);
}

SITE static void disable(void)
{
    __lsan_disable();
    __lsan_disable();
    sink = make_pair(100);
    __lsan_enable();
    sink = realloc(keep(calloc(1, 10)), 5000);
    pthread_t other;
    pthread_create(&other, NULL, lose, NULL);
    pthread_join(other, NULL);
    __lsan_enable();
}

/* Shared memory that is not writable is no root unless it is declared one. */
SITE static void register_regions(void)
{
    int fd = memfd_create("regions", 0);
    if (ftruncate(fd, PAGE) != 0)
        abort();
    void **words = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    words[0] = make_pair(100);
    words[1] = malloc(UNDECLARED);
    mprotect((void *)words, PAGE, PROT_READ);
    __lsan_register_root_region((void *)&words[0], sizeof *words);
    __lsan_register_root_region((void *)&words[1], sizeof *words);
    __lsan_unregister_root_region((void *)&words[1], sizeof *words);
}

SITE static void wipe_stack(void)
{
    char dead[16384];
    memset(dead, 0, sizeof dead);
    keep(dead);
}

int main(int argc, char **argv)
{
    if (argc != 2 || __lsan_do_recoverable_leak_check() != 0)
        return 2;
    way = argv[1];
    if (strcmp(way, "suppress") == 0)
        suppress();
    if (strcmp(way, "ignore") == 0)
        ignore();
    if (strcmp(way, "disable") == 0)
        disable();
    if (strcmp(way, "regions") == 0)
        register_regions();
    lose(NULL);
    wipe_stack();
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier,clang-analyzer-unix.Malloc)
