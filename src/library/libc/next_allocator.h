/* The allocator underneath us. It is found without dlsym, which may allocate. */
#pragma once

#include "library/libc/image.h"

struct allocator {
    /* These four can be called at any time. The rest need allocator_find. */
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    void (*free)(void *block);

    int (*posix_memalign)(void **block, size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*valloc)(size_t size);
    void *(*pvalloc)(size_t size);
    struct link_map *_Atomic image;
};

extern struct allocator allocator __attribute__((visibility("hidden")));

const struct allocator *allocator_find(void);

/* glibc, jemalloc, tcmalloc, mimalloc, or the name of the image's file. */
const char *allocator_name(const struct link_map *image);
