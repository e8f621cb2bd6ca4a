/* What the parts that look for roots share. Each notes its roots in the graph, and claims the
 * memory that it knows. What nobody claims is the program's own, and a root too. */
#pragma once

#include "command/proc/tracer.h"
#include "command/scan/graph.h"
#include "command/scan/scan.h"

enum heap_kind { HEAP_GLIBC, HEAP_JEMALLOC, HEAP_MIMALLOC, HEAP_OTHER };

struct survey {
    struct reader *reader;
    struct ledger_scan facts;
    const struct scan_module *modules;
    size_t module_count;
    const stopped_threads *threads;
    struct space *space;
    struct graph graph;
    enum heap_kind heap_kind;
    bool forked;

    struct ranges claimed;
    struct ranges heaps; /* the allocator's memory */
    struct range c_library;
    struct range loader_data;
    uint64_t loader_bias;
    bool uses_slack;                 /* the program asks for the usable size of blocks */
    VECTOR(struct symbols *) opened; /* for the holders' names */
};

/* The writable segments of modules. Call it first. */
void survey_globals(struct survey *survey);

/* The allocator's memory. Call it second. */
void survey_heaps(struct survey *survey);

/* Stacks, registers and thread-local storage. */
void survey_threads(struct survey *survey);

/* All other roots, and then the blocks. Call it last. */
void survey_rest(struct survey *survey);

/* Like graph_find, for memory where the allocator may keep its own pointers. */
uint32_t survey_find_unless_chunk(const struct survey *survey, uint64_t address);

/* How to find the slack of this allocator's blocks. */
graph_measure *survey_measure(const struct survey *survey);
