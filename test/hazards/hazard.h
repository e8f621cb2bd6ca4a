/* Shared by every hazard program: the marker block, checks and a little heap traffic. */
#ifndef HAZARD_H
#define HAZARD_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HAZARD_MARKER_SIZE 1234567
#ifdef __clang__
#define NOIPA __attribute__((noinline))
#else
#define NOIPA __attribute__((noipa))
#endif

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)

static void *volatile hazard_block;

/* Called once by the main process. The block stays live until exit. */
NOIPA static void hazard_marker(void)
{
    hazard_block = malloc(HAZARD_MARKER_SIZE);
    CHECK(hazard_block != NULL);
}

/* Keeps the compiler from removing an allocation or reasoning about its address. */
static inline void *opaque(void *pointer)
{
    __asm__ volatile("" : "+r"(pointer) : : "memory");
    return pointer;
}

/* Allocates, fills and frees `count` small blocks of varying size. */
static inline void churn(int count)
{
    for (int i = 0; i < count; i++) {
        size_t size = 16 + (size_t)i * 37 % 1000;
        void *block = opaque(malloc(size));
        CHECK(block != NULL);
        free(opaque(memset(block, i, size)));
    }
}

/* Prints the verdict, unbuffered, and returns the exit status. */
static inline int hazard_ok(void)
{
    CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
    return 0;
}

#endif
