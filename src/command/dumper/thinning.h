/* Bounds the number of a host's automatic dumps. The gaps between those that stay grow with their
 * age. The first and the latest always stay. */
#pragma once

#include "command/util/memory.h"
#include "common/base/options.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct kept_dump {
    char *paths[EVENT_COUNT]; /* NULL after the last */
    ino_t inodes[EVENT_COUNT];
    uint64_t serial;
    bool is_first; /* of the whole series */
    bool is_alarm; /* it goes last */
};

struct thinning {
    size_t keep; /* 0: all */
    uint64_t serial;
    VECTOR(struct kept_dump) dumps;
};

/* Takes in the files of a new dump, and deletes an older one if there are then too many. */
void thinning_add(struct thinning *thinning, char *const *paths, size_t count, bool is_first,
                  bool is_alarm);
void thinning_free(struct thinning *thinning);
