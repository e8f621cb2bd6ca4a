/* A host's address space, read from outside. It never touches a device's memory, and reads no page
 * that is neither resident nor swapped, as such a page holds no pointer. */
#pragma once

#include "command/util/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

/* One of the kernel's mappings. Neighbours that look alike are one. */
struct area {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t inode;
    char *path; /* may be empty */
    bool writable;
    bool shared;
    bool written;   /* it has private pages */
    bool populated; /* it has any pages */
    bool device;
    bool unreserved; /* MAP_NORESERVE */
    bool ours;       /* from os_map_private */
};

struct space {
    pid_t pid;
    FILE *memory;
    FILE *page_map; /* may be NULL */
    VECTOR(struct area) areas;
    uint64_t *pages; /* the page map from `first_page` on */
    uint64_t first_page;
    uint64_t *window; /* a copy of the memory from `window_start` to `window_end` */
    uint64_t window_start;
    uint64_t window_end;
};

/* Returns 0 or a negative error. Either way it must be closed. */
int space_open(struct space *space, pid_t pid);
void space_close(struct space *space);

/* Lists the areas. Call it once the host stands still. */
bool space_list(struct space *space);

/* NULL if nothing is mapped there. */
const struct area *space_area(const struct space *space, uint64_t address);

/* For a little memory that is known to be in use. */
bool space_read(const struct space *space, uint64_t address, void *bytes, size_t size);

/* 0 if it cannot be read. */
uint64_t space_word(struct space *space, uint64_t address);

/* Goes through the aligned words from `next` to `end`. Reading in rising order is fastest. */
struct words {
    uint64_t next;
    uint64_t end;
    uint64_t address; /* of `at` */
    const uint64_t *at;
    size_t count;
};

/* Fills in the next run of words, which lasts until the next read. False if there is none. */
bool space_next(struct space *space, struct words *words);
