/* Reads /proc/PID/pagemap, which has an entry for each page of a process. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#define PAGEMAP_PRESENT ((uint64_t)1 << 63)
#define PAGEMAP_SWAPPED ((uint64_t)1 << 62)
#define PAGEMAP_FILE ((uint64_t)1 << 61)
/* The kernel's page of zeros is present but not resident, and is never exclusive. */
#define PAGEMAP_EXCLUSIVE ((uint64_t)1 << 56)

/* It caches entries, so it serves for one measurement only. */
struct pagemap {
    FILE *file;
    uint64_t first_page;
    size_t count;
    uint64_t entries[2048];
};

/* Returns 0 or a negative error. Either way it may be closed. */
int pagemap_open(struct pagemap *map, pid_t pid);
void pagemap_close(struct pagemap *map);

/* Finds the first entries of a range that is not empty. Returns how many, or a negative error,
 * which is -ESRCH once the process has ended. */
int pagemap_read(struct pagemap *map, uintptr_t start, uintptr_t end, const uint64_t **entries);

/* Returns -ESRCH if the process has ended, and otherwise 0. */
int pagemap_check_alive(const struct pagemap *map);
