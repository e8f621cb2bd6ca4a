/* /proc/PID/pagemap, which has an entry for each page. */
#pragma once

#include "common/base/compiler.h"
#include "common/base/os.h"

#include <errno.h>
#include <unistd.h>

#define PAGEMAP_PRESENT ((uint64_t)1 << 63)
#define PAGEMAP_SWAPPED ((uint64_t)1 << 62)
#define PAGEMAP_FILE ((uint64_t)1 << 61)
/* The kernel's page of zeros is present but not resident, and is never exclusive. */
#define PAGEMAP_EXCLUSIVE ((uint64_t)1 << 56)

/* Most areas are a few pages that adjoin, and a call costs as much as many entries. */
enum { PAGEMAP_BATCH = 2048, PAGEMAP_AHEAD = 256 };

/* For one measurement. All but `fd` starts zeroed. */
struct pagemap {
    int fd;
    uint64_t first; /* page */
    size_t count;
    uint64_t entries[PAGEMAP_BATCH];
};

/* Finds the first entries of a range that is not empty. Returns how many, or a negative error. */
static inline int pagemap_read(struct pagemap *map, uintptr_t start, uintptr_t end,
                               const uint64_t **entries)
{
    size_t wanted = MIN((end - start + OS_PAGE - 1) / OS_PAGE, (size_t)PAGEMAP_BATCH);
    uint64_t page = start / OS_PAGE;
    int error = 0;
    if (page - map->first >= map->count) {
        ssize_t got = pread(map->fd, map->entries, MAX(wanted, (size_t)PAGEMAP_AHEAD) * sizeof page,
                            (off_t)(page * sizeof page));
        map->first = page;
        map->count = (size_t)MAX(got, 0) / sizeof page;
        error = got < 0 ? -errno : -ESRCH;
    }
    *entries = &map->entries[page - map->first];
    return map->count == 0 ? error : (int)MIN(wanted, map->count - (page - map->first));
}
