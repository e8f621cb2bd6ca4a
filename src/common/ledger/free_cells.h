/* Keeps a ledger's free cells, and gives their pages back to the kernel. For hooks, on any thread.
 *
 * A free cell is marked in its group, and groups with enough of them are on a lock-free stack. So
 * blocks that are allocated together get cells that lie together. As they tend to be freed together
 * too, that saves a cache miss on each.
 *
 * A run whose cells are all free is idle. Idle runs beyond a cushion become holes in the file.
 * Their groups stay on the stack, and the thread that pops one fills the hole first. */
#pragma once

#include "common/ledger/ledger.h"

enum {
    FREE_CELLS_CUSHION = 1024,    /* idle runs: a heap that swings by less pays nothing */
    FREE_CELLS_TRIM = 20,         /* runs that go back in one step */
    FREE_CELLS_WORTH_REUSING = 8, /* a group with this many goes on the stack */
};

#define WHOLE_GROUP (~(uint64_t)1)

struct free_cells {
    struct ledger *ledger;
    /* The top group, and above it a counter against the ABA problem. */
    alignas(CACHE_LINE) _Atomic uint64_t stack;
    alignas(CACHE_LINE) _Atomic int32_t idle_runs;
    struct lock lock; /* for making and filling holes */
    uint32_t cursor;  /* the run at which the search for idle ones goes on */
};

/* Some cells of one group. */
struct cell_batch {
    uint32_t group; /* the index of its first cell */
    uint64_t mask;  /* 0: none */
};

ALWAYS_INLINE struct ledger_group *free_cells_group(const struct free_cells *cells, uint32_t group)
{
    return ledger_record(&cells->ledger->view, LEDGER_CELLS, group);
}

ALWAYS_INLINE struct ledger_run *free_cells_run(const struct free_cells *cells, uint32_t cell)
{
    return ledger_record(&cells->ledger->view, LEDGER_RUNS, cell / RUN_CELLS);
}

void free_cells_init(struct free_cells *cells, struct ledger *ledger);

/* Take cells that have been used before, and new ones. Either may give none. */
struct cell_batch free_cells_reuse(struct free_cells *cells, bool may_wait);
struct cell_batch free_cells_append(struct free_cells *cells);

/* Keeps a run from becoming a hole, and returns whether it has its pages. Either way it must be let
 * go, which returns whether it has become idle. */
bool free_cells_hold(struct free_cells *cells, struct ledger_run *run);
bool free_cells_let_go(struct free_cells *cells, struct ledger_run *run);

/* The slow path of the function below. */
void free_cells_push(struct free_cells *cells, uint32_t group);

/* Takes back `count` cells whose address is 0. Returns whether their run has become idle.
 *
 * A group is never on the stack twice: only the call that makes it worth reusing pushes it, and
 * only the thread that pops it clears its mask. */
ALWAYS_INLINE bool free_cells_return(struct free_cells *cells, struct cell_batch batch, int count)
{
    _Atomic uint64_t *mask = &free_cells_group(cells, batch.group)->free;
    uint64_t before = LOAD(mask);
    if (lock_is_needless())
        STORE(mask, before + batch.mask);
    else
        before = atomic_fetch_add(mask, batch.mask);
    ASSERT(count == __builtin_popcountll(batch.mask) && !((before | 1) & batch.mask));
    int missing = FREE_CELLS_WORTH_REUSING - __builtin_popcountll(before);
    if (missing > 0 && missing <= count)
        free_cells_push(cells, batch.group);
    return before + batch.mask == WHOLE_GROUP &&
           free_cells_let_go(cells, free_cells_run(cells, batch.group));
}

static inline bool free_cells_have_surplus(const struct free_cells *cells)
{
    return LOAD(&cells->idle_runs) >= FREE_CELLS_CUSHION + FREE_CELLS_TRIM;
}

/* Gives back some idle runs, in a bounded time. The caller holds `lock`. */
void free_cells_trim(struct free_cells *cells);
