/* The ledger's records of stacks, and of what was allocated under them. Part of the format: see
 * format.h. */
#pragma once

#include "common/base/compiler.h"
#include "common/base/hash.h"

#include <stdalign.h>

enum site_kind {
    SITE_HEAP, /* mappings too */
    SITE_POOL,
    SITE_ENTRIES, /* `objects` counts how often a root was entered */
    SITE_CALLS,   /* `objects` counts the calls of an instrumented function */
    SITE_LOCK,    /* `objects` counts waits for a lock, and `space` their nanoseconds */
    SITE_KINDS,
};

enum site_sharing {
    SITE_PRIVATE, /* it keeps its stack for good */
    SITE_SHARED,  /* it may be recycled once no cell names it */
    SITE_OLDER,   /* it has the totals of recycled sites, and no stack */
};

/* The bits of a site's `notes`, which only the host reads. */
enum site_note {
    SITE_HALVES = 3,         /* an enum sample_halves */
    SITE_OWNER_HAS_NEXT = 4, /* the next record is a private site of the same thread */
};

#define LABEL_OWN "\1"

/* What many sites have in common. It is stored once, as the bytes of a text. */
struct site_names {
    uint32_t thread;  /* a text */
    uint32_t labels;  /* a text, of lines KEY TAB VALUE; our own keys start with LABEL_OWN */
    int32_t function; /* for SITE_CALLS: its start, from the leaf's call */
};

/* The counters of one stack under one thread name and one set of labels. A private site has one
 * writing thread, so it needs no atomic instruction. The reader adds up sites that differ only in
 * that thread. Any thread writes a shared site, and SITE_UNKNOWN. See site_table.h. */
struct ledger_site {
    alignas(CACHE_LINE) _Atomic uint32_t context; /* written last; 0 in a free site */
    uint32_t names;                               /* a text with a struct site_names, or 0 */
    _Atomic uint64_t objects; /* when sampling, this and `temporaries` are sums of weights */
    _Atomic uint64_t space;
    _Atomic uint64_t temporaries;      /* blocks freed before the next allocation */
    _Atomic uint64_t freed_since_peak; /* any thread writes these two: see peak.h */
    _Atomic uint64_t freed_before_snapshot;
    uint8_t size_class;    /* 0 unless sampling, whose error depends on the size */
    _Atomic uint8_t notes; /* enum site_note */
    uint8_t kind;
    _Atomic uint8_t sharing; /* enum site_sharing */
    _Atomic uint32_t round;  /* see recording.h */
    uint64_t hash;           /* for the host: see struct site_request */
};

/* Class 1 is the empty block. Class N above that holds sizes from 2^(N - 2) to below twice that. */
static inline uint32_t size_class_of(uint64_t size)
{
    return size == 0 ? 1 : 65 - (uint32_t)__builtin_clzll(size);
}

static inline uint64_t size_class_floor(uint32_t size_class)
{
    return size_class < 2 ? 0 : (uint64_t)1 << (size_class - 2) % 63;
}

enum { SITE_UNKNOWN = 1 }; /* takes the blocks whose stack found no room */

/* A context, which is a node of the calling-context tree. `parent` is the caller's context and
 * `key` a frame.
 *
 * Contexts are removed and their indices reused. So whoever remembers one also keeps its stamp. */
struct ledger_node {
    _Atomic uint32_t parent;
    _Atomic uint32_t key;
    _Atomic uint32_t stamp; /* see context_stamp; 0 in a root and in a free context */
};

enum {
    CONTEXT_BITS = 28,
    MAX_STACK_DEPTH = UINT16_MAX, /* a longer walk towards the root is in a forged cycle */
};

/* No two pairs have the same hash. */
static inline uint64_t context_hash(uint32_t parent, uint32_t frame)
{
    return hash_word((uint64_t)parent << 32 | frame);
}

/* What the host shares with readers about the recycling of sites. */
struct ledger_stacks {
    /* Odd while a site is being folded. The site `from` then counts as free, and the site `into` as
     * having these totals, so a fold takes effect at one instruction. */
    alignas(CACHE_LINE) _Atomic uint32_t folds;
    _Atomic uint32_t from;
    _Atomic uint32_t into;
    _Atomic uint32_t is_being_read; /* asks the host to put off its folds, if it can */
    _Atomic uint64_t objects;
    _Atomic uint64_t space;
    _Atomic uint64_t temporaries;
};

/* The roots of the calling-context tree, which say how the walk of a stack ended. Each is the index
 * of a context, and of its frame, which is not code. */
enum ledger_root {
    ROOT_COMPLETE = 1, /* not shown */
    ROOT_TRUNCATED,    /* deeper than `depth` */
    ROOT_INCOMPLETE,   /* a caller could not be found */
    ROOT_UNKNOWN,      /* no room for the stack */
    ROOTS_END,
};

/* A hash of a whole stack, from its caller's context and its innermost frame. It is never 0. */
static inline uint32_t context_stamp(uint32_t parent, uint32_t parent_stamp, uint32_t frame)
{
    uint64_t above = parent < ROOTS_END ? parent : parent_stamp;
    return MAX((uint32_t)(hash_word(above << 32 | frame) >> 32), (uint32_t)ROOTS_END);
}
