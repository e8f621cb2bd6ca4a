/* The state of a scan's search for roots: the pointers outside the heap that keep blocks reachable.
 * Each step notes its roots in the graph, and claims the memory that it understands. Writable
 * memory that no step claims is the program's own, and all of it counts as roots. For scan/. */
#pragma once

#include "command/proc/tracer.h"
#include "command/scan/graph.h"
#include "command/symbol/host_code.h"

struct root_search {
    struct reader *reader;
    struct ledger_scan info;
    const struct host_code *code;
    const stopped_threads *threads;
    struct host_memory *memory;
    struct graph graph;

    struct ranges claimed;
    struct ranges heaps; /* the allocator's memory */
    struct ranges program_mappings;
    struct range c_library;
    struct range loader_data;
    uint64_t loader_bias;
    bool uses_slack; /* the program calls malloc_usable_size, so may write past a block's size */
    VECTOR(struct symbols *) opened; /* for the holders' names */
};

/* The steps, in the order that they must run. Each has a file of its name. */
void global_roots_find(struct root_search *search);
void allocator_memory_find(struct root_search *search);
void thread_roots_find(struct root_search *search);
void other_roots_find(struct root_search *search);
