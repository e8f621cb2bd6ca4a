#include "command/recover/audit_links.h"

#include "command/util/map.h"
#include "command/util/memory.h"
#include "common/ledger/blocks.h"

#include <inttypes.h>

struct link_audit {
    const struct reader *reader;
    uint64_t tolerance; /* how many more bad links may be due to threads that died in a change */
};

static const struct ledger_cell *cell_at(const struct link_audit *audit, uint32_t index)
{
    static const struct ledger_cell none;
    const struct ledger_cell *cell = reader_record(audit->reader, LEDGER_CELLS, index);
    return cell != NULL ? cell : &none;
}

static bool is_live(const struct ledger_cell *cell)
{
    return LOAD(&cell->address) != 0 && !(LOAD(&cell->address) & CELL_DEAD);
}

static bool is_chained(const struct ledger_cell *cell)
{
    return is_live(cell) && (LOAD(&cell->address) & CELL_KIND) >> CELL_KIND_SHIFT != CELL_MAPPING;
}

static char *unless_tolerated(struct link_audit *audit, uint32_t index, const char *damage)
{
    if (audit->tolerance == 0)
        return memory_format("cell %" PRIu32 " %s", index, damage);
    audit->tolerance--;
    return NULL;
}

static char *check_free_lists(struct link_audit *audit)
{
    for (uint32_t group = BLOCKS_GROUP; group < audit->reader->counts[LEDGER_CELLS];
         group += BLOCKS_GROUP) {
        const struct ledger_cell *first = ledger_record(&audit->reader->view, LEDGER_CELLS, group);
        uint64_t mask = LOAD(&first->record);
        if (LOAD(&first->address) != 0 || (mask & 1))
            return memory_format("cell %" PRIu32 ", which holds a free list, is in use", group);
        for (uint32_t i = 1; i < BLOCKS_GROUP; i++)
            if ((mask >> i & 1) && is_live(cell_at(audit, group + i)))
                return memory_format("cell %" PRIu32 " is live, but on a free list", group + i);
    }
    return NULL;
}

static char *check_chains(struct link_audit *audit, uint32_t *predecessors)
{
    struct map addresses = {0};
    char *damage = NULL;
    for (uint32_t index = 1; damage == NULL && index < audit->reader->counts[LEDGER_CELLS];
         index++) {
        const struct ledger_cell *cell = cell_at(audit, index);
        if (!is_chained(cell))
            continue;
        uint64_t address = LOAD(&cell->address);
        uint32_t next = LOAD(&cell->next);
        if (!(address & CELL_KIND) && (*map_slot(&addresses, address & CELL_ADDRESS))++ != 0)
            damage = unless_tolerated(audit, index, "has the address of another live block");
        else if (next != 0 && (!is_chained(cell_at(audit, next)) ||
                               ((LOAD(&cell_at(audit, next)->address) ^ address) & CELL_KIND)))
            damage = unless_tolerated(audit, index,
                                      "has a chain that leads to no live block of its kind");
        else if (next != 0 && predecessors[next]++ != 0)
            damage = unless_tolerated(audit, next, "is in two chains");
    }
    map_free(&addresses);
    return damage;
}

/* `marks` gets, for each cell, the cell from which a walk first reached it. */
static char *check_cycles(struct link_audit *audit, uint32_t *marks)
{
    char *damage = NULL;
    for (uint32_t index = 1; damage == NULL && index < audit->reader->counts[LEDGER_CELLS];
         index++) {
        uint32_t at = index;
        for (; is_chained(cell_at(audit, at)) && marks[at] == 0;
             at = LOAD(&cell_at(audit, at)->next))
            marks[at] = index;
        if (is_chained(cell_at(audit, at)) && marks[at] == index)
            damage = unless_tolerated(audit, at, "is in a chain that runs in a circle");
    }
    return damage;
}

char *audit_links(const struct reader *reader)
{
    const struct ledger_header *header = reader->view.header;
    uint64_t threads = LOAD(&header->live_bytes.threads);
    /* Each thread may have left two bad links, except for one that was exiting. */
    struct link_audit audit = {
        reader, 2 * (threads - (threads > 0 && LOAD(&header->state) == HOST_EXITING))};
    uint32_t *marks = NEW(uint32_t, 2 * (size_t)reader->counts[LEDGER_CELLS]);
    char *damage = check_free_lists(&audit);
    if (damage == NULL)
        damage = check_chains(&audit, marks);
    if (damage == NULL)
        damage = check_cycles(&audit, marks + reader->counts[LEDGER_CELLS]);
    free(marks);
    return damage;
}
