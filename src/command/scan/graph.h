/* A host's blocks, the pointers between them, and the roots that point to them.
 *
 * It is built in one pass over the memory, in order of address, and walked once the host runs
 * again. It keeps four bytes for each pointer, and none of the blocks' content. */
#pragma once

#include "command/scan/space.h"
#include "command/util/ranges.h"
#include "common/ledger/reader.h"

/* The most telling comes first. */
enum holder_kind {
    HOLDER_PROGRAM_GLOBAL,
    HOLDER_LIBRARY_GLOBAL,
    HOLDER_UNNAMED_GLOBAL,
    HOLDER_THREAD_LOCAL,
    HOLDER_STACK,
    HOLDER_REGISTERS,
    HOLDER_LOADER,
    HOLDER_MAPPING,
    HOLDER_INHERITED,
    HOLDER_LOST_BLOCK, /* the only one that is no root */
    HOLDER_KINDS,
};

struct holder {
    enum holder_kind kind;
    uint32_t site;    /* of a lost block */
    const char *name; /* of a global, or else of its module */
    uint64_t offset;  /* in that module */
};

#define GRAPH_NONE UINT32_MAX

struct graph {
    struct ranges blocks; /* see graph_cell and graph_site */
    uint64_t *guide;      /* the starts of a few of them */
    uint64_t lowest;
    uint64_t highest;
    VECTOR(struct holder) holders; /* the first ones stand for their kinds */
    uint32_t *holder_of;           /* by block: the best root that points to it, or GRAPH_NONE */
    size_t *first_edges;           /* by block, and one more */
    VECTOR(uint32_t) edges;
};

/* Takes in the snapshot's blocks. */
void graph_init(struct graph *graph, struct reader *reader);
void graph_free(struct graph *graph);

/* How many blocks start at or below the address. */
size_t graph_count_to(const struct graph *graph, uint64_t address);

/* The block that an address points into, or GRAPH_NONE. */
static inline uint32_t graph_find(const struct graph *graph, uint64_t address)
{
    if (address < graph->lowest || address >= graph->highest)
        return GRAPH_NONE;
    size_t count = graph_count_to(graph, address);
    /* Blocks that are being moved are made empty, as others may lie there by now. */
    while (count > 0 &&
           graph->blocks.list.at[count - 1].start == graph->blocks.list.at[count - 1].end)
        count--;
    return count > 0 && address < graph->blocks.list.at[count - 1].end ? (uint32_t)count - 1
                                                                       : GRAPH_NONE;
}

static inline uint32_t graph_cell(const struct graph *graph, size_t block)
{
    return (uint32_t)graph->blocks.list.at[block].value;
}

static inline uint32_t graph_site(const struct graph *graph, size_t block)
{
    return (uint32_t)(graph->blocks.list.at[block].value >> 32);
}

uint32_t graph_add_holder(struct graph *graph, struct holder holder);

/* Whether the block has no root yet that is as telling. */
bool graph_prefers(const struct graph *graph, uint32_t block, enum holder_kind kind);

/* Notes a root. `block` may be GRAPH_NONE. */
void graph_hold(struct graph *graph, uint32_t block, uint32_t holder);

/* Notes every word between the two as a root. */
void graph_hold_from(struct graph *graph, struct space *space, uint64_t start, uint64_t end,
                     enum holder_kind kind);

/* Where a block's usable memory ends. */
typedef uint64_t graph_measure(struct space *space, const struct range *block);

/* Reads the blocks. With no `measure`, only the bytes that were asked for. */
void graph_link(struct graph *graph, struct space *space, graph_measure *measure);
