/* Reads the names of generated code that a runtime writes to /tmp/perf-PID.map, as lines of START
 * SIZE NAME with the numbers in hexadecimal. The file is untrusted. For one thread. */
#pragma once

#include "command/util/interner.h"

#include <sys/types.h>
#include <time.h>

struct perf_entry {
    uint64_t start;
    uint32_t size;
    uint32_t name;
};

/* The entries that touch one page form a list, latest first. Code is replaced while the file grows,
 * so a sorted array would have to be sorted again and again. */
struct perf_link {
    uint32_t entry;
    uint32_t earlier; /* one more than the index */
};

/* Zeroed memory is an empty map. */
struct perf_map {
    bool is_open;
    int fd;
    uint64_t done;       /* bytes that have been read */
    uint32_t checksum;   /* of those bytes */
    uint64_t last_start; /* of the last piece that was read */
    uint32_t last_checksum;
    struct timespec changed;
    size_t first_fresh; /* the first entry that the latest refresh added */
    bool in_long_line;
    bool has_open_line; /* the last line has no line end yet */
    uint64_t bad_lines;
    bool is_full;
    size_t pruned_links; /* how many were left when replaced entries were last dropped */
    struct interner names;
    VECTOR(struct perf_entry) entries;
    VECTOR(struct perf_link) links;
    struct map by_page; /* one more than the index of the page's latest link */
};

/* The host whose file is wanted. */
struct perf_writer {
    pid_t pid;     /* in our PID namespace; 0 if it is dead */
    pid_t own_pid; /* in its own */
    uid_t user;
    uint64_t started; /* nanoseconds since 1970: an older file is of another process */
};

/* Opens the file if it is there, and reads what is new: all of it, if it has been written anew. */
void perf_map_refresh(struct perf_map *map, struct perf_writer writer);

/* The name of the latest entry that holds the address, or NULL. */
const char *perf_map_find(const struct perf_map *map, uint64_t address);

/* Gives the names of up to `room` entries that hold the address, latest first, and returns how
 * many. The first `*fresh` of them came with the latest refresh. */
size_t perf_map_find_all(const struct perf_map *map, uint64_t address, const char **names,
                         size_t room, size_t *fresh);

/* A quick test of whether the latest refresh added an entry on the page of the address. */
bool perf_map_has_fresh(const struct perf_map *map, uint64_t address);

void perf_map_free(struct perf_map *map);
