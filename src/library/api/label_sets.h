/* Sets of labels, each known by a number; 0 is the empty set. For any thread; never calls malloc.
 *
 * They are the process's own and outlive a fork, so that a child's thread keeps its tags. Finding a
 * set takes no lock. Like stacks, labels are known by a 64-bit hash. Whatever passes a limit is
 * counted in the header's `overflows`. */
#pragma once

#include <stdint.h>

#define SCOPES_OTHER "[other]"

enum {
    SCOPES_MOST_KEYS = 32,
    SCOPES_MOST_VALUES = 1024,
    SCOPES_LONGEST_KEY = 64,
    SCOPES_LONGEST_VALUE = 200
};

struct scope {
    const char *text; /* as in struct ledger_site */
    uint64_t hash;    /* of that */
    uint32_t outer;   /* the set that it was joined to */
    uint32_t ordinal; /* of a single label among its key's, from 1; 0 for SCOPES_OTHER */
};

enum scope_key { SCOPE_TAG, SCOPE_ROOT, SCOPE_POOL };

/* A set of one label. Past the limit its value is SCOPES_OTHER; or it is 0, if there is no room
 * even for that. `key` is only for SCOPE_TAG. */
uint32_t scopes_label(enum scope_key kind, const char *key, const char *value);

/* `outer` and that label, which hides one with the same key; or 0 if there is no room. */
uint32_t scopes_join(uint32_t outer, uint32_t label);

/* Counts one, and returns the empty set. */
uint32_t scopes_overflow(void);

const struct scope *scopes_at(uint32_t scope);
