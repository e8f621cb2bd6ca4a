#include "command/symbol/perf_map.h"

#include "command/proc/process.h"
#include "command/util/file.h"
#include "common/base/os.h"
#include "common/base/text.h"
#include "common/base/values.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_FILE_SIZE GIB
#define MAX_FUNCTION_SIZE (64 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { BUFFER = 64 * 1024, MAX_LINKS = 8 << 20 };

/* Anyone may write to /tmp, so the file must be the host's or root's, and not predate the host. */
static int open_if_trusted(const char *path, struct perf_writer writer)
{
    AUTO_CLOSE int handle = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat file;
    if (handle < 0 || fstat(handle, &file) != 0 || !S_ISREG(file.st_mode))
        return -1;
    bool trusted = file.st_uid == writer.user || (file.st_uid == 0 && (file.st_mode & S_IROTH));
    uint64_t changed = (uint64_t)file.st_mtim.tv_sec * SECOND + (uint64_t)file.st_mtim.tv_nsec;
    /* The 20 ms allow for the coarser clock that stamps files. */
    return trusted && changed + 20 * MILLISECOND >= writer.started ? file_reopen(handle, O_RDONLY)
                                                                   : -1;
}

static bool read_number(char **at, uint64_t *number)
{
    *at += strspn(*at, " \t");
    if (!isxdigit((unsigned char)**at))
        return false;
    *number = strtoull(*at, at, 16);
    return **at == ' ' || **at == '\t';
}

static void add_line(struct perf_map *map, char *line)
{
    line += text_starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    uint64_t start;
    uint64_t size;
    size_t length;
    values_trim(line, &length);
    if (length == 0)
        return;
    bool valid = read_number(&line, &start) && read_number(&line, &size) &&
                 size <= MAX_FUNCTION_SIZE && start <= INT64_MAX;
    const char *name = values_trim(line, &length);
    map->bad_lines += !valid || length == 0;
    map->is_full |= map->links.count >= MAX_LINKS;
    if (!valid || length == 0 || size == 0 || map->is_full)
        return;
    *VECTOR_ADD(&map->entries) =
        (struct perf_entry){start, (uint32_t)size, interner_add(&map->names, name, length)};
    for (uint64_t page = start / OS_PAGE; page <= (start + size - 1) / OS_PAGE; page++) {
        uint32_t *latest = map_slot(&map->by_page, page);
        *VECTOR_ADD(&map->links) = (struct perf_link){(uint32_t)map->entries.count - 1, *latest};
        *latest = (uint32_t)map->links.count;
    }
}

/* Returns whether to go on. A last line with no end may be half written, so it must wait. */
static bool read_more(struct perf_map *map, char *buffer)
{
    ssize_t size = pread(map->fd, buffer, BUFFER, (off_t)map->done);
    char *line = buffer;
    for (char *end; size > 0 && (end = memchr(line, '\n', (size_t)(buffer + size - line))) != NULL;
         line = end + 1) {
        *end = '\0';
        if (!map->in_long_line)
            add_line(map, line);
        map->in_long_line = false;
    }
    if (line == buffer && size == BUFFER) {
        map->bad_lines += !map->in_long_line;
        map->in_long_line = true;
        line += BUFFER;
    }
    map->has_open_line = size > line - buffer;
    map->done += (uint64_t)(line - buffer);
    map->is_full |= map->done >= MAX_FILE_SIZE;
    return line != buffer && !map->is_full;
}

void perf_map_refresh(struct perf_map *map, struct perf_writer writer)
{
    struct stat file;
    if (map->is_open && writer.pid != 0 && fstat(map->fd, &file) == 0 &&
        (uint64_t)file.st_size < map->done)
        perf_map_free(map);
    if (!map->is_open) {
        AUTO_FREE char *path = memory_format("/tmp/perf-%d.map", writer.own_pid);
        AUTO_FREE char *in_root = process_root_path(writer.pid, path);
        map->fd = open_if_trusted(in_root, writer);
        map->fd = map->fd >= 0 ? map->fd : open_if_trusted(path, writer);
        map->is_open = map->fd >= 0;
    }
    if (!map->is_open || map->is_full ||
        (fstat(map->fd, &file) == 0 && (uint64_t)file.st_size == map->done))
        return;
    AUTO_FREE char *buffer = NEW(char, BUFFER);
    while (read_more(map, buffer))
        continue;
}

/* The name of the latest entry at the address, skipping those named `other`. */
static const char *find_name(const struct perf_map *map, uint64_t address, const char *other)
{
    for (uint32_t at = map_find(&map->by_page, address / OS_PAGE); at != 0;
         at = map->links.at[at - 1].earlier) {
        const struct perf_entry *entry = &map->entries.at[map->links.at[at - 1].entry];
        if (address - entry->start < entry->size && map->names.items.at[entry->name].bytes != other)
            return map->names.items.at[entry->name].bytes;
    }
    return NULL;
}

const char *perf_map_find(const struct perf_map *map, uint64_t address)
{
    return find_name(map, address, NULL);
}

bool perf_map_is_reused(const struct perf_map *map, uint64_t address)
{
    return find_name(map, address, perf_map_find(map, address)) != NULL;
}

void perf_map_free(struct perf_map *map)
{
    if (map->is_open)
        close(map->fd);
    interner_free(&map->names);
    free(map->entries.at);
    free(map->links.at);
    map_free(&map->by_page);
    *map = (struct perf_map){0};
}
