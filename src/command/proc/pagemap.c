#include "command/proc/pagemap.h"

#include "command/proc/process.h"
#include "common/base/assert.h"

#include <errno.h>
#include <unistd.h>

/* Most mappings are a few pages that adjoin, and a system call costs as much as many entries. */
enum { MIN_ENTRIES = 256, ENTRY_SIZE = sizeof(uint64_t) };

int pagemap_open(struct pagemap *map, pid_t pid)
{
    *map = (struct pagemap){.file = process_open(pid, "pagemap")};
    return map->file != NULL ? 0 : -errno;
}

bool pagemap_load(struct pagemap *map, uintptr_t address, uintptr_t end)
{
    ASSERT(address < end);
    if (map->file == NULL)
        return false;
    size_t wanted = MIN((end - address + OS_PAGE - 1) / OS_PAGE, COUNT_OF(map->entries));
    map->first_page = address / OS_PAGE;
    ssize_t got =
        pread(fileno(map->file), map->entries, MAX(wanted, (size_t)MIN_ENTRIES) * ENTRY_SIZE,
              (off_t)(map->first_page * ENTRY_SIZE));
    map->count = (size_t)MAX(got, 0) / ENTRY_SIZE;
    if (map->count == 0)
        map->error = got < 0 ? -errno : -ESRCH;
    return map->count > 0;
}

int pagemap_check(const struct pagemap *map)
{
    uint64_t entry;
    return map->error != 0 || pread(fileno(map->file), &entry, sizeof entry, 0) > 0 ? map->error
                                                                                    : -ESRCH;
}
