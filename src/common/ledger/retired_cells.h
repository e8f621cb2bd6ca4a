/* Keeps the cells of freed blocks for as long as a pin shows them. For hooks, on any thread.
 *
 * A retired cell is marked in its group, and its run is put on a list. Once a pin has ended, a
 * sweep goes through that list in bounded steps, and frees the cells that no pin shows. It is due
 * when it may free a quarter as many cells as the last one kept for forks, which keeps the cost for
 * each cell constant. The table grows only while no sweep is due, or by a group for each step. */
#pragma once

#include "common/ledger/free_cells.h"
#include "common/ledger/pins.h"

/* Is told of each retired cell of a shared site: with 1 before it is retired, and with -1 once it
 * is free. It must take no lock. */
typedef void holder_counter(uint32_t site_word, int change);

struct retired_cells {
    struct free_cells *free;
    _Atomic bool heap_has_changed; /* since the newest fork, as far as slow paths can tell */

    alignas(CACHE_LINE) _Atomic uint32_t waiting; /* a cell of the list's first run, or 0 */
    _Atomic uint64_t candidates;                  /* about how many cells the next sweep may free */

    alignas(CACHE_LINE) struct lock lock; /* for all below */
    _Atomic uint32_t sweeping;            /* what is left of the list that is being swept */
    _Atomic uint32_t pins_ended;          /* the header's, when the pins were last looked at */
    uint32_t pins_ended_but_newest;       /* the same, if the newest was kept for sharing */
    bool has_pin_ended;                   /* since the last sweep began */
    uint64_t kept_for_forks;
    uint32_t spare_at_fork; /* the free cells that the forking thread had in its cache */
    struct pins pins;
};

void retired_cells_init(struct retired_cells *retired, struct free_cells *free,
                        struct arena *arena);

/* Call it whenever cells change hands other than through a thread's cache. */
static inline void retired_cells_note_change(struct retired_cells *retired)
{
    if (!LOAD(&retired->heap_has_changed))
        STORE(&retired->heap_has_changed, true);
}

/* Takes over a cell that has CELL_DEAD. `uncounted` is the calling thread's own. */
void retired_cells_add(struct retired_cells *retired, uint32_t index, uint32_t *uncounted);

/* Whether a pin has ended that no sweep has yet noticed. */
static inline bool retired_cells_have_news(const struct retired_cells *retired)
{
    return LOAD(&retired->pins_ended) != LOAD(&retired->free->ledger->view.header->pins_ended);
}

/* False if a sweep would surely do nothing. */
bool retired_cells_may_sweep(const struct retired_cells *retired);

/* Sweeps at most `runs` runs, and returns whether more are due. The caller holds `lock`. */
bool retired_cells_sweep(struct retired_cells *retired, unsigned runs,
                         holder_counter *count_holder);

/* See blocks_pin. `spare` counts the free cells in the calling thread's cache. */
struct pin retired_cells_pin(struct retired_cells *retired, uint32_t spare);
