/* Hands out the ledger's sites, and keeps the memory of stacks within a limit. For hooks, on any
 * thread; never calls malloc.
 *
 * A private site is the fastest, but costs memory for each thread and lasts for good, so those are
 * rationed. Every other stack gets one shared site, which is found by its hash and counts its
 * holders: the cells that name it, and the hooks that are using it. Past the limit, each new site
 * recycles some that have no holder. Their totals are folded into a site of "older stacks" with the
 * same thread name, labels and size class, and their contexts are removed. */
#pragma once

#include "common/base/arena.h"
#include "common/ledger/contexts.h"

/* A site word is what cells hold. That of a private site is its index. That of a shared site also
 * has a tag above the index, which is not 0 and tells most threads apart. */
enum {
    SITE_WORD_SHARED = 1 << CELL_SITE_BITS,
    SITE_WORD_TAGS = (1 << (32 - CELL_SITE_BITS)) - 1,
};

ALWAYS_INLINE bool site_word_is_shared(uint32_t word)
{
    return word >= SITE_WORD_SHARED;
}

ALWAYS_INLINE uint32_t site_word_index(uint32_t word)
{
    return word % SITE_WORD_SHARED;
}

/* The idle sites that the hand of the clock has passed in one turn. */
struct site_turn {
    uint64_t weight;
    uint32_t count;
};

struct site_table {
    struct ledger *ledger;
    struct arena *arena;
    uint64_t limit;
    struct shared_sites *_Atomic shared;      /* NULL until the first shared site */
    struct site_link *links[LEDGER_SEGMENTS]; /* what the host alone knows of them, by site */

    alignas(CACHE_LINE) struct lock lock; /* for all below */
    struct context_tree contexts;
    struct site_names latest_names; /* those of the last site added, and their text */
    uint32_t latest_text;
    uint32_t duplicates;         /* how many more private sites of these two kinds */
    _Atomic uint32_t promotions; /* there may be */
    uint32_t first_free;
    uint32_t free_count;
    uint32_t first_shared;
    uint32_t hand;
    int64_t busy_excess; /* in this turn: sites that cannot be recycled, less those that can */
    uint64_t needed;     /* the memory in use, if most of it cannot be recycled; or 0 */
    struct site_turn turn[SITE_KINDS];
    struct site_turn last_turn[SITE_KINDS];
    uint64_t folded[SITE_KINDS];
};

/* Why a thread asks for a site. */
enum site_claim {
    CLAIM_SHARED,    /* it has no room to note a private one */
    CLAIM_ORDINARY,  /* the stack is new to it */
    CLAIM_ALONE,     /* the same, and it is the only thread */
    CLAIM_PROMOTION, /* it keeps using the shared site: private while an allowance lasts */
    CLAIM_PRIVATE,
};

struct site_request {
    /* Of the stack, and of the next five fields. A site is known only by this, so finding one takes
     * one probe however deep its stack is. Among a million sites, the chance that any two share a
     * hash is 3 in 100 million. */
    uint64_t hash;
    struct site_names names;
    uint32_t round;
    uint8_t size_class;
    uint8_t halves;
    uint8_t kind;
    enum site_claim claim;
    /* Interns the stack, and returns its context or 0. It is called under the table's lock. */
    uint32_t (*intern)(struct context_tree *contexts, void *argument);
    void *argument;
};

/* `limit` is in bytes. Stacks that hold memory are kept even beyond it. */
void site_table_init(struct site_table *table, struct ledger *ledger, struct arena *arena,
                     uint64_t limit);

/* These two return a site word with the tag 1, or 0. The caller becomes a holder of a shared site.
 * The first looks only for those, and the second returns 0 if there is no room. */
uint32_t site_table_find(struct site_table *table, uint64_t hash);
uint32_t site_table_add(struct site_table *table, const struct site_request *request);

/* Whether those two would wait for a thread that seems to be stopped. If not, they will not wait
 * for any that the caller has stopped. */
bool site_table_is_stuck(struct site_table *table);

/* Adds 1 or -1 to the holders of a shared site, which must have one already. It takes no lock. */
void site_table_count_holder(struct site_table *table, uint32_t word, int change);
