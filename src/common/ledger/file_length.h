/* Makes a ledger's file longer as its tables grow. For both sides; never allocates.
 *
 * A host keeps no descriptor, and may lose the right to open its file. So the dumper keeps the file
 * longer than the host needs, and the host opens it by its path only if that room runs out. Both
 * use fallocate, which unlike truncate cannot undo what the other has just done. */
#pragma once

#include "common/ledger/format.h"

#include <sys/types.h>

/* What a host remembers of its file. */
struct ledger_file {
    const char *path; /* absolute; NULL for a memfd */
    dev_t device;
    ino_t inode;
    uint64_t waited_at; /* the length at which it last waited for the dumper in vain */
};

/* Gives a new file its first length and a memfd its last. Lowers `*capacity` to the limit on the
 * size of files. Returns the length, or a negative error. */
long file_length_begin(struct ledger_file *file, int fd, uint64_t *capacity);

/* These make the file at least `length` long, and return 0 or a negative error. The second is for
 * the host, on one thread at a time, and may wait for the dumper. */
long file_length_extend(struct ledger_header *header, int fd, uint64_t length);
long file_length_demand(struct ledger_file *file, struct ledger_header *header, uint64_t length);

/* For the dumper, whenever a host has woken it. Makes room for the next segment of any table. */
void file_length_keep_ahead(struct ledger_header *header, int fd);
