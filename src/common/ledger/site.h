/* The ledger's records of stacks, and of what was allocated under them. Part of the format: see
 * format.h. */
#pragma once

#include "common/base/compiler.h"

#include <stdalign.h>

enum site_kind {
    SITE_HEAP, /* mappings too */
    SITE_POOL,
    SITE_ENTRIES, /* `objects` counts how often a root was entered */
    SITE_CALLS,   /* `objects` counts the calls of an instrumented function */
    SITE_LOCK,    /* `objects` counts waits for a lock, and `space` their nanoseconds */
    SITE_KINDS,
};

#define LABEL_OWN "\1"

/* The counters of one stack under one thread name and one set of labels. Each site has one writing
 * thread, so it needs no atomic instruction; SITE_UNKNOWN is the exception. The reader adds up
 * sites that differ only in that thread. */
struct ledger_site {
    alignas(CACHE_LINE) _Atomic uint32_t context; /* written last */
    uint32_t thread;                              /* a text */
    _Atomic uint64_t objects; /* when sampling, this and `temporaries` are sums of weights */
    _Atomic uint64_t space;
    _Atomic uint64_t temporaries;      /* blocks freed before the next allocation */
    _Atomic uint64_t freed_since_peak; /* any thread writes these two: see peak.h */
    _Atomic uint64_t freed_before_snapshot;
    uint16_t size_class; /* 0 unless sampling, whose error depends on the size */
    uint16_t kind;
    uint32_t labels;        /* a text, of lines KEY TAB VALUE; our own keys start with LABEL_OWN */
    int32_t function;       /* for SITE_CALLS: its start, from the leaf's call; else private */
    _Atomic uint32_t round; /* see recording.h */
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
 * `key` a frame. Nodes are found through binary tries that branch on the hash of that pair, and are
 * linked in by compare-and-swap. */
struct ledger_node {
    uint32_t parent;
    _Atomic uint32_t key;      /* written after the parent */
    _Atomic uint32_t children; /* of a context: the root of their trie */
    _Atomic uint32_t siblings[2];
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
