/* Where a host has its code, and the frames that stand for it in the timekeeper's ledger.
 *
 * It comes from /proc, as the host records only the modules that allocate. Where that cannot be
 * read, the host's records stand in. */
#pragma once

#include "command/time/binary.h"
#include "common/ledger/ledger.h"
#include "common/ledger/reader.h"

struct region {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    uint64_t inode;
    char *path;            /* of a file that is yet to be looked at */
    struct binary *binary; /* NULL for generated code */
    uint64_t bias;
};

struct layout {
    struct ledger *ledger;
    struct reader *host;
    pid_t pid;
    VECTOR(struct region) regions; /* in order */
    VECTOR(struct binary *) binaries;
    struct map anonymous; /* modules, by the high half of their addresses */
    uint32_t own_module;
    uint64_t read_at;
    uint64_t reading_time;
    bool is_fresh; /* it was read after the samples at hand were taken */
};

void layout_init(struct layout *layout, struct ledger *ledger, struct reader *host, pid_t pid);
void layout_free(struct layout *layout);

/* Call it before each batch of samples. */
void layout_age(struct layout *layout);

/* The code at an address, until the next call; or NULL. */
const struct region *layout_find(struct layout *layout, uint64_t address);

/* The same, for what may well be no address. */
const struct region *layout_peek(struct layout *layout, uint64_t address);

/* These return 0 when the ledger has no room. */
uint32_t layout_frame(struct layout *layout, const struct region *region, uint64_t address,
                      bool is_guess);

/* Stands for all of the library's code. */
uint32_t layout_own_frame(struct layout *layout);
