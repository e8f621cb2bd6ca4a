/* The ledger's records of blocks. Part of the format: see format.h. */
#pragma once

#include "common/base/compiler.h"

/* The record of one live block. It is written birth first and address last, and read in the
 * opposite order, so that a reader needs no lock. */
struct ledger_cell {
    _Atomic uint64_t address; /* 0: free. Otherwise see CELL_*. */
    _Atomic uint64_t record;  /* the site in the high half; the size's low 32 bits below */
    _Atomic uint32_t next;    /* in its hash chain, or in a stack of unused cells */
    _Atomic uint32_t birth;   /* the epoch in which the block was allocated */
};

#define CELL_ADDRESS_BITS 48
#define CELL_ADDRESS (((uint64_t)1 << CELL_ADDRESS_BITS) - 1)
#define CELL_SIZE_HIGH ((uint64_t)0xfff << CELL_ADDRESS_BITS) /* bits 32 to 43 of the size */
#define CELL_KIND_SHIFT 60
#define CELL_KIND ((uint64_t)3 << CELL_KIND_SHIFT)
/* On a heap cell: the block is a root for scans. The program has asked for that, or else it is the
 * loader's record of a module, and freeing it unloads that. */
#define CELL_FLAGGED ((uint64_t)1 << 62)
/* The block was freed during a snapshot. The epoch of the free replaces its address. */
#define CELL_DEAD ((uint64_t)1 << 63)

/* Only heap cells are in the hash table of blocks.h. Mappings count in no site's counters. */
enum cell_kind {
    CELL_HEAP,
    CELL_MAPPING,
    CELL_POOL,
    CELL_TOMBSTONE, /* always dead: `record` is the former address of the dead cell `birth` */
};

static inline uint64_t cell_size(uint64_t address, uint64_t record)
{
    return (address & CELL_SIZE_HIGH) >> (CELL_ADDRESS_BITS - 32) | (uint32_t)record;
}

static inline uint32_t cell_site(uint64_t record)
{
    return (uint32_t)(record >> 32);
}
