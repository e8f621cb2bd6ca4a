/* A host's code as the dumper knows it: its modules, and the names of its frames. For one thread.
 */
#pragma once

#include "ledger/reader.h"
#include "profile/profile.h"
#include "symbol/perf_map.h"
#include "symbol/symbols.h"

struct code_module {
    struct ledger_module record;
    struct identity identity;
    char *path;
    char *function;          /* of MODULE_REPORTED */
    struct symbols *symbols; /* NULL for generated code */
};

struct code {
    const struct reader *reader;
    pid_t pid;                          /* 0 for a host that is long dead */
    VECTOR(struct code_module) modules; /* by their index in the ledger, less one */
    uint32_t frames_named;
    bool has_generated;
    struct perf_writer writer;
    struct perf_map perf_map;
};

/* `pid` is 0 for a host that is long dead. */
void code_init(struct code *code, const struct reader *reader, const struct reader *host,
               pid_t pid);

/* Opens the files of the modules that are new since the last call, and reads on in the map of
 * generated code. */
void code_open_modules(struct code *code);

/* Looks up the name of one new frame, so that a dump need not. False if there was none. */
bool code_name_next_frame(struct code *code);

/* Whether the frame lies wholly in functions that only allocate for their caller. */
bool code_is_wrapper(const struct code *code, uint32_t frame);

/* `FUNCTION()` for the first function of a stack that is no wrapper. The caller frees it. */
char *code_site_name(const struct code *code, uint32_t context);

/* The function that starts `distance` from a frame that has no lines, if that is not the frame's
 * own. */
const struct symbol_line *code_inlined_at(const struct code *code, uint32_t frame,
                                          int32_t distance);

/* The program's own symbols, or NULL. */
struct symbols *code_program(const struct code *code);

/* Adds a mapping for each module, in order, to a profile that has none. */
void code_add_mappings(const struct code *code, struct profile *profile);

/* Adds the frame's location, and returns its id. */
uint32_t code_add_location(const struct code *code, struct profile *profile, uint32_t frame);

void code_free(struct code *code);
