/* /proc/PID/pagemap, which has an entry for each page. */
#pragma once

#include "base/compiler.h"
#include "base/os.h"

#include <errno.h>
#include <unistd.h>

#define PAGEMAP_PRESENT ((uint64_t)1 << 63)
#define PAGEMAP_SWAPPED ((uint64_t)1 << 62)
#define PAGEMAP_FILE ((uint64_t)1 << 61)
/* The kernel's page of zeros is present but not resident, and is never exclusive. */
#define PAGEMAP_EXCLUSIVE ((uint64_t)1 << 56)

enum { PAGEMAP_BATCH = 2048 };

/* Reads the first entries of a range that is not empty. Returns how many, or a negative error. */
static inline int pagemap_read(int fd, uintptr_t start, uintptr_t end,
                               uint64_t entries[PAGEMAP_BATCH])
{
    size_t count = MIN((end - start + OS_PAGE - 1) / OS_PAGE, (size_t)PAGEMAP_BATCH);
    ssize_t got =
        pread(fd, entries, count * sizeof *entries, (off_t)(start / OS_PAGE * sizeof *entries));
    return got == (ssize_t)(count * sizeof *entries) ? (int)count : got < 0 ? -errno : -ESRCH;
}
