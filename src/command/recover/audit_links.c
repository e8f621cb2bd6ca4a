/* The heads of chains and depots are private to the host, so this sees only what follows them. */
#include "command/recover/audit.h"
#include "command/util/map.h"
#include "command/util/memory.h"
#include "common/ledger/blocks.h"

#include <inttypes.h>

struct links {
    const struct reader *reader;
    uint64_t excuses; /* for cells that threads were in the middle of moving */
};

static const struct ledger_cell *cell_at(const struct links *links, uint32_t index)
{
    static const struct ledger_cell none;
    const struct ledger_cell *cell = reader_record(links->reader, LEDGER_CELLS, index);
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

static char *unless_excused(struct links *links, uint32_t index, const char *fault)
{
    if (links->excuses == 0)
        return memory_format("cell %" PRIu32 " %s", index, fault);
    links->excuses--;
    return NULL;
}

static char *check_free_lists(struct links *links)
{
    for (uint32_t group = BLOCKS_GROUP; group < links->reader->counts[LEDGER_CELLS];
         group += BLOCKS_GROUP) {
        const struct ledger_cell *first = ledger_record(&links->reader->view, LEDGER_CELLS, group);
        uint64_t mask = LOAD(&first->record);
        if (LOAD(&first->address) != 0 || (mask & 1))
            return memory_format("cell %" PRIu32 ", which holds a free list, is in use", group);
        for (uint32_t i = 1; i < BLOCKS_GROUP; i++)
            if ((mask >> i & 1) && is_live(cell_at(links, group + i)))
                return memory_format("cell %" PRIu32 " is live, but on a free list", group + i);
    }
    return NULL;
}

static char *check_chains(struct links *links, uint32_t *marks)
{
    struct map addresses = {0};
    char *fault = NULL;
    for (uint32_t index = 1; fault == NULL && index < links->reader->counts[LEDGER_CELLS];
         index++) {
        const struct ledger_cell *cell = cell_at(links, index);
        if (!is_chained(cell))
            continue;
        uint64_t address = LOAD(&cell->address);
        uint32_t next = LOAD(&cell->next);
        if (!(address & CELL_KIND) && (*map_slot(&addresses, address & CELL_ADDRESS))++ != 0)
            fault = unless_excused(links, index, "has the address of another live block");
        else if (next != 0 && (!is_chained(cell_at(links, next)) ||
                               ((LOAD(&cell_at(links, next)->address) ^ address) & CELL_KIND)))
            fault =
                unless_excused(links, index, "has a chain that leads to no live block of its kind");
        else if (next != 0 && marks[next]++ != 0)
            fault = unless_excused(links, next, "is in two chains");
    }
    map_free(&addresses);
    return fault;
}

static char *check_cycles(struct links *links, uint32_t *marks)
{
    char *fault = NULL;
    for (uint32_t index = 1; fault == NULL && index < links->reader->counts[LEDGER_CELLS];
         index++) {
        uint32_t at = index;
        for (; is_chained(cell_at(links, at)) && marks[at] == 0;
             at = LOAD(&cell_at(links, at)->next))
            marks[at] = index;
        if (is_chained(cell_at(links, at)) && marks[at] == index)
            fault = unless_excused(links, at, "is in a chain that runs in a circle");
    }
    return fault;
}

char *audit_links(const struct reader *reader)
{
    const struct ledger_header *header = reader->view.header;
    uint64_t threads = LOAD(&header->level.threads);
    struct links links = {reader,
                          2 * (threads - (threads > 0 && LOAD(&header->state) == HOST_EXITING))};
    uint32_t *marks = NEW(uint32_t, 2 * (size_t)reader->counts[LEDGER_CELLS]);
    char *fault = check_free_lists(&links);
    if (fault == NULL)
        fault = check_chains(&links, marks);
    if (fault == NULL)
        fault = check_cycles(&links, marks + reader->counts[LEDGER_CELLS]);
    free(marks);
    return fault;
}
