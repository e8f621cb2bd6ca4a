#include "command/proc/pagemap.h"

#include "command/proc/process.h"
#include "common/base/assert.h"
#include "common/base/os.h"

#include <errno.h>
#include <unistd.h>

/* Most mappings are a few pages that adjoin, and a system call costs as much as many entries. */
enum { MIN_ENTRIES = 256 };

int pagemap_open(struct pagemap *map, pid_t pid)
{
    *map = (struct pagemap){.file = process_open(pid, "pagemap")};
    return map->file != NULL ? 0 : -errno;
}

void pagemap_close(struct pagemap *map)
{
    if (map->file != NULL)
        fclose(map->file);
}

int pagemap_read(struct pagemap *map, uintptr_t start, uintptr_t end, const uint64_t **entries)
{
    ASSERT(start < end);
    size_t wanted = MIN((end - start + OS_PAGE - 1) / OS_PAGE, COUNT_OF(map->entries));
    uint64_t page = start / OS_PAGE;
    if (page - map->first_page >= map->count) {
        ssize_t got =
            pread(fileno(map->file), map->entries, MAX(wanted, (size_t)MIN_ENTRIES) * sizeof page,
                  (off_t)(page * sizeof page));
        map->first_page = page;
        map->count = (size_t)MAX(got, 0) / sizeof page;
        if (map->count == 0)
            return got < 0 ? -errno : -ESRCH;
    }
    *entries = &map->entries[page - map->first_page];
    return (int)MIN(wanted, map->count - (page - map->first_page));
}

int pagemap_check_alive(const struct pagemap *map)
{
    uint64_t entry;
    return pread(fileno(map->file), &entry, sizeof entry, 0) > 0 ? 0 : -ESRCH;
}
