/* Finds which of a host's blocks are lost, and what holds the others, by a conservative search of
 * its memory for pointers. Only the dumper's thread for that host may call it. */
#pragma once

#include "command/profile/profile.h"
#include "command/symbol/symbols.h"
#include "common/ledger/reader.h"

#include <sys/types.h>

enum scan_reach { SCAN_LOST, SCAN_INDIRECT, SCAN_REACHABLE };

/* The result for a group of blocks. */
struct scan_mark {
    enum scan_reach reach;
    char *holder;         /* a global's name, or such as `[stack]`; or NULL */
    uint32_t holder_site; /* otherwise the ledger's site of the block that holds them, or 0 */
};

struct scan_result {
    uint32_t *mark_of_cell; /* the index in `marks` plus one; 0 for none */
    VECTOR(struct scan_mark) marks;
};

/* A loaded module, for naming globals. */
struct scan_module {
    const struct ledger_module *record;
    const char *path;
    struct symbols *symbols; /* may be NULL */
};

struct scan;

/* Stops the host. Call it before the snapshot begins. Returns NULL if a scan cannot be right,
 * and then says why in `*refusal`, which the caller frees. */
struct scan *scan_begin(const struct reader *reader, pid_t pid, bool at_exit, char **refusal);

/* Call it during the snapshot. It adds facts to the profile. Returns NULL, or a refusal. */
char *scan_run(struct scan *scan, struct reader *reader, const struct scan_module *modules,
               size_t module_count, struct profile *profile, struct scan_result *result);

/* Lets the host go on, and frees the scan. */
void scan_end(struct scan *scan);

void scan_free_result(struct scan_result *result);
