#include "command/snapshot/stack_import.h"

void stack_import_init(struct stack_import *import, struct host_code *code, struct profile *profile)
{
    *import = (struct stack_import){.code = code, .profile = profile};
    host_code_open_modules(code);
    host_code_add_mappings(code, profile);
}

static uint32_t location_of(struct stack_import *import, uint32_t frame)
{
    uint32_t *location = map_slot(&import->by_frame, frame);
    if (*location == 0)
        *location = host_code_add_location(import->code, import->profile, frame);
    return *location;
}

uint32_t stack_import_add(struct stack_import *import, uint32_t context)
{
    const struct reader *reader = import->code->reader;
    if (context <= ROOT_COMPLETE || context >= reader->counts[LEDGER_CONTEXTS])
        context = ROOT_UNKNOWN;
    uint32_t stack = 0;
    while (context > ROOT_COMPLETE && (stack = map_find(&import->by_context, context)) == 0) {
        *VECTOR_ADD(&import->path) = context;
        const struct ledger_node *node = reader_record(reader, LEDGER_CONTEXTS, context);
        uint32_t parent = context >= ROOTS_END ? UNTRUSTED(node->parent) : 0;
        context = parent < context ? parent : 0;
    }
    while (import->path.count > 0) {
        context = import->path.at[--import->path.count];
        const struct ledger_node *node = reader_record(reader, LEDGER_CONTEXTS, context);
        uint32_t location =
            location_of(import, context >= ROOTS_END ? ACQUIRE(&node->key) : context);
        *VECTOR_ADD(&import->profile->stacks) = (struct stack){stack, location};
        stack = *map_slot(&import->by_context, context) =
            (uint32_t)import->profile->stacks.count - 1;
    }
    return stack;
}

void stack_import_free(struct stack_import *import)
{
    map_free(&import->by_context);
    map_free(&import->by_frame);
    free(import->path.at);
}
