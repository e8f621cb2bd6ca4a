/* The names that a runtime writes to /tmp/perf-PID.map: lines of START SIZE NAME, in hexadecimal.
 * The file is untrusted. For one thread. It starts zeroed. */
#pragma once

#include "command/util/interner.h"

#include <sys/types.h>

struct perf_entry {
    uint64_t start;
    uint32_t size;
    uint32_t name;
};

struct perf_link {
    uint32_t entry;
    uint32_t earlier; /* one more than the index */
};

struct perf_map {
    bool is_open;
    int fd;
    uint64_t done; /* bytes that have been read */
    bool in_long_line;
    bool has_open_line; /* the last, which has no line end yet */
    uint64_t bad_lines;
    bool is_full;
    struct interner names;
    VECTOR(struct perf_entry) entries;
    VECTOR(struct perf_link) links;
    struct map by_page; /* its latest link */
};

/* Who may have written it. */
struct perf_writer {
    pid_t pid;     /* as we see it; 0 if it is dead */
    pid_t own_pid; /* as it sees it */
    uid_t user;
    uint64_t started; /* nanoseconds since 1970: an older file is of another process */
};

/* Opens the file if it is there, and reads what is new. */
void perf_map_refresh(struct perf_map *map, struct perf_writer writer);

/* The name of the latest entry that holds the address, or NULL. */
const char *perf_map_find(const struct perf_map *map, uint64_t address);

/* Whether entries of several names hold it. */
bool perf_map_is_reused(const struct perf_map *map, uint64_t address);

void perf_map_free(struct perf_map *map);
