/* The `keep` option: deletes some of a host's automatic dumps, so that the gaps between those that
 * stay grow with their age. The first and the latest always stay. For the host thread. */
#pragma once

#include "command/util/memory.h"
#include "common/base/options.h"

#include <sys/types.h>

struct kept_dump {
    uint64_t serial;          /* counts the host's automatic dumps, from 1 */
    bool is_first;            /* no dump of any kind came before it */
    bool is_near_limit;       /* these stay longest */
    char *paths[EVENT_COUNT]; /* by event; NULL where it has no file */
    ino_t inodes[EVENT_COUNT];
};

struct thinning {
    size_t keep;                    /* 0 keeps all */
    VECTOR(struct kept_dump) dumps; /* oldest first */
};

/* Returns the index of the dump to delete, or `count` if all can stay. It touches no file. */
size_t thinning_choose(const struct kept_dump *dumps, size_t count, size_t keep);

/* Takes over a new dump's paths. If it `is_automatic`, it is numbered and kept track of, and an
 * older one is deleted if there are then too many. */
void thinning_add(struct thinning *thinning, struct kept_dump dump, bool is_automatic);
void thinning_free(struct thinning *thinning);
