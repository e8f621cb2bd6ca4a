/* A process's memory areas, from /proc/PID/smaps, and what each looks like. The kernel joins
 * neighbours that are alike, so one area may have several owners. */
#pragma once

#include "command/proc/pagemap.h"
#include "command/util/memory.h"
#include "common/ledger/reader.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum area_kind {
    AREA_ANONYMOUS,
    AREA_SHARED, /* anonymous too */
    AREA_BREAK,
    AREA_STACK,
    AREA_FILE,
    AREA_MEMORY_FILE, /* it is on no disk */
    AREA_IMAGE,       /* of a file that is also mapped as code */
    AREA_LEDGER,
    AREA_PRIVATE_TABLES, /* it has the flags of os_map_private */
};

struct area {
    uintptr_t start;
    uintptr_t end;
    uintptr_t static_end; /* up to here it is the zeroed data of the image before it; or 0 */
    uint64_t rss;
    uint64_t modified; /* of a file's pages, those that are private copies */
    uint64_t shared;
    enum area_kind kind;
    bool accessible;
    bool unreserved;
};

struct areas {
    VECTOR(struct area) list; /* in order */
    uint64_t rss;
    uint64_t swapped;
    uint64_t lazy;
};

/* Returns 0 or a negative error: -ESRCH if the process does not map this ledger any more. */
int areas_read(struct areas *areas, pid_t pid, struct pagemap *pagemap,
               const struct reader *reader);

/* Whether an area with resident pages reaches into this range. */
bool areas_any_resident(const struct areas *areas, uintptr_t start, uintptr_t end);

/* Where glibc's heaps for threads begin in this area, which they fill from there on; or its end. */
uintptr_t areas_arena_start(const struct areas *areas, size_t index);

#define AREAS_ARENA_SIZE (64 * MIB)
